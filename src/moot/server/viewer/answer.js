// A run's result: prose as Markdown and data as it is, with ways to take it and its files away.
import { h } from "./dom.js";
import { markdown } from "./markdown.js";
import { value } from "./values.js";
import { button, copyButton, download } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

/** The runs whose result the reader wants to see as it was written. */
const shownPlain = new Set();

/** `result` is `{text, output, is_json, files}`. Its files can be downloaded if there is a `source.file`. */
export function answer(result, runId, source) {
  const text = result.text ?? "", isPlain = shownPlain.has(runId);
  const name = `${runId}.${result.is_json ? "json" : "md"}`;
  const toggle = () => shownPlain.delete(runId) || shownPlain.add(runId);
  return h(".stack.tight.answer",
    isPlain ? h(".plain", text) : body(result, source),
    result.files?.length > 0 && h(".row", result.files.map((path, place) => file(path, place, runId, source))),
    text && h(".row.answer-tools",
      copyButton(() => text),
      button(t("Download"), () => download(name, text), { class: "copy" }),
      button(t("Plain text"), toggle, { class: "copy", "aria-pressed": String(isPlain) })));
}

function body({ text, output, is_json }, source) {
  if (is_json) return value(output ?? text);
  return text ? markdown(text, source) : h("p.dim", t("The result is empty."));
}

function file(path, place, runId, source) {
  const name = path.split(/[\\/]/).at(-1), attributes = { key: place, class: "file-chip", title: path };
  if (!source.file) return h("span", attributes, name);
  const save = async () => download(name, await source.file(runId, place));
  return button(`↓ ${name}`, save, { ...attributes, "aria-label": t("Download {name}", { name }) });
}
