// Cancelling, resuming and deleting a run. Each asks first, in a dialog that also shows what the server refuses.
import { go, link } from "./address.js";
import { api, runPath } from "./api.js";
import { dialog } from "./dialogs.js";
import { whole } from "./format.js";
import { button } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const LARGEST_COUNT = 2 ** 31 - 1;
const LIMIT_LABELS = {
  tokens: t("New limit on tokens"), cost: t("New limit on cost"),
  calls: t("New limit on model calls"), seconds: t("New limit on seconds"),
};

/** `onChanged` is called once the server has acted. */
export function runActions(run, onChanged) {
  const { status, team } = run;
  const act = (key, label, ask) => button(label, async () => (await ask(run)) && onChanged(), { key });
  return [
    (status === "running" || (team && status === "waiting")) && act("cancel", t("Cancel"), cancel),
    team && ["stopped", "failed", "interrupted"].includes(status) && act("resume", t("Resume"), resume),
    status !== "running" && act("delete", t("Delete"), remove),
  ];
}

function cancel(run) {
  return dialog({
    title: t("Cancel this run?"),
    text: t("Its work stops now. What it has already done is not undone."),
    confirm: t("Stop the run"),
    danger: true,
    submit: () => api(`${runPath(run.id)}/cancel`, { body: {} }),
  });
}

async function remove(run) {
  const isDeleted = await dialog({
    title: t("Delete this run?"),
    text: t("The whole record of run {id} is deleted. This cannot be undone.", { id: run.id }),
    confirm: t("Delete"),
    danger: true,
    submit: () => api(runPath(run.id), { method: "DELETE" }),
  });
  if (isDeleted) go(link([]), { replace: true });
}

function resume(run) {
  const { limit } = run, canRaise = limit && !limit.own;
  return dialog({
    title: t("Resume this run?"),
    text: resumeAdvice(run),
    fields: canRaise ? [{
      name: limit.kind, label: LIMIT_LABELS[limit.kind], value: String(limit.amount * 2 || 1),
      parse: (text) => parseLimit(text, limit),
    }] : [],
    confirm: t("Resume"),
    submit: (budget) => api(`${runPath(run.id)}/resume`, { body: { budget } }),
  });
}

function resumeAdvice({ limit, reason_code, status }) {
  if (limit?.own || reason_code === "member_budget") {
    return t("A member's own budget stopped it. Raise that in the team and restart the server, or it will stop again.");
  }
  if (limit) {
    const amount = limit.kind === "cost" ? limit.amount : whole(limit.amount);
    return t("It stopped at its limit of {amount}. The new limit includes what it has already used.", { amount });
  }
  if (status === "failed") return t("Finished steps are kept. What failed is tried again, even if it has side effects.");
  return t("Finished steps are kept, and it goes on from where it stopped.");
}

function parseLimit(text, { kind, amount: before }) {
  const plain = text.normalize("NFKC").replace(/,(?=\d{3}\b)|\s/g, ""), amount = Number(plain);
  if (!plain || !Number.isFinite(amount) || amount <= before) {
    throw new Error(t("Give a number above {amount}.", { amount: before }));
  }
  if (["tokens", "calls"].includes(kind) && (!Number.isInteger(amount) || amount > LARGEST_COUNT)) {
    throw new Error(t("Give a whole number, up to {amount}.", { amount: whole(LARGEST_COUNT) }));
  }
  return amount;
}
