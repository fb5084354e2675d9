// The box in which a person writes to a team and attaches files.
import { go, link } from "./address.js";
import { h } from "./dom.js";
import { attach, change, send, startRun, unsent } from "./outbox.js";
import { card, runLink } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

/** Safari ends a composition before it reports the key that ended it, which then has this code. */
const COMPOSING = 229;

/**
 * A view of the draft with this `key`. `deliver` is as for `send` in outbox.js, and `action` names the button.
 * With `enterSends`, Shift+Enter breaks a line. Ctrl+Enter always sends.
 */
export function composer({ key, label, placeholder, action, deliver, rows = 2, enterSends, autofocus, buttons, note }) {
  const message = unsent(key);

  function onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing || event.keyCode === COMPOSING) return;
    const isPlain = enterSends && !event.shiftKey && !matchMedia("(pointer: coarse)").matches;
    if (!(isPlain || event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }

  function onsubmit(event) {
    event.preventDefault();
    return send(message, deliver);
  }

  function takeFiles(event) {
    const { files, types } = event.clipboardData ?? event.dataTransfer;
    if (!files.length || (event.clipboardData && types.includes("text/plain"))) return;  // cells come with a picture
    event.preventDefault();
    attach(message, [...files]);
  }

  function pick({ target }) {
    attach(message, [...target.files]);
    target.value = "";
  }

  function showText(element) {
    if (element.value !== message.text) element.value = message.text;
  }

  const ondragover = (event) => event.dataTransfer.types.includes("Files") && event.preventDefault();
  return h("form.stack.tight.composer", { key, onsubmit, ondragover, ondrop: takeFiles },
    trouble(message),
    note && h("p.small.dim", note),
    message.files.length > 0 && h(".row.composer-files", message.files.map((file) => fileChip(file, message))),
    h("textarea", {
      name: "task", rows, placeholder, "aria-label": label, style: { "min-height": `${rows + 1}lh` },
      onkeydown, onpaste: takeFiles, oninput: ({ target }) => change(message, { text: target.value }),
      onupdate: showText,
      oncreate(element) {
        showText(element);
        if (autofocus) element.focus({ preventScroll: true });
      },
    }),
    h(".row",
      h("label.button.attach", t("Attach files"), h("input", { type: "file", multiple: true, onchange: pick })),
      h("span.grow"),
      h("span.small.dim.key-hint", enterSends ? t("Shift+Enter breaks the line") : t("or Ctrl+Enter")),
      buttons,
      h("button.primary", { "aria-busy": message.isSending && "true" }, action)));
}

function trouble({ fault, lost, attempt }) {
  if (!fault) return lost.length > 0 && h("p.small.error", t("Attach these again: {names}", { names: lost.join(", ") }));
  return h("p.small.error", { role: "alert" }, fault.message, " ",
    attempt && t("It is safe to send again."),
    fault.runId && h("a", { href: runLink(fault.runId) }, t("Open that run")),
    fault.offer?.());
}

function fileChip(file, message) {
  const onclick = () => change(message, { files: message.files.filter((each) => each !== file) });
  return h("span.file-chip", file.name,
    h("button.link", { type: "button", "aria-label": t("Remove {name}", { name: file.name }), onclick }, "✕"));
}

/** Go to what a message has started, unless the person has gone elsewhere while it was being sent. */
export async function thenOpen(starting, address) {
  const page = () => location.hash.split("?")[0], before = page(), run = await starting;
  if (page() === before) go(address(run));
}

/** A view that continues a finished run. A session's turn is continued in its chat. */
export function replyBox(run) {
  if (run.session) return h(".row", h("a.button", { href: link(["chat", run.session]) }, t("Continue in the chat")));
  if (run.status !== "done" || !run.team) return null;
  const deliver = (message) =>
    thenOpen(startRun(message, () => ({ team: run.name, after: run.id })), ({ id }) => runLink(id));
  return card(t("Reply"), composer({
    key: `reply ${run.id}`, label: t("Reply"), placeholder: t("Continue this conversation"), action: t("Send"), deliver,
  }));
}
