// The team, with each member's state. Members that the team made at run time are added from the record.
import { withQuery } from "./address.js";
import { h } from "./dom.js";
import { cost, tokens } from "./format.js";
import { isMember, patternOf, WRAPPERS } from "./steps.js";
import { statusName } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const MOST_MEMBERS = 40, MOST_LINKS = 200, UNLINKED_IN_A_COLUMN = 5;
const MOST_TELLING_STATES = ["running", "unknown", "waiting", "failed", "stopped"];

export function diagram(run) {
  return h("details.card.team-diagram", { open: true },
    h("summary", t("Team")),
    h(".diagram", h(".flow", member(run.team ?? { name: run.name }, [run.root]))));
}

/** The turns, without those that failed and were then taken again. Another item of a Map is not a second try. */
function standing(turns) {
  const place = (turn) => `${turn.parent?.number} ${turn.item}`;
  const latest = new Map(turns.map((turn) => [place(turn), turn]));
  const wasTakenAgain = (turn) => {
    const last = latest.get(place(turn));
    return last !== turn && ["failed", "stopped"].includes(turn.state) && last.started >= turn.ended;
  };
  return turns.filter((turn) => !wasTakenAgain(turn));
}

function innerPlans(plan, innerTurns) {
  const declared = (plan.members ?? []).filter((each) => each.kind !== "function" || plan.kind !== "agent");
  const plans = new Map(declared.map((each) => [each.name, each]));
  for (const [name, [{ kind, pattern }]] of innerTurns) if (!plans.has(name)) plans.set(name, { name, kind, pattern });
  const [only] = plans.values();
  const isLeaf = (each) => !(each.members ?? []).some(({ kind }) => kind !== "function") && each.kind !== "team";
  return plans.size === 1 && WRAPPERS.includes(plan.pattern) && isLeaf(only) ? new Map() : plans;
}

function spent(turns) {
  if (turns.length > 1) return t("{count} turns", { count: turns.length });
  if (turns[0]?.reused) return t("reused");
  const usage = turns[0]?.usage;
  return usage?.input_tokens ? `${t("{count} tokens", { count: tokens(usage) })} · ${cost(usage)}` : "";
}

/** `turns` are the steps in which this member ran. */
function member(plan, turns) {
  const counted = standing(turns);
  const inner = Map.groupBy(counted.flatMap((turn) => turn.children).filter(isMember), (step) => step.name);
  const plans = innerPlans(plan, inner);
  const telling = MOST_TELLING_STATES.map((state) => counted.find((turn) => turn.state === state));
  const shown = telling.find(Boolean) ?? counted.at(-1), state = shown?.state ?? "idle";
  const href = shown && withQuery({ step: shown.number }), own = { key: plan.name, "data-member": plan.name };
  if (!plans.size) {
    const summary = [statusName(state), spent(turns)].filter(Boolean).join(" · ");
    const title = [plan.name, plan.description, summary].filter(Boolean).join("\n");
    return h(`a.node.${state}`, { ...own, href, title },
      h(`span.clip.mark.${state}`, plan.name), h("span.small.dim.clip", (state === "done" && spent(turns)) || summary));
  }
  const drawn = [...plans].slice(0, MOST_MEMBERS);
  const nodes = new Map(drawn.map(([name, each]) => [name, member(each, inner.get(name) ?? [])]));
  const pattern = plan.pattern !== plan.name && patternOf(plan);
  return h(".frame", own,
    h(`a.small.clip.mark.${state}`, { href }, [plan.name, pattern, spent(turns)].filter(Boolean).join(" · ")),
    flow(nodes, plan.links ?? []),
    plans.size > nodes.size && h(".small.dim", t("and {count} more in the tree", { count: plans.size - nodes.size })));
}

/** Each name's column, by the longest way to it. A link that closes a circle is drawn going back. */
function columns(names, links) {
  if (!links.length) return new Map(names.map((name, place) => [name, Math.floor(place / UNLINKED_IN_A_COLUMN)]));
  const column = new Map();
  function place(name, at, way) {
    if (way.includes(name) || column.get(name) >= at) return;
    column.set(name, at);
    if (links.length < MOST_LINKS) for (const [from, to] of links) if (from === name) place(to, at + 1, [...way, name]);
  }
  for (const name of names) if (!column.has(name)) place(name, 0, []);
  return column;
}

function flow(nodes, allLinks) {
  const links = allLinks.filter(([from, to]) => nodes.has(from) && nodes.has(to) && from !== to);
  const column = columns([...nodes.keys()], links);
  const layers = [...Map.groupBy(nodes.keys(), (name) => column.get(name))].sort(([a], [b]) => a - b);
  const oncreate = (box) => new ResizeObserver(() => placeArrows(box)).observe(box);
  return h(".flow", { oncreate, onupdate: placeArrows },
    h("svg", { "aria-hidden": "true" }, links.map(([from, to]) => h("path", { "data-from": from, "data-to": to }))),
    layers.map(([, names]) => h(".layer", names.map((name) => nodes.get(name)))));
}

/** Only the browser knows where the members have ended up, so the arrows get their shapes after each layout. */
function placeArrows(box) {
  const members = new Map([...box.querySelectorAll(":scope > .layer > *")].map((each) => [each.dataset.member, each]));
  const arrows = [...box.firstChild.children];
  const shapes = arrows.map(({ dataset }) => arrow(box, members.get(dataset.from), members.get(dataset.to)));
  arrows.forEach((path, place) => path.setAttribute("d", shapes[place]));
}

function arrow(box, from, to) {
  const [origin, a, b] = [box, from, to].map((element) => element.getBoundingClientRect());
  const way = b.left > a.right ? 1 : -1, shift = way < 0 ? 8 : 0, bend = 22 * way;
  const [x1, x2] = (way > 0 ? [a.right, b.left] : [a.left, b.right]).map((x) => x - origin.left);
  const [y1, y2] = [a, b].map((each) => each.top + each.height / 2 - origin.top + shift);
  const head = `m${-6 * way} -4 l${6 * way} 4 l${-6 * way} 4`;
  return `M${x1} ${y1} C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2} ${head}`;
}
