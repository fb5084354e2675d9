// The token, and whether the server is there. Another program may have this port later, so the token is kept for this
// tab alone, never in a cookie or in localStorage, and after a silence it is sent only to what answers as moot does.
import { redraw } from "./dom.js";
import { keptForTab } from "./stored.js";
import { t } from "./words.js";
import "./zh-shell.js";

const RETRY_SECONDS = 1, TRUSTED_SECONDS = 10, PROBE_SECONDS = 10;
const otherTabs = new BroadcastChannel(`moot ${location.pathname}`);
let away = false, wasRefused = false, lastHeard = Date.now(), probing = null, waiters = [];

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));
export const token = () => keptForTab.get("token");
export const isAway = () => away;
export const tokenWasRefused = () => wasRefused;
export const awayError = () => new Error(t("The server is away. Try again when it is back."));
export const authorization = (given) => ({ authorization: `Bearer ${given}` });

function changed() {
  for (const wake of waiters.splice(0)) wake();
  redraw();
}

export function setToken(given) {
  keptForTab.set("token", given);
  changed();
}

export function noteAnswer() {
  lastHeard = Date.now();
}

/** A stream broke, which may or may not be an outage. */
export function noteBreak() {
  lastHeard = 0;
}

export function noteAway() {
  if (away) return;
  away = true;
  changed();
  waitForReturn();
}

export function noteRefusal(refused) {
  if (refused !== token()) return;
  wasRefused = true;
  setToken("");
  askOtherTabs();
}

/** Asks without the token. Moot refuses that in a form of its own. */
async function answersAsMoot() {
  try {
    const response = await fetch("api/teams", { cache: "no-store", signal: AbortSignal.timeout(PROBE_SECONDS * 1000) });
    return response.status === 401 && (await response.json()).error.type === "moot_error";
  } catch {
    return false;
  }
}

async function waitForReturn() {
  do await pause(RETRY_SECONDS);
  while (!(await answersAsMoot()));
  away = false;
  noteAnswer();
  changed();
}

async function probe() {
  probing ??= answersAsMoot().then((isMoot) => {
    probing = null;
    if (isMoot) noteAnswer();
    else noteAway();
  });
  await probing;
}

/** Whether a token may be sent now. A tab that has been asleep may have missed an outage, so it looks first. */
export async function isThere() {
  if (!away && Date.now() - lastHeard > TRUSTED_SECONDS * 1000) await probe();
  return !away;
}

/** Resolves once the server is there and this tab has a token. */
export async function connected() {
  while (!(await isThere()) || !token()) await new Promise((wake) => waiters.push(wake));
}

export async function accepts(given) {
  await probe();
  if (away) throw awayError();
  const response = await fetch("api/teams", { headers: authorization(given) }).catch(() => {
    noteAway();
    throw awayError();
  });
  return response.ok;
}

/** The token in a text that is the server's link or the token itself. Null if it cannot be one. */
export function tokenIn(text) {
  const inLink = text.match(/#token=(\S*)/)?.[1];
  const found = inLink === undefined ? text.trim() : new URLSearchParams(`token=${inLink}`).get("token");
  return /^[!-~]+$/.test(found) ? found : null;
}

/** Takes the token out of the address, which becomes `address`. */
export function takeToken(address) {
  if (!location.hash.startsWith("#token=")) return;
  const given = tokenIn(location.hash);
  history.replaceState(null, "", address);
  if (given) setToken(given);
}

let isAsking = false;

/** It asks until it has a token, since the link of a restarted server may be opened in another tab at any time. */
export async function askOtherTabs() {
  if (isAsking) return;
  isAsking = true;
  while (!token()) {
    otherTabs.postMessage({ wanted: true });
    await pause(RETRY_SECONDS);
  }
  isAsking = false;
}

// A token is passed on only while the server takes it, so the page of a program that has the port now gets none.
otherTabs.onmessage = async ({ data }) => {
  const mine = token();
  if (!mine && data.token) setToken(data.token);
  if (mine && data.wanted && (await accepts(mine).catch(() => false))) otherTabs.postMessage({ token: mine });
};
