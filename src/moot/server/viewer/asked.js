// What a run's record says of its questions: where each was asked, what led to it, and who answered it.
import { isMember } from "./steps.js";

const found = new WeakMap();

/** Every question that the run has asked, as `{step, above}`. `above` holds the steps that it is inside. */
export function askedIn(run) {
  if (!found.has(run)) {
    const asked = [];
    const visit = (step, above) => {
      if (step.kind === "question") asked.push({ step, above });
      for (const child of step.children) visit(child, [...above, step]);
    };
    visit(run.root, []);
    found.set(run, asked);
  }
  return found.get(run);
}

/** Where the question at this step was asked. */
export const placeOf = (number, run) => askedIn(run).find(({ step }) => step.number === number);

/** The task of the member that asks, and the steps that it last took before asking. */
export function leadUp({ step, above }, most) {
  const member = above.findLast((each) => each.kind === "agent") ?? above.findLast(isMember);
  const isNews = (each) => each.number < step.number && each.status === "done" && each.kind !== "question"
    && each.output != null && each.output !== "";
  return { member, steps: member.children.filter(isNews).slice(-most) };
}

/** `{answer, by}`, if the question at this step has been answered. */
export function answerAt(number, run) {
  const step = placeOf(number, run)?.step;
  return step?.status === "done" ? step.output : null;
}
