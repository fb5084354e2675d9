// Forking a run at a step: a new run keeps all that came before, and goes on from an edited output or a new try.
import { go, link } from "./address.js";
import { api, runPath } from "./api.js";
import { outputOf } from "./detail.js";
import { dialog } from "./dialogs.js";
import { h } from "./dom.js";
import { draft, setDraft } from "./drafts.js";
import { parseExactly } from "./format.js";
import { newId } from "./outbox.js";
import { isMember } from "./steps.js";
import { button, runLink } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const EDITABLE_EFFECTS = ["model", "tool", "middleware", "question", "value", "check"];
const MODEL_FIELD = {
  name: "model", label: t("Another model, for agents that have none of their own (optional)"),
  parse: (text) => text.trim() || undefined,
};
/** A request keeps its id until it is answered, so sending it again after a lost reply starts no second run. */
const forkIds = new Map();

export function forkButtons(run, step) {
  if (!run.team || !step.parent) return null;
  const isEditable = isMember(step) || EDITABLE_EFFECTS.includes(step.kind);
  return h(".row",
    isEditable && button(t("Fork from here"), () => forkWithOutput(run, step)),
    button(t("Take this step again"), () => forkToTakeAgain(run, step)));
}

export function originLinks({ id, origin }) {
  return origin && [
    h("a", { href: runLink(origin) }, t("From run {id}", { id: origin })),
    h("a", { href: link(["compare", origin, id]) }, t("Compare with it")),
  ];
}

async function forkWithOutput(run, step) {
  const output = (step.kind === "question" ? step.output?.answer : outputOf(step)) ?? "";
  const isText = typeof output === "string", key = `fork ${run.id} ${step.number}`;
  const isStarted = await fork(run, step, {
    title: t("Fork from {name}", { name: step.label }),
    text: t("A new run keeps all before this step, and goes on from this output. It asks before it repeats a side effect."),
    fields: [{
      name: "output", label: isText ? t("Output") : t("Output, as JSON"), multiline: true,
      value: draft(key) || (isText ? output : JSON.stringify(output, null, 2)),
      parse: isText ? parseText : parseJson, oninput: ({ target }) => setDraft(key, target.value),
    }, MODEL_FIELD],
  });
  if (isStarted) setDraft(key, "");
}

function forkToTakeAgain(run, step) {
  return fork(run, step, {
    title: t("Take {name} again", { name: step.label }),
    text: t("A new run keeps all before this step, and does the rest again. It asks before it repeats a side effect."),
    fields: [MODEL_FIELD],
  });
}

async function fork(run, step, wording) {
  async function submit(values) {
    const request = JSON.stringify([run.id, step.number, values]);
    if (!forkIds.has(request)) forkIds.set(request, newId());
    const body = { at: step.number, id: forkIds.get(request), ...values };
    const started = await api(`${runPath(run.id)}/fork`, { body });
    forkIds.delete(request);
    return started;
  }
  const forked = await dialog({ ...wording, confirm: t("Start the fork"), submit });
  if (forked) go(runLink(forked.id));
  return Boolean(forked);
}

function parseText(text) {
  if (!text.trim()) throw new Error(t("Write the output that the step should give."));
  return text;
}

function parseJson(text) {
  try {
    return parseExactly(text);
  } catch (error) {
    throw new Error(t("This is not valid JSON: {cause}", { cause: error.message }));
  }
}
