// An evaluation's report: each team's totals, and each case's attempts.
import { withQuery } from "./address.js";
import { h } from "./dom.js";
import { clipped, cost, duration, tokens, whole } from "./format.js";
import { remembered } from "./steps.js";
import { fittingTable } from "./tables.js";
import { field } from "./values.js";
import { card, empty, inParts, statusName } from "./widgets.js";
import { language, t } from "./words.js";

const CASES_AT_ONCE = 50;

const rate = (share) => `${(100 * share).toFixed(1)}%`;
const outcomeName = (outcome) => (outcome === "unscored" ? t("unscored") : statusName(outcome));
const spentHeads = () => [t("Tokens"), t("Cost"), t("Time")];
const spentOn = ({ usage, seconds }) => [tokens(usage), cost(usage), duration(seconds)];

export function scores({ teams }) {
  const isJudged = teams.some((team) => team.judge_usage.calls);
  const judging = (usage) => `${t("{count} tokens", { count: tokens(usage) })} · ${cost(usage)}`;
  const counted = ([outcome, count]) => h(`span.pill.${outcome}`, `${whole(count)} ${outcomeName(outcome)}`);
  const heads = [t("Team"), t("Attempts"), t("Success"), t("95% interval"), ...spentHeads()];
  if (isJudged) heads.push(t("Judge"));
  const row = (team) => [
    team.name,
    h(".row", Object.entries(team.outcomes).map(counted)),
    h("b", rate(team.rate)),
    t("{low} to {high}", { low: rate(team.interval[0]), high: rate(team.interval[1]) }),
    ...spentOn(team),
    ...(isJudged ? [judging(team.judge_usage)] : []),
  ];
  return card(t("Evaluation"),
    fittingTable(heads, teams.map(row), 2),
    teams.map((other) => other.lead && h("p", comparison(teams[0], other))));
}

/** The report has its own sentence, in English. */
function comparison(first, { name, lead }) {
  if (language() === "en") return lead.text;
  const signed = (share) => `${share < 0 ? "" : "+"}${(100 * share).toFixed(1)}`, [low, high] = lead.interval;
  const verdict = (low > 0 && t("is better")) || (high < 0 && t("is worse")) || t("is not shown to be better or worse");
  return t("Beside {other}, {first} {verdict}: {points} points (95% interval {low} to {high}).", {
    first: first.name, other: name, verdict, points: signed(lead.difference), low: signed(low), high: signed(high),
  });
}

const worstFirst = remembered((cases) => cases.toSorted((a, b) => a.teams[0].rate - b.teams[0].rate));

export function caseScores({ run, shown }) {
  if (!run.result.output) {
    return empty(t("No scores yet"), t("The cases are listed when every attempt has been scored."));
  }
  const { teams, cases, repeats } = run.result.output, heads = [t("Team"), t("Attempts"), t("Passed"), ...spentHeads()];
  const row = (tried, place) => [
    teams[place].name, h(".stack.tight", tried.attempts.map(attempt)), `${tried.passed}/${repeats}`, ...spentOn(tried),
  ];
  const draw = (each) => h("section.card.stack.case", { key: each.id },
    h("h2", t("Case {id}", { id: each.id })),
    field(t("Input"), each.input),
    field(t("Expected"), each.expected),
    fittingTable(heads, each.teams.map(row), 2));
  return h(".stack", inParts(worstFirst(cases), draw, (shown.cases ??= {}), CASES_AT_ONCE));
}

function attempt({ step, outcome, text, reason }) {
  const href = withQuery({ tab: "conversation", within: step, only: null, step: null });
  return h("a.attempt", { key: step, href, title: t("Open this attempt's conversation") },
    h(`span.pill.${outcome}`, outcomeName(outcome)),
    h("span", clipped(text), text && reason && " ", h("span.dim", clipped(reason))));
}
