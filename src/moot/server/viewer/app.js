// The frame around the pages, and the choice of a page by the address.
import { here } from "./address.js";
import { api, askAhead, isAway, keepFresh, pause, runPath } from "./api.js";
import { askOtherTabs, connected, takeToken, token } from "./connection.js";
import { h, mount, redraw } from "./dom.js";
import { askName, knownName } from "./person.js";
import { languageButton, themeButton } from "./preferences.js";
import { tokenCard, tokenDialog } from "./unlock.js";
import { button, empty } from "./widgets.js";
import { t } from "./words.js";

/** How long another tab has to pass on the token, before the person is asked for it. */
const OTHER_TABS_SECONDS = 0.5;
/** By the first part of the path. A page's module is loaded when it is first needed. */
const PAGES = new Map([
  ["", { section: "", module: "list", name: "listPage" }],
  ["runs", { section: "", module: "live", name: "livePage" }],
  ["compare", { section: "", module: "compare", name: "comparePage" }],
  ["chat", { section: "chat", module: "chat", name: "chatPage" }],
  ["inbox", { section: "inbox", module: "inbox", name: "inboxPage" }],
  ["start", { section: "start", module: "start", name: "startPage" }],
]);
const SECTIONS = new Map([["", t("Runs")], ["chat", t("Chat")], ["inbox", t("Inbox")], ["start", t("Start")]]);

const main = document.querySelector("main");
/** The page that is open: its `key`, its `view` once it has loaded, and `leaving`, which ends it. */
let current = null;
let waiting = 0, mayAskForToken = false;

const pageHere = () => PAGES.get(here().path[0] ?? "");
const needsToken = () => mayAskForToken && !token();

function header() {
  const sectionLink = ([section, name]) => h("a",
    { href: `#/${section}`, "aria-current": section === pageHere()?.section && "page" },
    name, section === "inbox" && h("span.slot", { id: "waiting" }, waiting > 0 && waiting));
  return [
    h("span.brand", "moot"),
    h("nav", [...SECTIONS].map(sectionLink)),
    h(".preferences",
      knownName() && h("button.quiet.clip", { type: "button", title: t("Change your name"), onclick: askName }, knownName()),
      languageButton({ disabled: isAway() }),  // it loads the page again
      themeButton()),
  ];
}

function notices() {
  return [
    h("p.slot", { id: "away", role: "status" },
      isAway() && t("The server is away, so this page may be behind. It will carry on when the server is back.")),
    needsToken() && current.view && tokenDialog(),
  ];
}

function content() {
  if (current.view) return h(".page", { key: current.key }, current.view());
  return needsToken() ? tokenCard() : h("p.dim.loading", t("Loading…"));
}

async function load(path, signal) {
  const page = pageHere(), backToRuns = () => h("a.button", { href: "#/" }, t("All runs"));
  if (!page) return () => empty(t("There is no such page"), location.hash, backToRuns());
  await connected();
  if (path[0] === "runs" && path[1]) askAhead(runPath(path[1]), signal);  // while the page's modules load
  let module;
  try {
    module = await import(`./${page.module}.js`);
    return await module[page.name](path, signal);
  } catch (error) {
    // A browser does not ask twice for a module that it failed to load.
    const again = () => (module ? open() : connected().then(() => location.reload()));
    return () => empty(t("That did not load"), error.message, h(".row", button(t("Try again"), again), backToRuns()));
  }
}

async function open() {
  current?.leaving.abort();
  const { path } = here(), page = { key: JSON.stringify(path), leaving: new AbortController(), view: null };
  current = page;
  document.title = pageHere() ? `${SECTIONS.get(pageHere().section)} · moot` : "moot";
  mount(main, content);
  main.focus({ preventScroll: true });
  page.view = await load(path, page.leaving.signal);
  redraw();
}

function onAddress({ oldURL }) {
  takeToken(new URL(oldURL).hash || "#/");
  if (JSON.stringify(here().path) !== current.key) open();
}

function searchOnSlash(event) {
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input:not([type=checkbox]), textarea")) return;
  event.preventDefault();
  search.focus();
}

/** This is also how a page that loads nothing else learns that the server is away. */
function countQuestions() {
  const count = () => api("questions").then((questions) => questions.length, () => waiting);
  keepFresh(new AbortController().signal, count, (counted) => { waiting = counted; });
}

takeToken("#/");
askOtherTabs();
open().then(countQuestions);
mount(document.querySelector("header"), header);
mount(document.body, notices);
addEventListener("hashchange", onAddress);
addEventListener("keydown", searchOnSlash);
pause(OTHER_TABS_SECONDS).then(() => {
  mayAskForToken = true;
  redraw();
});
