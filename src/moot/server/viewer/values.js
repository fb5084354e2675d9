// Showing a value exactly as it is: text as text, and JSON data as a tree that folds.
import { h } from "./dom.js";
import { copyButton, inParts } from "./widgets.js";

const OPEN_LEVELS = 2, MOST_OPEN_ENTRIES = 30;
/** For each object or list: whether the reader has opened it, and how much of it is shown. */
const folds = new WeakMap();

const isTree = (data) => data !== null && typeof data === "object" && !JSON.isRawJSON?.(data);

export function value(data) {
  return typeof data === "string" ? h(".plain", data) : h(".plain.json", branch(null, data, 0));
}

/** A value under a heading, with a button that copies it. Nothing, if there is no value. */
export function field(title, data) {
  if (data == null || data === "") return null;
  const whole = () => (typeof data === "string" ? data : JSON.stringify(data, null, 2));
  return h(".stack.tight.field", h(".row", h("h3.grow", title), copyButton(whole)), value(data));
}

function branch(name, data, depth) {
  const label = name !== null && h("span.name", `${name}: `);
  const entries = isTree(data) ? Object.entries(data) : [];
  if (!entries.length) return h("div", { key: name }, label, h(`span.${typeof data}`, leafText(data)));
  if (!folds.has(data)) folds.set(data, {});
  const fold = folds.get(data), opensByItself = depth === 0 || (depth < OPEN_LEVELS && entries.length <= MOST_OPEN_ENTRIES);
  // The data may have been loaded again since the reader opened it, so the element is asked too.
  const notice = (element) => { fold.isOpen = element.open; };
  const onupdate = (element) => {
    if (element.open && !(fold.isOpen ?? opensByItself)) element.dispatchEvent(new Event("toggle"));
  };
  return h("details", { key: name, open: opensByItself, ontoggle: ({ target }) => notice(target), onupdate },
    h("summary", label, Array.isArray(data) ? `[${entries.length}]` : `{${entries.length}}`),
    (fold.isOpen || opensByItself) && inParts(entries, ([key, each]) => branch(key, each, depth + 1), fold));
}

/** Line breaks in a text are shown as breaks. The copy button gives the exact JSON. */
function leafText(data) {
  return typeof data === "string" ? `"${data}"` : JSON.stringify(data);
}
