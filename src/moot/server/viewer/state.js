// The values that a run's members share, with every version, the newest first.
import { h } from "./dom.js";
import { asText, moment, whole } from "./format.js";
import { keyedRow, tableInParts } from "./tables.js";
import { value } from "./values.js";
import { copyButton, empty, inParts } from "./widgets.js";
import { t } from "./words.js";

const KEYS_AT_ONCE = 30, VERSIONS_AT_ONCE = 10;

export function sharedState({ run, shown }) {
  const keys = Object.entries(run.state);
  if (!keys.length) {
    return empty(t("No shared state"), t("Values that members write with ctx.state appear here, with every version."));
  }
  const heads = [t("Version"), t("Writer"), t("Written at"), t("Value")], opened = (shown.versions ??= new Map());
  const row = (each) =>
    keyedRow(each.version, [`v${whole(each.version)}`, each.writer, moment(each.time), value(each.value)]);
  function history([key, versions]) {
    if (!opened.has(key)) opened.set(key, {});
    return h("section.card.stack.tight.history", { key },
      h(".row", h("h2.grow", key), copyButton(() => asText(versions.at(-1).value ?? "null"))),
      tableInParts(heads, versions.toReversed(), row, heads.length, opened.get(key), VERSIONS_AT_ONCE));
  }
  return h(".stack", inParts(keys, history, (shown.keys ??= {}), KEYS_AT_ONCE));
}
