// Two runs side by side, and what differs between their members. The open member and the filter are in the address.
import { here, withQuery } from "./address.js";
import { api, liveSource, pause, runPath } from "./api.js";
import { diff } from "./diff.js";
import { h, memo, redraw } from "./dom.js";
import { cost, moment, tokens, whole } from "./format.js";
import { modelsOf, ownCalls, pairsOf, promptText, verdict } from "./pairs.js";
import { outcome, runFigures } from "./outcome.js";
import { flatten } from "./steps.js";
import { field } from "./values.js";
import { empty, inParts, pill, runLink, statusName } from "./widgets.js";
import { t } from "./words.js";
import "./zh-shell.js";

const VERDICTS = {
  "changed": t("changed"), "only earlier": t("only earlier"), "only later": t("only later"),
  "reused": t("reused"), "same": t("same"), "same output": t("same output"),
};
/** Prompts take a request each. So many members' are read unasked, and the page waits so long for them. */
const MOST_READ_AHEAD = 200, READ_AHEAD_SECONDS = 1;
/** The characters that stay in view at each end of a long passage that is the same. */
const CONTEXT = 160;

function samePassage(text) {
  if (text.length < CONTEXT * 4) return text;
  const between = (place) => (text.codePointAt(place - 1) > 0xffff ? place + 1 : place);  // never inside a character
  const start = between(CONTEXT), end = between(text.length - CONTEXT);
  const summary = t("{count} characters are the same", { count: whole(end - start) });
  return [text.slice(0, start), h("details", h("summary", summary), text.slice(start, end)), text.slice(end)];
}

function difference(title, before, after) {
  const marked = (part) => ("same" in part
    ? samePassage(part.same)
    : [part.removed && h("del", part.removed), part.added && h("ins", part.added)]);
  function view() {
    if (before === after) return h("details", h("summary", `${title} · ${t("No difference")}`), h(".plain", before));
    const { parts, isCoarse } = diff(before, after);
    return h(".stack.tight", h("h3", title), h(".plain.diff", parts.map(marked)),
      isCoarse && h("p.small.dim", t("These texts differ too much to mark every word, so some passages are marked whole.")));
  }
  return (before || after) && memo(title, [before, after], view);
}

function differences(pair, runs) {
  const steps = [pair.earlier, pair.later], both = (read) => steps.map((step) => (step && read(step)) ?? "");
  const ifChanged = (title, [before, after]) => steps.every(Boolean) && before !== after && difference(title, before, after);
  const openIn = (side, name) => steps[side] && h("a", { href: runLink(runs[side].id, { step: steps[side].number }) }, name);
  return h(".stack.differences",
    ifChanged(t("Status"), both((step) => statusName(step.state))),
    ifChanged(t("Reason"), both((step) => step.reason)),
    ifChanged(t("Model"), both(modelsOf)),
    difference(t("Input"), ...both((step) => step.input)),
    pair.prompts ? difference(t("Prompt"), ...pair.prompts) : h("p.dim", pair.failure ?? t("Loading…")),
    difference(t("Output"), ...both((step) => step.output)),
    h(".row.small", openIn(0, t("Open in the earlier run")), openIn(1, t("Open in the later run"))));
}

function spent(step) {
  return step?.usage ? `${t("{count} tokens", { count: tokens(step.usage) })} · ${cost(step.usage)}` : "–";
}

function memberRow(pair, runs) {
  const isOpen = here().query.member === pair.key, { earlier, later, path } = pair;
  const hint = pair.verdict === "same output" && t("Open it to compare its prompts.");
  return h(".compared", { key: pair.key },
    h("a", { href: withQuery({ member: isOpen ? null : pair.key }), "aria-expanded": String(isOpen) },
      h("span.pill", { "data-verdict": pair.verdict, title: hint }, VERDICTS[pair.verdict]),
      h("span.member", h("span.dim", path.slice(1, -1).map((name) => `${name} › `).join("")), path.at(-1)),
      h("span.small.dim", (earlier?.usage || later?.usage) && `${spent(earlier)} → ${spent(later)}`)),
    isOpen && differences(pair, runs));
}

function filters(pairs) {
  const choice = (only, name, count) => (count > 0 || only === here().query.only) && h("a.button",
    { key: name, href: withQuery({ only }), "aria-current": only === here().query.only && "true" }, `${name} ${whole(count)}`);
  const countOf = (wanted) => pairs.filter((pair) => pair.verdict === wanted).length;
  return h(".row.verdicts", choice(undefined, t("All"), pairs.length),
    Object.entries(VERDICTS).map(([each, name]) => choice(each, name, countOf(each))));
}

function side(run, source, title) {
  return h(".stack",
    h(".card.stack",
      h(".row", h("h3", title), h("h2", run.name), pill(run.status),
        h("a.small", { href: runLink(run.id) }, run.id), h("span.small.dim", moment(run.started))),
      runFigures(run), field(t("Task"), run.root.input)),
    outcome(run, source));
}

export async function comparePage([, ...ids], signal) {
  if (ids.length !== 2) return () => empty(t("Two runs"), t("A comparison needs two runs. Tick them in the list of runs."));
  const runs = (await Promise.all(ids.map((id) => api(runPath(id), { signal })))).sort((a, b) => a.started - b.started);
  const sources = runs.map((run) => liveSource(run.id)), shown = {};
  for (const run of runs) flatten(run);
  const pairs = pairsOf(runs[0].root, runs[1].root);
  for (const pair of pairs) pair.verdict = verdict(pair);

  /** A member's last request holds all that went before it. */
  async function promptOf(member, place) {
    const call = ownCalls(member).at(-1);
    return call ? promptText(await sources[place].call(call.number)) : "";
  }

  async function readPrompts(pair) {
    try {
      pair.prompts ??= await Promise.all([pair.earlier, pair.later].map(promptOf));
      pair.verdict = verdict(pair);
    } catch (error) {
      pair.failure = error.message;
    }
    redraw();
  }

  async function readAhead() {
    const unsure = pairs.filter((pair) => pair.verdict === "same output").slice(0, MOST_READ_AHEAD);
    for (const pair of unsure) if (!signal.aborted) await readPrompts(pair);
  }

  function readOpen() {
    const pair = pairs.find(({ key }) => key === here().query.member);
    if (pair) readPrompts(pair);
  }

  readOpen();
  addEventListener("hashchange", readOpen, { signal });
  await Promise.race([readAhead(), pause(READ_AHEAD_SECONDS)]);

  return () => {
    const { only, member } = here().query;
    const listed = pairs.filter((pair) => !only || pair.verdict === only || pair.key === member);
    shown.count = Math.max(shown.count ?? 200, listed.findIndex(({ key }) => key === member) + 1);
    return h(".stack.comparison",
      h("h1", t("Two runs")),
      h(".pair", side(runs[0], sources[0], t("Earlier")), side(runs[1], sources[1], t("Later"))),
      h(".row", h("h2.grow", t("Members")), filters(pairs)),
      h(".card.flush", inParts(listed, (pair) => memberRow(pair, runs), shown)));
  };
}
