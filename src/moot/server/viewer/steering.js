// The box in which a person adds a message to a run that is going.
import { api, runPath } from "./api.js";
import { h } from "./dom.js";
import { draft, setDraft } from "./drafts.js";
import { t } from "./words.js";
import "./zh-run.js";

/** Gives a view of a run. It keeps its place while the run waits, so that a question does not move what is typed. */
export function steering(id) {
  const key = `steer ${id}`;
  let isSending = false, note = {};

  async function onsubmit(event) {
    event.preventDefault();
    const input = event.target.elements.message, text = input.value;
    if (isSending) return;
    if (!text.trim()) {
      note = { text: t("Write a message first."), isError: true };
      return;
    }
    isSending = true;
    try {
      await api(`${runPath(id)}/steer`, { body: { text } });
      if (input.value.startsWith(text)) input.value = input.value.slice(text.length);  // more may have been typed
      setDraft(key, input.value);
      note = { text: t("Sent: {text}", { text }) };
    } catch (error) {
      note = { text: error.message, isError: true };
    }
    isSending = false;
  }

  return ({ status }) => {
    const isWaiting = status === "waiting";
    const hint = isWaiting ? t("The run can be steered once it goes on.")
      : t("The agent at work hears it before its next call.");
    return h("form.stack.tight", { onsubmit },
      h(".row.steering",
        h("input.grow", {
          name: "message", value: draft(key), autocomplete: "off", placeholder: t("Steer the run"),
          "aria-label": t("Steer the run"), oninput: ({ target }) => setDraft(key, target.value),
        }),
        h("button", { disabled: isWaiting, "aria-busy": isSending && "true" }, t("Steer"))),
      h("p.small.clip.steering-note", { role: "status", class: note.isError ? "error" : "dim", title: note.text },
        (!isWaiting && note.text) || hint));
  };
}
