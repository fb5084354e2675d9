// The list of runs. Its search, status, page and ticks are in the address.
import { go, here, link, withQuery } from "./address.js";
import { api, keepFresh, pause } from "./api.js";
import { h } from "./dom.js";
import { cost, moment, tokens } from "./format.js";
import { empty, pill, runLink, statusName, table, toast } from "./widgets.js";
import { t } from "./words.js";
import "./zh-shell.js";

const STATUSES = ["running", "waiting", "done", "stopped", "failed", "interrupted"];
const PAGE_SIZE = 50, TYPING_SECONDS = 0.15;
/** How far the list was scrolled when a run was opened from it, for Back. */
let leftAt = null;

function filters() {
  const { search = "", status, page } = here().query;
  return { search, status: STATUSES.includes(status) ? status : "", page: /^[1-9]\d{0,6}$/.test(page) ? Number(page) : 1 };
}

function request() {
  const { search, status, page } = filters(), offset = (page - 1) * PAGE_SIZE;
  return `runs?${new URLSearchParams({ search, ...(status && { status }), limit: PAGE_SIZE, offset })}`;
}

const ticked = () => [...new Set([here().query.a, here().query.b])].filter(Boolean);
const setTicked = ([a, b]) => go(withQuery({ a, b }), { replace: true });

/** A third tick takes the place of the first. */
function tick(id, isTicked) {
  const others = ticked().filter((each) => each !== id);
  setTicked(isTicked ? [...others, id].slice(-2) : others);
}

function row(run, isGone) {
  const onchange = ({ target }) => tick(run.id, target.checked);
  const onclick = () => { leftAt = { address: location.hash, top: scrollY }; };
  const cells = [
    h("label", h("input", {
      type: "checkbox", checked: ticked().includes(run.id), onchange, "aria-label": t("Compare {id}", { id: run.id }),
    })),
    h("span", { class: isGone && "gone" }, pill(run.status)),
    h("a", { href: runLink(run.id), title: run.reason || run.id, onclick }, run.task.trim() || run.id),
    run.name, moment(run.started), tokens(run.usage), cost(run.usage),
  ];
  return Object.assign(cells, { key: run.id });
}

function controls() {
  const { search, status } = filters(), ids = ticked();
  const oninput = ({ target }) => go(withQuery({ search: target.value, page: null }), { replace: true });
  const onchange = ({ target }) => go(withQuery({ status: target.value, page: null }));
  return h(".row.run-filters",
    h("input", { type: "search", value: search, placeholder: `${t("Search")}  /`, "aria-label": t("Search"), oninput }),
    h("select", { value: status, "aria-label": t("Status"), onchange },
      h("option", { value: "" }, t("Any status")),
      STATUSES.map((each) => h("option", { value: each }, statusName(each)))),
    h("button", { disabled: ids.length < 2, title: t("Tick two runs"), onclick: () => go(link(["compare", ...ids])) },
      t("Compare two")),
    h("button.quiet", { disabled: !ids.length, onclick: () => setTicked([]) }, t("Untick ({count})", { count: ids.length })));
}

function nothing() {
  const { search, status, page } = filters();
  if (search || status || page > 1) {
    return empty(t("No run matches"), t("Search finds runs that have every word in their id, team, task or answer."));
  }
  return empty(t("No runs yet"), t("Start one here, or with moot run in this folder."),
    h("a.button.primary", { href: "#/start" }, t("Start a run")));
}

function pager(hasOlder) {
  const { page } = filters();
  const turn = (name, to, isThere) => h("a.button",
    isThere ? { href: withQuery({ page: to > 1 ? to : null }), onclick: () => scrollTo(0, 0) } : { "aria-disabled": "true" }, name);
  return (page > 1 || hasOlder) && h(".row",
    turn(t("Newer"), page - 1, page > 1), turn(t("Older"), page + 1, hasOlder), h("span.dim", t("Page {number}", { number: page })));
}

function scrollBack() {
  if (leftAt?.address === location.hash) scrollTo(0, leftAt.top);
  leftAt = null;
}

/** A finger gives no warning, so on a touch screen the list is always in use. */
const isInUse = () => matchMedia("(hover: none)").matches || document.querySelector(".runs:is(:hover, :focus-within)");

export async function listPage(path, signal) {
  let latest = null, shown = [];

  async function load() {
    const asked = request();
    return { ...(await api(asked, { signal })), asked };
  }

  /** While the list is in use its rows are brought up to date in place, and none comes, goes or moves. */
  function take(page) {
    const fresh = new Map(page.runs.map((run) => [run.id, run]));
    const mustHold = page.asked === latest?.asked && shown.length > 0 && isInUse();
    shown = mustHold ? shown.map((run) => fresh.get(run.id) ?? run) : page.runs;
    latest = page;
  }

  async function onAddress() {
    const wanted = request();
    await pause(document.activeElement?.type === "search" ? TYPING_SECONDS : 0);
    if (wanted === request() && wanted !== latest.asked && !signal.aborted) await refresh().catch(toast);
  }

  const refresh = await keepFresh(signal, load, take);
  addEventListener("hashchange", onAddress, { signal });

  return () => {
    const ids = new Set(latest.runs.map((run) => run.id));
    const isBehind = ids.size !== shown.length || shown.some((run) => !ids.has(run.id));
    const heads = ["", t("Status"), t("Task"), t("Team"), t("Started"), t("Tokens"), t("Cost")];
    return h(".stack", { oncreate: scrollBack },
      h(".row.run-heading",
        h(".row.grow", h("h1", t("Runs")),
          isBehind && h("button.link", { onclick: () => { shown = latest.runs; } }, t("Show changes"))),
        controls()),
      shown.length ? h(".card.flush.runs", table(heads, shown.map((run) => row(run, !ids.has(run.id))), 5)) : nothing(),
      pager(latest.next !== null));
  };
}
