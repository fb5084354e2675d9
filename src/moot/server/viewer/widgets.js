// The small parts that every page is made of.
import { link } from "./address.js";
import { h, redraw } from "./dom.js";
import { t } from "./words.js";
import "./zh-base.js";

const TOAST_SECONDS = 8, COPIED_SECONDS = 1.5;
const STATUS_NAMES = {
  running: t("running"), waiting: t("waiting"), done: t("done"), stopped: t("stopped"), failed: t("failed"),
  interrupted: t("interrupted"), cancelled: t("cancelled"), skipped: t("skipped"), idle: t("idle"),
  passed: t("passed"), wrong: t("wrong"), unknown: t("unknown"),
};

export const statusName = (status) => STATUS_NAMES[status] ?? status;
export const pill = (status) => h(`span.pill.${status}`, statusName(status));
export const card = (title, ...body) => h("section.card.stack", h("h2", title), ...body);
export const empty = (title, hint, ...more) => h(".card.empty.stack", h("h2", title), h("p", hint), ...more);
export const runLink = (id, query) => link(["runs", id], query);

export function figures(pairs) {
  return h("dl.figures", pairs.filter(Boolean).map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))));
}

/** The columns from `firstNumber` on hold numbers. A row is a list of cells, and may have a `key`. */
export function table(heads, rows, firstNumber = 1) {
  const cells = (tag, row) => row.map((cell, place) => h(place < firstNumber ? tag : `${tag}.number`, cell));
  return h("table",
    h("thead", h("tr", cells("th", heads))),
    h("tbody", rows.map((row) => h("tr", { key: row.key }, cells("td", row)))));
}

/** Draws a long list a part at a time. `shown` is an object that remembers how far the reader has gone. */
export function inParts(items, draw, shown, size = 200) {
  const count = shown.count ?? size, rest = items.length - count;
  const showMore = () => { shown.count = count + size * 5; };
  return h(".stack", { style: { gap: "inherit" } },
    items.slice(0, count).map(draw),
    rest > 0 && h("button", { type: "button", onclick: showMore }, t("Show more ({count} left)", { count: rest.toLocaleString("en") })));
}

/** A button that cannot be set off again until its work has ended. */
export function button(label, work, attributes = {}) {
  async function onclick(event) {
    const element = event.currentTarget;
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await work(event);
    } finally {
      element.ariaBusy = null;
    }
  }
  return h("button", { type: "button", ...attributes, onclick }, label);
}

export function copyButton(getText) {
  async function copy({ currentTarget }) {
    if (!navigator.clipboard) throw new Error(t("This browser lets only a secure page copy. Select the text instead."));
    await navigator.clipboard.writeText(getText());
    currentTarget.dataset.copied = t("Copied");
    setTimeout(() => delete currentTarget.dataset.copied, COPIED_SECONDS * 1000);
  }
  return button(t("Copy"), copy, { class: "copy" });
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Ctrl+Enter sends a form, but not while an input method is composing. */
export function sendOnEnter(event) {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) event.target.form.requestSubmit();
}

let toastTimer;

export function toast(error) {
  const box = document.getElementById("toast");
  if (error.name === "AbortError" || !box) return;
  box.textContent = error.message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), TOAST_SECONDS * 1000);
  redraw();
}

addEventListener("failure", ({ detail }) => toast(detail));
