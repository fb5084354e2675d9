// Markdown, which the server parses to nested [tag, address, children]. Until it has, the text shows as it is.
import { h, memo, redraw } from "./dom.js";

const TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s hr br table thead tbody tr th td".split(" "),
);
const TEXTS_PER_REQUEST = 50, MOST_CHARACTERS = 100_000, RETRY_MS = 5000, GROWTH_MS = 100;
/** By text: its tree, or null if it has none or has been asked for. */
const trees = new Map();
const wanted = [];

/** JSON, or the beginning of it. Markdown would eat its asterisks, underscores and backslashes. */
const looksLikeJson = (text) => /^\s*(\{\s*("|$)|\[\s*([{["]|-?[\d.]+\s*,|$))/.test(text);
const isProse = (text) => text.length > 0 && text.length <= MOST_CHARACTERS && !looksLikeJson(text);

export function markdown(text, source) {
  if (!trees.has(text) && isProse(text)) {
    trees.set(text, null);
    if (wanted.push(text) === 1) queueMicrotask(() => parse(wanted.splice(0), source));
  }
  return drawn(text, trees.get(text));
}

/** Parse texts before they are shown, so that they do not change their size afterwards. */
export function prepareMarkdown(texts, source) {
  return parse(texts.filter((text) => isProse(text) && !trees.get(text)), source);
}

/** Gives a view of a text that is being written. It shows the last version that was parsed, so it does not flicker. */
export function growingMarkdown(source) {
  let shown = { text: "", tree: null }, isParsing = false;

  async function catchUp(text) {
    isParsing = true;
    const [tree] = await source.markdown([text]).catch(() => []);
    shown = { text, tree };
    redraw();
    await new Promise((resolve) => setTimeout(resolve, GROWTH_MS + text.length / 100));
    isParsing = false;
    redraw();
  }

  return (text) => {
    if (!isProse(text) || trees.get(text)) shown = { text, tree: trees.get(text) };
    else if (text !== shown.text && !isParsing) catchUp(text);
    return drawn(shown.text, shown.tree);
  };
}

function drawn(text, tree) {
  return memo(null, [text, tree], () => (tree ? h(".markdown", tree.map(built)) : h(".markdown.raw", text)));
}

function built(node) {
  if (typeof node === "string") return node;
  const [tag, extra, children] = node, inner = children.map(built);
  if (tag === "a" && /^(https?|mailto):/i.test(extra)) {
    return h("a", { href: extra, title: extra, target: "_blank", rel: "noopener noreferrer" }, inner);
  }
  return h(TAGS.has(tag) ? tag : "span", { start: tag === "ol" && extra }, inner);
}

async function parse(texts, source) {
  while (texts.length) {
    const batch = texts.splice(0, TEXTS_PER_REQUEST);
    try {
      (await source.markdown(batch)).forEach((tree, place) => trees.set(batch[place], tree));
      redraw();
    } catch {
      setTimeout(() => batch.forEach((text) => trees.get(text) || trees.delete(text)), RETRY_MS);
    }
  }
}
