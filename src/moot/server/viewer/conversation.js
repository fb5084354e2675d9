// A run as a conversation: the task, each member's turns, and what was asked, called and approved between them.
import { here, withQuery } from "./address.js";
import { h } from "./dom.js";
import { failedItems } from "./failures.js";
import { asText, clipped, duration, parseExactly, tokens, whole } from "./format.js";
import { markdown } from "./markdown.js";
import { isEvaluation, isMember, isOpen, patternOf, placeOf, remembered } from "./steps.js";
import { reveal, stepLink } from "./tables.js";
import { askerOf, entriesWithin, turnsWithin, unfolded } from "./turns.js";
import { value } from "./values.js";
import { empty, inParts, pill, statusName } from "./widgets.js";
import { t } from "./words.js";

const LONGEST_TASK = 20_000, DEEPEST_INDENT = 6;
const ROWS = { turn, request, group, tool: toolCall, question };

export function speech(name, heading, body) {
  const letters = [...name], hue = letters.reduce((sum, each) => (sum * 31 + each.codePointAt(0)) % 360, 7);
  return h(".said",
    h(".avatar", { style: { "--hue": hue }, "aria-hidden": "true" }, letters[0]?.toUpperCase()),
    h(".row", heading),
    body);
}

export function conversation(page) {
  const { within, only } = here().query;
  if (only === "failed") return failedItems(page);
  const scope = within ? page.steps.find((step) => String(step.number) === within) : page.run.root;
  const wholeRun = h("a", { href: withQuery({ within: null }) }, t("Show the whole run"));
  if (!scope) return empty(t("No such step"), t("This run has no step {number}.", { number: within }), wholeRun);

  const shown = ((page.shown.conversations ??= {})[scope.number] ??= { toggled: new Set(), foldsAll: false });
  const isFolded = (step) => shown.foldsAll !== shown.toggled.has(step.number);
  const entries = entriesWithin(scope), context = { source: page.source, isFolded, toggled: shown.toggled };
  function row([entry, depth]) {
    const { kind, step } = entry, style = { "--depth": Math.min(depth, DEEPEST_INDENT) };
    return h(`.entry.is-${kind}`, { key: `${kind} ${step.number}`, style }, ROWS[kind](step, context));
  }
  return h(".card.conversation", { key: `conversation ${scope.number}` },
    within && h(".row.scope", { oncreate: reveal }, h("b.grow", scopeName(scope)), wholeRun),
    task(scope, entries.some(({ kind }) => kind === "group") && foldAllButton(shown)),
    inParts(unfolded(entries, isFolded), row, shown));
}

const isAttempt = (step) => step.parent && isEvaluation(step.parent) && isMember(step);

function scopeName(scope) {
  if (!isAttempt(scope)) return placeOf(scope);
  return t("Case {id}", { id: dataIn(scope.input)?.case?.id ?? scope.label });
}

/** What people type is shown as they typed it. An evaluation's attempt shows what its team was given. */
function task(scope, action) {
  const text = asText(((isAttempt(scope) && scope.children.find(isMember)) || scope).input);
  const rest = text.length > LONGEST_TASK && stepLink(scope, t("Show all of it"));
  return h(".entry", speech(t("Task"), [h("b.grow", t("Task")), action],
    h(".stack.tight", h(".verbatim", text.slice(0, LONGEST_TASK)), rest)));
}

function foldAllButton(shown) {
  function onclick() {
    shown.foldsAll = !shown.foldsAll;
    shown.toggled.clear();
  }
  return h("button.link.small", { type: "button", onclick }, shown.foldsAll ? t("Unfold all") : t("Fold all"));
}

function summary(step) {
  const used = step.reused ? t("reused") : step.usage && t("{count} tokens", { count: tokens(step.usage) });
  const spent = [duration(step.active), used];
  return [step.state !== "done" && pill(step.state), h("span.small.dim", spent.filter(Boolean).join(" · "))];
}

