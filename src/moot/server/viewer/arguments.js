// Showing and editing the arguments of a call. Each keeps its type, and a number keeps every digit.
import { h, memo } from "./dom.js";
import { copyButton } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

/** Characters that are not drawn, or that change the order in which others are. Emoji keep their joiners. */
const UNSEEN = /((?![\n\t]|(?<=\p{Emoji})(?<![#*\d])\ufe0f|(?<=\p{ExtPict}[\ufe0f\p{EMod}]?)\u200d)[\p{Cc}\p{DI}\p{Zl}\p{Zp}])/u;
const MOST_MARKS = 200;

const codeOf = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;

/** The text with each such character named, so that "4321" cannot be made to read "1234". */
function revealed(text) {
  const parts = text.split(UNSEEN).map((part, place) => (place % 2 ? `⟨${codeOf(part)}⟩` : part));
  if (parts.length > 2 * MOST_MARKS) return parts.join("");
  return parts.map((part, place) => (place % 2 ? h("mark", part) : part));
}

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

/** All of every argument, with nothing folded. Each has its own box, so a text cannot pose as another argument. */
export function argumentList(given) {
  const entries = Object.entries(given);
  const entry = ([name, data]) => h(".given", h("span.name", revealed(name), ": "),
    h(`span.${typeOf(data)}`, revealed(typeof data === "string" ? `"${data}"` : asTyped(data))));
  return entries.length > 0 && memo("arguments", [given], () => h(".stack.tight.field",
    h(".row", h("h3.grow", t("Arguments")), copyButton(() => asTyped(given))), h(".plain.json", entries.map(entry))));
}

export function argumentFields(given, edits, onEdit, disabled) {
  const { changes, faults } = readEdits(given, edits);

  function input([name, before]) {
    const type = typeOf(before), fault = faults.get(name);
    const attributes = {
      value: edits.get(name) ?? asTyped(before), disabled, spellcheck: "false", "aria-label": name,
      "aria-invalid": fault && "true", oninput: ({ target }) => onEdit(name, target.value),
    };
    const unseen = attributes.value.match(UNSEEN)?.[0];
    const warning = unseen && t("This holds a character that cannot be seen: {code}", { code: codeOf(unseen) });
    const note = fault ?? warning ?? (changes.has(name) && t("It was {value}", { value: JSON.stringify(before) }));
    const control = type === "boolean" ? h("select", attributes, h("option", "true"), h("option", "false"))
      : type === "number" ? h("input", { ...attributes, autocomplete: "off" })
      : h("textarea", { ...attributes, rows: Math.min(asTyped(before).split("\n").length, 8) });
    return h(".argument", { key: name },
      h("label", h("code", name), control),
      h("p.small.clip", { class: fault || warning ? "error" : "dim", title: note, "aria-live": "polite" }, note));
  }

  return h(".stack.tight", h("h3", t("Arguments")), Object.entries(given).map(input));
}
