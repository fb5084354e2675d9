// Editing the arguments of a call. Each keeps its type, and a number keeps every digit.
import { h } from "./dom.js";
import { t } from "./words.js";
import "./zh-chat.js";

function typeOf(data) {
  if (JSON.isRawJSON?.(data)) return "number";
  return data === null ? "null" : Array.isArray(data) ? "array" : typeof data;
}

const asTyped = (data) => (typeof data === "string" ? data : JSON.stringify(data, null, 2));

function exactly(_, data, { source } = {}) {
  if (typeof data !== "number") return data;
  if (!Number.isFinite(data)) throw new RangeError(t("This number is too large."));
  if (source) return JSON.rawJSON(source);
  if (Math.abs(data) > Number.MAX_SAFE_INTEGER) throw new RangeError(t("This browser would round so long a number."));
  return data;
}

function parsed(text, type) {
  if (type === "string") return text;
  const wanted = {
    number: t("Give a number, such as 12 or 0.5."),
    array: t("Give a JSON list, such as [1, 2]."),
    object: t("Give a JSON object, with its names in double quotes."),
  }[type] ?? t("Give a JSON value. Text goes in double quotes.");
  let data;
  try {
    data = JSON.parse(type === "number" ? text.normalize("NFKC") : text, exactly);
  } catch (error) {
    throw error instanceof RangeError ? error : new Error(wanted);
  }
  if (type !== "null" && typeOf(data) !== type) throw new Error(wanted);
  return data;
}

/** `edits` is a Map of what was typed, by name. Gives Maps of the values that differ, and of what is wrong. */
export function readEdits(given, edits) {
  const changes = new Map(), faults = new Map();
  for (const [name, before] of Object.entries(given)) {
    if (!edits.has(name) || edits.get(name) === asTyped(before)) continue;
    try {
      changes.set(name, parsed(edits.get(name), typeOf(before)));
    } catch (error) {
      faults.set(name, error.message);
    }
  }
  return { changes, faults };
}

export function argumentFields(given, edits, onEdit, disabled) {
  const { changes, faults } = readEdits(given, edits);

  function input([name, before]) {
    const type = typeOf(before), fault = faults.get(name);
    const attributes = {
      value: edits.get(name) ?? asTyped(before), disabled, spellcheck: "false", "aria-label": name,
      "aria-invalid": fault && "true", oninput: ({ target }) => onEdit(name, target.value),
    };
    const note = fault ?? (changes.has(name) && t("It was {value}", { value: JSON.stringify(before) }));
    const control = type === "boolean" ? h("select", attributes, h("option", "true"), h("option", "false"))
      : type === "number" ? h("input", { ...attributes, autocomplete: "off" })
      : h("textarea", { ...attributes, rows: Math.min(asTyped(before).split("\n").length, 8) });
    return h(".argument", { key: name },
      h("label", h("code", name), control),
      h("p.small.clip", { class: fault ? "error" : "dim", title: note, "aria-live": "polite" }, note));
  }

  return h(".stack.tight", h("h3", t("Arguments")), Object.entries(given).map(input));
}
