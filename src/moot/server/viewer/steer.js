// Sending a message to a run that is going, in a way that is safe to retry.
import { api, runPath } from "./api.js";

export const steeringOf = (run) => run.root.details.filter(({ kind }) => kind === "steered");

/**
 * Add a message to a live run. False if there is none, or it has just ended.
 * A retry first looks in the run's record, to see whether the last attempt arrived.
 */
export async function steer({ text, attempt, record }, id) {
  const timesSaid = async (runId) => steeringOf(await api(runPath(runId))).filter((each) => each.text === text).length;
  if (attempt?.text === text && await timesSaid(attempt.steered) > attempt.before) return true;
  if (!id) return false;
  record({ steered: id, text, before: await timesSaid(id) });
  try {
    await api(`${runPath(id)}/steer`, { body: { text } });
    return true;
  } catch (error) {
    if (error.status === 409) return false;
    throw error;
  }
}
