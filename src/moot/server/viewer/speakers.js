// What the models of a live run are writing now, in a box whose size never changes.
import { withQuery } from "./address.js";
import { h, redraw } from "./dom.js";
import { t } from "./words.js";
import "./zh-run.js";

const MOST_SPEAKERS = 8;
/** After one of these, what a call had written is over or withdrawn. */
const ENDINGS = ["reply", "retry", "fallback"];

export function speakers() {
  const calls = new Map();

  /** The server counts `offset` in code points. A piece may come twice after a break in the stream. */
  function add({ step, path, text, offset }) {
    if (offset === 0 || !calls.has(step)) calls.set(step, { step, name: path.at(-1), text: "", length: offset });
    const call = calls.get(step);
    if (offset < call.length) return;
    call.text += text;
    call.length = offset + [...text].length;
  }

  function hear(event) {
    if (event.kind === "text") add(event);
    else if (ENDINGS.includes(event.kind)) calls.delete(event.step);
    redraw();
  }

  function view(isStale) {
    const speaking = [...calls.values()].slice(0, MOST_SPEAKERS);
    const silence = isStale ? t("What the run is doing now is not known.") : t("What the models write appears here.");
    return h("section.card.speakers", { "aria-label": t("Being written") },
      speaking.map(speaker),
      !speaking.length && h("p.dim", silence),
      calls.size > speaking.length
        && h("p.small.dim", t("and {count} more in the tree", { count: calls.size - speaking.length })));
  }

  /** A call that fails or is cancelled has no event that ends its text. */
  function forgetEnded(step) {
    if (!calls.size) return;
    if (step.state !== "running") calls.delete(step.number);
    step.children.forEach(forgetEnded);
  }

  return { hear, view, forgetEnded, clear: () => calls.clear() };
}

function speaker({ step, name, text }) {
  return h(".speaker", { key: step },
    h("a.clip", { href: withQuery({ step }) }, name),
    h(".speaker-text", h(".streaming", text)));
}
