// The box in which a person adds a message to a run that is going.
import { h } from "./dom.js";
import { change, send, unsent } from "./outbox.js";
import { steer } from "./steer.js";
import { t } from "./words.js";
import "./zh-run.js";

/** Gives a view of a run. It keeps its place while the run waits, so that a question does not move what is typed. */
export function steering(id) {
  const message = unsent(`steering ${id}`);
  let sent = "";

  async function deliver(sending) {
    if (!(await steer(sending, id))) throw new Error(t("The run has ended, so the message was not sent."));
    sent = t("Sent: {text}", { text: sending.text });
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!message.text.trim()) change(message, { fault: new Error(t("Write a message first.")) });
    return send(message, deliver);
  }

  function showText(input) {
    if (input.value !== message.text) input.value = message.text;
  }

  return ({ status }) => {
    const isWaiting = status === "waiting", note = !isWaiting && (message.fault?.message ?? sent);
    const hint = isWaiting ? t("The run can be steered once it goes on.")
      : t("The agent at work hears it before its next call.");
    return h("form.stack.tight", { onsubmit },
      h(".row.steering",
        h("input.grow", {
          name: "message", autocomplete: "off", placeholder: t("Steer the run"),
          "aria-label": t("Steer the run"), oncreate: showText, onupdate: showText,
          oninput: ({ target }) => change(message, { text: target.value }),
        }),
        h("button", { disabled: isWaiting, "aria-busy": message.isSending && "true" }, t("Steer"))),
      h("p.small.clip.steering-note", { role: "status", class: note && message.fault ? "error" : "dim", title: note },
        note || hint));
  };
}
