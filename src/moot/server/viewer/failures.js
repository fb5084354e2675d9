// The items of a Map that failed. A Map that goes on without them ends as "done", so they are easy to miss.
import { here, withQuery } from "./address.js";
import { h } from "./dom.js";
import { clipped, whole } from "./format.js";
import { isEvaluation, placeOf, remembered } from "./steps.js";
import { reveal, stepLink } from "./tables.js";
import { empty, inParts, pill } from "./widgets.js";
import { t } from "./words.js";

const MOST_MAPS = 3, MOST_CAUSES = 3, MOST_NUMBERS = 5;

/** Each Map with failures, as {map, total, failed}. An evaluation reports its own. */
const troubledMaps = remembered((steps) => {
  if (isEvaluation(steps[0])) return [];
  const maps = Map.groupBy(steps.filter((step) => step.item), (step) => step.parent);
  return [...maps].map(([map, tries]) => {
    const items = [...new Map(tries.map((step) => [step.item, step])).values()];  // each item's last try
    // When the whole Map is stopped, its items have not failed: a resume carries on with them.
    const hasFailed = (step) => step.status === "failed" || (step.status === "stopped" && map.state !== "stopped");
    const total = map.details.findLast(({ kind }) => kind === "progress")?.total ?? items.length;
    return { map, total, failed: items.filter(hasFailed).sort((a, b) => a.item - b.item) };
  }).filter(({ failed }) => failed.length);
});

const allFailed = (steps) => troubledMaps(steps).flatMap(({ failed }) => failed);

export function failures({ steps }) {
  const maps = troubledMaps(steps), { only, tab = "conversation" } = here().query;
  if (!maps.length) return null;
  const href = withQuery({ tab: "conversation", only: "failed", within: null });
  return h("section.card.notice.failed.failures.stack.tight",
    maps.slice(0, MOST_MAPS).map(statement),
    maps.length > MOST_MAPS
      && h("p.dim", t("Other Maps with failures: {count}", { count: whole(maps.length - MOST_MAPS) })),
    !(only === "failed" && tab === "conversation") && h("p", h("a", { href }, t("List only the failures"))));
}

function statement({ map, total, failed }) {
  const causes = [...Map.groupBy(failed, (step) => step.reason)].sort(([, a], [, b]) => b.length - a.length);
  const counts = { name: placeOf(map), failed: whole(failed.length), total: whole(total) };
  return h(".stack.tight", { key: map.number },
    h("h2", t("{name}: {failed} of {total} items failed", counts)),
    causes.slice(0, MOST_CAUSES).map(cause),
    causes.length > MOST_CAUSES
      && h("p.dim", t("Other causes: {count}", { count: whole(causes.length - MOST_CAUSES) })));
}

function cause([reason, items]) {
  return h(".row", { key: reason },
    items.slice(0, MOST_NUMBERS).map((step) => stepLink(step, t("item {item}", { item: whole(step.item) }))),
    items.length > MOST_NUMBERS && h("span.dim", t("and {count} more", { count: whole(items.length - MOST_NUMBERS) })),
    h("span", clipped(reason)));
}

export function failedItems({ steps, shown }) {
  const failed = allFailed(steps), wholeRun = h("a", { href: withQuery({ only: null }) }, t("Show the whole run"));
  if (!failed.length) return empty(t("No failed items"), t("The items that fail in a Map are listed here."), wholeRun);
  const draw = (step) => h(".stack.tight.failed-item", { key: step.number },
    h(".row", stepLink(step, placeOf(step)), pill(step.state)),
    h(".plain", clipped(step.input, 1000)),
    h(".verbatim.error", step.reason));
  return h(".card.stack", { key: "failed" },
    h(".row", { oncreate: reveal },
      h("b.grow", t("Failed items: {count}", { count: whole(failed.length) })), wholeRun),
    inParts(failed, draw, (shown.failed ??= {})));
}
