// What a run's record says of its questions: where each was asked, what led to it, and who answered it.
import { isMember } from "./steps.js";

const found = new WeakMap();

/** Every question that the run has asked, as `{step, path, above}`. `above` holds the steps that it is inside. */
export function askedIn(run) {
  if (!found.has(run)) {
    const asked = [];
    const visit = (step, above) => {
      if (step.kind === "question") asked.push({ step, above, path: above.filter(isMember).map(({ name }) => name) });
      for (const child of step.children) visit(child, [...above, step]);
    };
    visit(run.root, []);
    found.set(run, asked);
  }
  return found.get(run);
}

/** Where an open question was asked. Null if that is in doubt, since another question's context would mislead. */
export function placeOf(question, run) {
  const wanted = JSON.stringify([question.path, question.arguments]);
  const alike = askedIn(run).filter(({ step, path }) => step.status !== "done" && step.name === question.kind
    && step.input?.text === question.text && JSON.stringify([path, step.input.arguments ?? null]) === wanted);
  return alike.length === 1 ? alike[0] : null;
}

/** The task of the member that asks, and the steps that it last took before asking. */
export function leadUp({ step, above }, most) {
  const member = above.findLast((each) => each.kind === "agent") ?? above.findLast(isMember);
  const isNews = (each) => each.number < step.number && each.status === "done" && each.kind !== "question"
    && each.output != null && each.output !== "";
  return { member, steps: member.children.filter(isNews).slice(-most) };
}

/** `{answer, by}`, if the question at this step has been answered. */
export function answerAt(number, run) {
  const step = askedIn(run).find((each) => each.step.number === number)?.step;
  return step?.status === "done" ? step.output : null;
}