function turn(step, { source }) {
  const heading = [stepLink(step, step.label), step.delegation && h("span.tag", step.delegation.id), summary(step)];
  return speech(step.name, heading, h(".stack.tight",
    step.item && h(".small.dim.clip", t("Input: {text}", { text: clipped(step.input) })),
    step.output && output(step, source),
    step.state !== "done" && step.reason && h(".small.dim.verbatim", step.reason)));
}

function dataIn(text) {
  try {
    return parseExactly(text);
  } catch {
    return undefined;  // it only began like JSON
  }
}

const dataOf = remembered((step) => (step.is_json || /^\s*[[{]/.test(step.output) ? dataIn(step.output) : undefined));

/** Only a model's prose is Markdown. Data, and the text of a function or a person, keep every character. */
function output(step, source) {
  if (dataOf(step) !== undefined) return value(dataOf(step));
  const isProse = !step.is_json && ["agent", "team"].includes(step.kind);
  return isProse ? markdown(step.output, source) : h(".verbatim", step.output);
}

function request(step) {
  const asker = askerOf(step).name;
  const heading = [
    stepLink(step, t("{asker} asked {worker}", { asker, worker: step.name })),
    step.delegation && h("span.tag", step.delegation.id),
  ];
  return speech(asker, heading, h(".verbatim.asked", (step.delegation?.task ?? step.input).slice(0, LONGEST_TASK)));
}

function group(step, { isFolded, toggled }) {
  const onclick = () => toggled.delete(step.number) || toggled.add(step.number);
  const turns = turnsWithin(step);
  return h(".row",
    h("button.fold", { type: "button", "aria-expanded": String(!isFolded(step)), onclick }, step.label),
    step.pattern !== step.name && patternOf(step) && h("span.tag", step.pattern),
    h("span.small.dim", turns === 1 ? t("1 turn") : t("{count} turns", { count: whole(turns) })),
    summary(step),
    step.reason && !isOpen(step) && h("span.small.dim", clipped(step.reason, 120)),
    stepLink(step, t("Details"), ".small"),
    h("a.small", { href: withQuery({ within: step.number }) }, t("Show only this")));
}

/** The arguments that a person put in place of the model's, in answer to an approval. */
const changesIn = (asked) => (asked.name === "approval" && asked.output?.answer?.approve) || null;

function toolCall(step) {
  const approval = step.children.findLast((child) => child.kind === "question" && child.name === "approval");
  const changes = approval && changesIn(approval), given = changes ? { ...step.input, ...changes } : step.input;
  const call = `${step.name}(${clipped(JSON.stringify(given ?? {}).replace(/^\{(.*)\}$/s, "$1"), 120)})`;
  const ending = (step.state !== "done" && step.state !== "waiting" && clipped(step.reason)) || statusName(step.state);
  return stepLink(step, `${step.path.at(-1)}: ${call} · ${ending}`, `.aside-note.mark.${step.state}`);
}

function question(step) {
  const json = (data) => (data === undefined ? "–" : clipped(JSON.stringify(data)));
  const change = ([name, now]) => h("div", { key: name },
    `${name}: `, h("del", json(step.input.arguments?.[name])), " → ", h("ins", json(now)));
  const isChanged = ([name, now]) => JSON.stringify(now) !== JSON.stringify(step.input.arguments?.[name]);
  const ending = step.output ? verdict(step) : statusName(step.state);
  return h(".aside-note",
    stepLink(step, [`${clipped(step.input.text, 120)} · `, h("b", ending)]),
    h(".changes", Object.entries(changesIn(step) ?? {}).filter(isChanged).map(change)));
}

function verdict(step) {
  const { answer, by } = step.output, words = { by, answer: clipped(asText(answer), 500) };
  if (changesIn(step)) return t("{by} approved with changes", words);
  if (!["approval", "gate"].includes(step.name)) return t("{by} answered: {answer}", words);
  if (answer === true) return t("{by} approved", words);
  if (!answer) return t("{by} refused", words);
  return step.name === "gate" ? t("{by} answered: {answer}", words) : t("{by} refused: {answer}", words);
}
