// Reading a run's tree of steps.
import { tokenCount, whole } from "./format.js";
import { t } from "./words.js";

const MEMBER_KINDS = new Set(["agent", "team", "function", "human"]);
const RUN_EACH_ONCE = new Set(["Pipeline", "Parallel"]);
const COUNTS = [
  "calls", "input_tokens", "output_tokens", "cached_tokens", "retries", "unpriced", "estimated", "reused",
];
const LIMIT_CODES = ["budget", "member_budget", "default_call_limit", "timeout"];
const WAITING_CODES = ["question", "unanswered"];
/** Patterns that only give another member its name or its place. */
export const WRAPPERS = ["Named", "Placed"];
const AFTER_EVERY_ENTRY = 2 ** 40;

export const NO_USAGE = { ...Object.fromEntries(COUNTS.map((name) => [name, 0])), costs: {} };
export const isMember = (step) => MEMBER_KINDS.has(step.kind);
/** It has not ended. Its state is "unknown" while the server is away. */
export const isOpen = (step) => ["running", "waiting", "unknown"].includes(step.state);
export const isEvaluation = (step) => step.details.some(({ kind }) => kind === "evaluation");

/** A team's pattern, unless it is one of moot's inner classes, which nobody chose. */
export function patternOf({ pattern }) {
  return !pattern || pattern.startsWith("_") || [...WRAPPERS, "IsolatedRun"].includes(pattern) ? null : pattern;
}

/** A function's work is recorded as a call of a tool with its own name, which is no news to the reader. */
export function isToolCall({ kind, name, parent }) {
  return kind === "tool" && !(parent.kind === "function" && parent.name === name);
}

/** Where a step's end comes among all the starts (`number`) and ends. Those that have not ended come last. */
export const endOrder = (step) => (isOpen(step) ? null : step.end_order) ?? AFTER_EVERY_ENTRY + step.number;

/** A function of one object, which is worked out once for each. */
export function remembered(compute) {
  const known = new WeakMap();
  return (from) => {
    if (!known.has(from)) known.set(from, compute(from));
    return known.get(from);
  };
}

/** The server's clock, since the browser's may be wrong. */
const clockOf = remembered((run) => {
  const ahead = run.now ? run.now - Date.now() / 1000 : 0;
  return () => Date.now() / 1000 + ahead;
});

/**
 * Every step in order. Each gains its `parent`, `depth`, `path` of members, `place` (the path, with namesakes
 * numbered), `label`, a `state` to show, the time that it `ended` and its `active` seconds.
 * The last two keep up with the clock while the step runs.
 */
export function flatten(run) {
  const steps = [];
  function visit(step, parent, name) {
    step.parent = parent;
    step.depth = parent ? parent.depth + 1 : 0;
    step.path = isMember(step) ? [...(parent?.path ?? []), step.name] : parent.path;
    step.place = isMember(step) ? [...(parent?.place ?? []), name] : parent.place;
    step.label = step.item ? t("{name} · item {item}", { name, item: whole(step.item) }) : name;
    if (!step.state) {
      setState(step, run);
      setTimes(step, run);
    }
    steps.push(step);
    const names = childNames(step);
    step.children.forEach((child, at) => visit(child, step, names[at]));
  }
  visit(run.root, null, run.root.name);
  return steps;
}

/** Where each member runs once, a name that comes again is another place in the team, so it gets a number. */
function childNames({ pattern, children }) {
  if (!RUN_EACH_ONCE.has(pattern)) return children.map(({ name }) => name);
  const counts = new Map();
  return children.map((child) => {
    if (!isMember(child)) return child.name;
    const count = (counts.get(child.name) ?? 0) + 1;
    counts.set(child.name, count);
    return count > 1 ? `${child.name} (${count})` : child.name;
  });
}

const memberOf = (step) => (isMember(step) ? step : memberOf(step.parent));
/** A call that was cut short has no code of its own, and shares its member's. */
const reasonCodeOf = (step) => step.reason_code ?? memberOf(step).reason_code;

