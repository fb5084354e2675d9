// A run's steps as a tree that folds. Only the rows near the visible ones are drawn, so any length is quick.
import { go, here, withQuery } from "./address.js";
import { h, redraw } from "./dom.js";
import { asText, duration } from "./format.js";
import { pausedSeconds } from "./outcome.js";
import { isMember, remembered } from "./steps.js";
import { statusName } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const ROW_PIXELS = 28, INDENT_PIXELS = 12, DEEPEST_INDENT = 10;
/** Rows are drawn in blocks, with one to spare at either end. */
const BLOCK_ROWS = 20;
/** A step with more siblings than this starts folded. */
const MOST_UNFOLDED = 20;
const KIND_NAMES = {
  agent: t("agent"), team: t("team"), function: t("function"), human: t("person"), model: t("model"),
  tool: t("tool"), question: t("question"), state: t("state"), value: t("value"), check: t("check"),
  middleware: t("middleware"),
};

export const kindName = (kind) => KIND_NAMES[kind] ?? kind;

/** Gives a view of `(steps, selected)`, which remembers what is folded. */
export function stepTree() {
  const folded = new Map();
  let listing = {}, rows = [], block = 0, revealed = null, isScrollDue = false;

  function isFolded(step) {
    if (!folded.has(step.number)) folded.set(step.number, step.parent?.children.length > MOST_UNFOLDED);
    return !listing.find && folded.get(step.number);
  }

  function fold(step, isNowFolded) {
    folded.set(step.number, isNowFolded);
    listing.isOutdated = true;
  }

  function list(steps, find) {
    if (listing.steps === steps && listing.find === find && !listing.isOutdated) return;
    listing = { steps, find };
    rows = [];
    const visit = (step) => {
      rows.push(step);
      if (!isFolded(step)) step.children.forEach(visit);
    };
    if (find) rows = matching(steps, find);
    else visit(steps[0]);
  }

  /** A step that was chosen elsewhere, as by a link, is unfolded and scrolled to. */
  function reveal(selected) {
    if (revealed === selected?.number) return;
    revealed = selected?.number;
    isScrollDue = Boolean(selected);
    for (let above = selected?.parent; above; above = above.parent) fold(above, false);
  }

  function settle(element, selected) {
    if (isScrollDue && rows.includes(selected)) {
      const top = rows.indexOf(selected) * ROW_PIXELS, hidden = top + ROW_PIXELS - element.clientHeight;
      element.scrollTop = Math.min(Math.max(element.scrollTop, hidden), top);
    }
    if (isScrollDue) noticeScrolling(element);
    isScrollDue = false;
  }

  function noticeScrolling(element) {
    const before = block;
    block = Math.floor(element.scrollTop / ROW_PIXELS / BLOCK_ROWS);
    if (block !== before) redraw();
  }

  function navigate(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || !rows.length) return;
    const { step: number } = here().query, place = rows.findIndex((row) => String(row.number) === number);
    const step = rows[place], screen = Math.floor(event.currentTarget.clientHeight / ROW_PIXELS);
    const at = (wanted) => rows[Math.min(Math.max(wanted, 0), rows.length - 1)];
    const canFold = step?.children.length > 0 && !listing.find;
    const move = {
      ArrowDown: () => at(place + 1),
      ArrowUp: () => at(place - 1),
      PageDown: () => at(place + screen),
      PageUp: () => at(place - screen),
      Home: () => rows[0],
      End: () => rows.at(-1),
      ArrowLeft: () => (canFold && !isFolded(step) ? fold(step, true) : step?.parent),
      ArrowRight: () => (canFold && isFolded(step) ? fold(step, false) : step?.children.length && at(place + 1)),
      Enter: () => (step ? document.querySelector(".detail").focus() : rows[0]),
    }[event.key];
    if (!move) return;
    event.preventDefault();
    event.currentTarget.focus({ preventScroll: true });  // a row that has the focus may be scrolled away
    const next = move();
    if (next) go(withQuery({ step: next.number }), { replace: Boolean(number) });
    list(listing.steps, listing.find);  // the next key may come before the next drawing
  }

  function row(step, place, selected) {
    const canFold = step.children.length > 0 && !listing.find;
    const toggle = (event) => {
      event.preventDefault();
      fold(step, !isFolded(step));
    };
    const indent = Math.min(step.depth, DEEPEST_INDENT) * INDENT_PIXELS;
    return h("a.tree-row", {
      key: step.number, id: `step-${step.number}`, href: withQuery({ step: step.number }), tabindex: -1,
      role: "treeitem", "aria-level": step.depth + 1, "aria-selected": String(step === selected),
      "aria-expanded": canFold && String(!isFolded(step)),
      title: `${step.label} · ${kindName(step.kind)} · ${statusName(step.state)}`,
      style: { top: `${place * ROW_PIXELS}px`, height: `${ROW_PIXELS}px`, "padding-left": `${indent}px` },
    },
    h("span.tree-fold", { "aria-hidden": "true", onclick: canFold ? toggle : null }),
    h(`span.grow.clip.mark.${step.state}`,
      !isMember(step) && h("span.dim", `${kindName(step.kind)} `), step.label),
    step.pauses.length > 0 && h("span.tree-pause", {
      title: t("Paused for {time}", { time: duration(pausedSeconds(step)) }),
    }),
    h("span.small.dim.number", duration(step.active)));
  }

  return (steps, selected) => {
    const { find = "" } = here().query;
    reveal(selected);
    list(steps, find.trim());
    const count = Math.ceil(innerHeight / ROW_PIXELS) + 3 * BLOCK_ROWS;
    const first = Math.max(Math.min((block - 1) * BLOCK_ROWS, rows.length - count), 0);
    const oncreate = (element) => {
      element.addEventListener("scroll", () => noticeScrolling(element), { passive: true });
      settle(element, selected);
    };
    return h("section.card.tree",
      h("input", {
        type: "search", value: find, placeholder: t("Find a step"), "aria-label": t("Find a step"),
        oninput: ({ target }) => go(withQuery({ find: target.value }), { replace: true }),
      }),
      !rows.length && h("p.small.dim", t("No step matches.")),
      h("div", {
        role: "tree", tabindex: 0, "aria-label": t("Steps"),
        "aria-activedescendant": selected && `step-${selected.number}`,
        onkeydown: navigate, oncreate, onupdate: (element) => settle(element, selected),
      }, h(".tree-rows", { style: { height: `${rows.length * ROW_PIXELS}px` } },
        rows.slice(first, first + count).map((step, place) => row(step, first + place, selected)))));
  };
}

const searchText = remembered(({ label, kind, reason, input, output }) =>
  [label, kindName(kind), reason, asText(input), asText(output)].join("\n").toLowerCase());

/** The steps that have every word in their name, kind, status, input or output, and the steps that they are in. */
function matching(steps, find) {
  const words = find.toLowerCase().split(/\s+/), kept = new Set();
  for (const step of steps) {
    if (!words.every((word) => searchText(step).includes(word) || statusName(step.state) === word)) continue;
    for (let each = step; each && !kept.has(each); each = each.parent) kept.add(each);
  }
  return steps.filter((step) => kept.has(step));
}
