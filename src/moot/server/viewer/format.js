// Numbers, money and times in words.
import { language, t } from "./words.js";
import "./zh-tabs.js";

const OWN_ENGLISH = /^en(-[A-Z]{2})?$/.test(navigator.language) ? navigator.language : "en";
const LOCALE = language() === "zh" ? "zh-CN" : OWN_ENGLISH;
const WHOLE = new Intl.NumberFormat("en");
const MONEY = new Intl.NumberFormat("en", {
  maximumSignificantDigits: 3, maximumFractionDigits: 2, roundingPriority: "morePrecision",
});
const SIGNS = { USD: "$", CNY: "¥", EUR: "€" };
const CLOCK = {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
};
const THIS_YEAR = new Intl.DateTimeFormat(LOCALE, CLOCK);
const OTHER_YEAR = new Intl.DateTimeFormat(LOCALE, { ...CLOCK, year: "numeric" });

export const whole = (number) => WHOLE.format(number);
export const tokenCount = (usage) => usage.input_tokens + usage.output_tokens;
export const tokens = (usage, number = tokenCount(usage)) => (usage.estimated ? "~" : "") + whole(number);
export const cacheHits = (usage) => (usage.input_tokens ? percent(usage.cached_tokens / usage.input_tokens) : "–");

/** The noun is given in the reader's language. */
export function plural(number, noun) {
  return `${whole(number)} ${noun}${number === 1 || language() === "zh" ? "" : "s"}`;
}

export function asText(value) {
  if (value == null) return "";
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}

/** The start of a text, on one line. No character is cut in half. */
export function clipped(text, most = 200) {
  const start = [...text.slice(0, 2 * most + 1)];
  return start.slice(0, most).join("").replace(/\s+/g, " ") + (start.length > most ? "…" : "");
}

/** A little is never rounded to none, nor most to all. */
export function percent(share) {
  if (share > 0 && share < 0.005) return "<1%";
  return share >= 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

export function moment(time) {
  const date = new Date(time * 1000);
  return (date.getFullYear() === new Date().getFullYear() ? THIS_YEAR : OTHER_YEAR).format(date);
}

/** Each currency by itself, and never a zero in place of what is not known. */
export function cost(usage) {
  const money = ([currency, amount]) => (SIGNS[currency] ?? `${currency} `) + MONEY.format(amount);
  const known = Object.entries(usage.costs).filter(([, amount]) => amount || !usage.unpriced).map(money);
  return [...known, ...(usage.unpriced ? [t("unknown")] : [])].join(" + ") || "0";
}

export function duration(time) {
  const milliseconds = Math.round(Math.max(time, 0) * 1000);
  if (milliseconds < 1000) return t("{milliseconds} ms", { milliseconds });
  if (time < 59.95) return t("{seconds} s", { seconds: time.toFixed(1) });
  const seconds = Math.round(time), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (!hours) return t("{minutes} min {seconds} s", { minutes, seconds: seconds % 60 });
  if (hours < 48) return t("{hours} h {minutes} min", { hours, minutes: minutes % 60 });
  return t("{days} d {hours} h", { days: Math.floor(hours / 24), hours: hours % 24 });
}

export const usageFigures = (usage) => [
  [t("Cost"), cost(usage)],
  [t("Tokens in"), tokens(usage, usage.input_tokens)],
  [t("Tokens out"), tokens(usage, usage.output_tokens)],
  [t("Cache hits"), cacheHits(usage)],
  [t("Calls"), whole(usage.calls)],
  usage.retries && [t("Retries"), whole(usage.retries)],
  usage.reused && [t("Reused replies"), whole(usage.reused)],
];

/** JSON whose long whole numbers, such as ids, keep every digit. */
export function parseExactly(text) {
  const exact = (_, value, { source } = {}) => (/^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value);
  return JSON.parse(text, /(^|[:,[])\s*-?\d{16}/.test(text) ? exact : undefined);
}
