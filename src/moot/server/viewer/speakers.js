// What the models of a live run are writing now, in a box whose size never changes.
import { withQuery } from "./address.js";
import { h, redraw } from "./dom.js";
import { speeches } from "./speeches.js";
import { t } from "./words.js";
import "./zh-run.js";

const MOST_SPEAKERS = 8;

export function speakers(source) {
  let said = speeches(source), running = 0;

  function hear(event) {
    said.hear(event);
    redraw();
  }

  function view(isStale) {
    const speaking = isStale ? [] : said.all().filter(({ isOver }) => !isOver).slice(0, MOST_SPEAKERS);
    const silence = isStale ? t("What the run is doing now is not known.") : t("What the models write appears here.");
    return h("section.card.speakers", { "aria-label": t("Being written") },
      speaking.map(speaker),
      !speaking.length && h("p.dim", silence),
      speaking.length > 0 && running > speaking.length
        && h("p.small.dim", t("and {count} more in the tree", { count: running - speaking.length })));
  }

  /** A call that fails or is cancelled has no event that ends its text, so the run's steps are looked at too. */
  function see(steps) {
    const states = new Map(steps.filter(({ kind }) => kind === "model").map(({ number, state }) => [number, state]));
    running = [...states.values()].filter((state) => state === "running").length;
    for (const speech of said.all()) speech.isOver ||= (states.get(speech.step) ?? "running") !== "running";
  }

  return { hear, view, see, clear: () => { said = speeches(source); } };
}

function speaker({ step, name, text }) {
  return h(".speaker", { key: step },
    h("a.clip", { href: withQuery({ step }) }, name),
    h(".speaker-text", h(".streaming", text)));
}