function setState(step, run) {
  const { parent, status } = step;
  const owner = parent && memberOf(parent), isOwnerDone = ["done", "skipped"].includes(owner?.state);
  const isLeftBehind = isOwnerDone || (owner && !isOpen(owner) && step.number < owner.end_order);
  const canGoOn = (run.status === "running" || run.status === "waiting") && !isLeftBehind;
  if (canGoOn && ["unfinished", "suspended"].includes(status)) {
    step.state = step.kind === "question" ? "waiting" : run.status;
  } else if (status === "unfinished" && isOwnerDone) {
    // Its member ended without it, as when a fork gives the member its output.
    Object.assign(step, { state: "skipped", seconds: 0, pauses: [], end_order: step.number });
  } else step.state = { unfinished: "interrupted", suspended: "cancelled" }[status] ?? status;
  if (step.state !== "cancelled") return;
  if (LIMIT_CODES.includes(reasonCodeOf(step))) step.state = "stopped";
  else if (WAITING_CODES.includes(reasonCodeOf(step))) step.reason = run.reason || step.reason;
}

function setTimes(step, run) {
  const isTicking = run.status === "running" && isOpen(step);
  // A call that is taken up again still has the end that it was cut short at, and so none of the pauses since.
  if (isTicking) step.pauses = run.root.pauses.filter(([, end]) => end > step.started);
  const paused = (step.pauses ?? []).reduce((sum, [start, end]) => sum + end - start, 0);
  const activeUntil = (time) => Math.max(time - step.started - paused, 0);
  if (isTicking) {
    const now = clockOf(run);
    Object.defineProperties(step, {
      ended: { get: () => Math.max(now(), step.started) },
      active: { get: () => activeUntil(now()) },
    });
  } else {
    const latest = step.parent?.end_order > step.number && !isOpen(step.parent) ? step.parent.ended : run.updated;
    step.ended ??= step.seconds == null ? Math.max(latest, step.started) : step.started + step.seconds + paused;
    step.active = step.seconds ?? activeUntil(step.ended);
  }
}

/** The labels of the members that lead to a step, without the run's own team. */
export function placeOf(step) {
  const labels = [];
  for (let each = step; each.parent; each = each.parent) if (isMember(each)) labels.unshift(each.label);
  return labels.join(" › ") || step.path[0];
}

/** The innermost member in which the run's trouble began. */
export function culprit(step) {
  const troubled = step.children.filter((child) => isMember(child) && child.state !== "done");
  const cited = troubled.filter((each) => each.reason && step.reason.includes(each.reason));
  const child = cited.find((each) => each.item && step.reason.includes(`item ${each.item}: `))
    ?? cited.at(-1) ?? troubled.findLast((each) => each.state === step.state);
  return child ? culprit(child) : step;
}

/** The steps that set the run's length: the last to end, the last to end before that one began, and so on. */
export function criticalPath(step, found = new Set()) {
  found.add(step);
  let before = Infinity;
  for (const child of step.children.toSorted((a, b) => endOrder(b) - endOrder(a))) {
    if (endOrder(child) > before) continue;
    criticalPath(child, found);
    before = child.number;
  }
  return found;
}

export function totalUsage(usages) {
  const total = { ...NO_USAGE, costs: {} };
  for (const usage of usages) {
    for (const name of COUNTS) total[name] += usage[name];
    for (const currency in usage.costs) total.costs[currency] = (total.costs[currency] ?? 0) + usage.costs[currency];
  }
  return total;
}

/** Each member's own calls, added up over its turns: by cost, one currency after another, and then by tokens. */
export function byMember(steps) {
  const spenders = steps.filter((step) => step.usage && !step.children.some((child) => child.usage));
  const members = [...Map.groupBy(spenders, (step) => JSON.stringify(step.place))].map(([key, calls]) => ({
    key,
    path: calls[0].path,
    place: calls[0].place,
    calls,
    seconds: calls.reduce((sum, call) => sum + call.active, 0),
    usage: totalUsage(calls.map((call) => call.usage)),
  }));
  const currencies = [...new Set(members.flatMap(({ usage }) => Object.keys(usage.costs)))].sort();
  function dearerFirst({ usage: a }, { usage: b }) {
    const differences = currencies.map((currency) => (b.costs[currency] ?? 0) - (a.costs[currency] ?? 0));
    return differences.find(Boolean) ?? tokenCount(b) - tokenCount(a);
  }
  return members.sort(dearerFirst);
}
