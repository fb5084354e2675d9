// What each member's own model calls cost.
import { h } from "./dom.js";
import { cacheHits, cost, duration, percent, tokenCount, tokens, whole } from "./format.js";
import { byMember, remembered, totalUsage } from "./steps.js";
import { keyedRow, stepLink, tableInParts } from "./tables.js";
import { empty } from "./widgets.js";
import { t } from "./words.js";

const MEMBERS_AT_ONCE = 100;

const accountOf = remembered((steps) => {
  const members = byMember(steps);
  return { members, total: totalUsage(members.map(({ usage }) => usage)) };
});

export function spending({ steps, shown }) {
  const { members, total } = accountOf(steps);
  if (!members.length) {
    return empty(t("No model calls"), t("Tokens, cache hits and cost appear here for each member that calls a model."));
  }
  const currencies = Object.keys(total.costs).filter((currency) => total.costs[currency] > 0);
  const costShare = total.unpriced ? t("Share of known cost") : t("Share of cost");
  const heads = [
    t("Member"), currencies.length ? costShare : t("Share of tokens"), t("Cost"),
    t("Calls"), t("Retries"), t("Tokens in"), t("Tokens out"), t("Cache hits"), t("Model time"),
  ];
  const row = ({ key, place, calls, usage, seconds }) => keyedRow(key, [
    h("div",
      stepLink(calls[0], (place.length > 1 ? place.slice(1) : place).join(" › ")),
      h(".small.dim", [...new Set(calls.filter(({ kind }) => kind === "model").map(({ name }) => name))].join(", "))),
    shares(usage, total, currencies), h("b", cost(usage)), whole(usage.calls), whole(usage.retries),
    tokens(usage, usage.input_tokens), tokens(usage, usage.output_tokens), cacheHits(usage), duration(seconds),
  ]);
  const unpriced = whole(total.unpriced);
  return h(".card.stack.spending",
    tableInParts(heads, members, row, 2, (shown.members ??= {}), MEMBERS_AT_ONCE),
    total.unpriced > 0 && h("p.small.dim",
      t("Calls with no known price: {count}. Give their model a price to count them.", { count: unpriced })));
}

/** Currencies are never added together, so a member has a share of each one that it spent. */
function shares(usage, total, currencies) {
  if (!currencies.length) return share(tokenCount(usage) / (tokenCount(total) || 1));
  const spent = currencies.filter((currency) => usage.costs[currency] > 0);
  if (!spent.length) return usage.unpriced ? h("span.dim", t("unknown")) : share(0);
  const isMixed = currencies.length > 1;
  return spent.map((currency) => share(usage.costs[currency] / total.costs[currency], isMixed && currency));
}

function share(part, currency) {
  return h(".portion",
    h("span.gauge", h("span", { style: { width: `${100 * part}%` } })),
    h("span", percent(part), currency && ` ${currency}`));
}
