// Parts that the views of a run share: a link to a step, and a table that fits a phone.
import { here, withQuery } from "./address.js";
import { h } from "./dom.js";
import { whole } from "./format.js";
import { table } from "./widgets.js";
import { t } from "./words.js";

export function stepLink({ number }, content, classes = "") {
  const isSelected = here().query.step === String(number);
  return h(`a${classes}`, { href: withQuery({ step: number }), "aria-current": isSelected && "true" }, content);
}

/** A link far up or down the page leads to this element, so it is brought into view. */
export const reveal = (element) => element.scrollIntoView({ block: "center" });

/** Where there is no room for the columns, each row becomes a block and each cell carries its heading. */
export function fittingTable(heads, rows, firstNumber) {
  const labelled = (cell, place) => h(".cell", { "data-label": place > 0 && heads[place] }, cell);
  return h(".fitting", table(heads, rows.map((row) => keyedRow(row.key, row.map(labelled))), firstNumber));
}

export const keyedRow = (key, cells) => Object.assign(cells, { key });

/** The first rows of a long table, and a button for more. `shown` remembers how far the reader has gone. */
export function tableInParts(heads, items, row, firstNumber, shown, size) {
  const count = shown.count ?? size, rest = items.length - count;
  const showMore = () => { shown.count = count + size * 5; };
  return [
    fittingTable(heads, items.slice(0, count).map(row), firstNumber),
    rest > 0
      && h("button", { type: "button", onclick: showMore }, t("Show more ({count} left)", { count: whole(rest) })),
  ];
}
