// How a run ended, and what it used.
import { answer } from "./answer.js";
import { h } from "./dom.js";
import { scores } from "./evaluation.js";
import { cost, duration, tokens, usageFigures } from "./format.js";
import { culprit, isEvaluation } from "./steps.js";
import { field } from "./values.js";
import { card, figures, runLink } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

export const isLive = (run) => run.status === "running" || run.status === "waiting";
export const reportOf = (run) => isEvaluation(run.root) && run.result.output;
export const pausedSeconds = (step) => step.pauses.reduce((sum, [start, end]) => sum + end - start, 0);

export function figuresOf(step, usage = step.usage) {
  return [
    [t("Time"), duration(step.active)],
    ...(usage ? usageFigures(usage) : []),
    step.pauses.length > 0 && [t("Paused"), duration(pausedSeconds(step))],
  ];
}

/** This and `outcome` take a run that `flatten` has read. */
export const runFigures = (run) => figures(figuresOf(run.root, run.usage));

/** The answer; or else who did what to end the run, on what input and at what cost. */
export function outcome(run, source, stepLink = (step) => runLink(run.id, { step })) {
  if (isLive(run)) return null;
  if (reportOf(run)) return scores(reportOf(run));
  if (run.status === "done") {
    return card(t("Result"), answer(run.result, run.id, source), run.reason && h(".small.dim", run.reason));
  }
  const step = culprit(run.root), { usage } = step;
  return h(`section.card.notice.stack.${run.status}`,
    h(".row",
      h("h2.grow", headline(run, step.path.join(" › "))),
      h("a", { href: stepLink(step.number) }, t("Inspect"))),
    h("p", run.reason || t("Its process ended before the run did.")),
    usage && h(".small.dim", t("It used {tokens} tokens, at a cost of {cost}.", {
      tokens: tokens(usage), cost: cost(usage),
    })),
    field(t("Its input"), step.input),
    field(t("Best so far"), run.result.partial));
}

function headline({ status, reason_code }, name) {
  if (status === "failed") return t("{name} failed", { name });
  if (status === "interrupted" || reason_code === "interrupted") return t("{name} was interrupted", { name });
  return reason_code === "cancelled" ? t("{name} was cancelled", { name }) : t("{name} stopped", { name });
}
