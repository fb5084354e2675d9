// A run's page. It is the same whether the run comes from the server or from a shared file.
import { go, here, withQuery } from "./address.js";
import { conversation } from "./conversation.js";
import { stepDetail } from "./detail.js";
import { diagram } from "./diagram.js";
import { h, memo, redraw } from "./dom.js";
import { caseScores } from "./evaluation.js";
import { failures } from "./failures.js";
import { moment } from "./format.js";
import { isLive, outcome, reportOf, runFigures } from "./outcome.js";
import { spending } from "./spending.js";
import { sharedState } from "./state.js";
import { flatten } from "./steps.js";
import { timeline } from "./timeline.js";
import { stepTree } from "./tree.js";
import { field } from "./values.js";
import { card, pill } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const TABS = [
  { name: "cases", title: t("Cases"), view: caseScores, appliesTo: reportOf },
  { name: "conversation", title: t("Conversation"), view: conversation },
  { name: "timeline", title: t("Timeline"), view: timeline },
  { name: "cost", title: t("Cost"), view: spending },
  { name: "state", title: t("State"), view: sharedState },
];

/**
 * Gives the page's `view`, its `steps`, and `show`, which puts a version of the run in it.
 * `live` adds the views that need a server: `origin`, `actions` and `work` of a run, and `stepActions` of a step.
 */
export function runPage(source, live = {}) {
  const tree = stepTree(), detail = stepDetail(source), shownByTab = {};
  let run, steps, byNumber, status;

  /** With `isStale`, the run may have gone on unseen, so nothing in it is said to be running. */
  function show(latest, { isStale = false } = {}) {
    run = isStale ? { ...latest, root: frozen(latest.root) } : latest;
    steps = flatten(run);
    byNumber = new Map(steps.map((step) => [String(step.number), step]));
    status = isStale && run.status === "running" ? "unknown" : run.status;
    document.title = `${run.name} · moot`;
    redraw();
  }

  function view() {
    if (!run) return null;
    const { query } = here(), selected = byNumber.get(query.step);
    const page = (part) => ({ run, steps, source, shown: (shownByTab[part] ??= {}) });
    return h(".run.stack", { class: query.step && "inspecting", onkeydown: closeOnEscape },
      h(".run-head",
        h(".row", h("h1", run.name), pill(status)),
        h(".row.small.dim", h("span", `${run.id} · ${moment(run.started)}`), live.origin?.(run)),
        h(".row.run-actions", live.actions?.(run))),
      runFigures(run),
      h(".run-body",
        h(".run-main.stack",
          !isLive(run) && failures(page("failures")),
          outcome(run, source, (step) => withQuery({ step })),
          live.work ? live.work(run) : run.questions.map(unanswered),
          isLive(run) && failures(page("failures")),  // a new failure must not move what is being answered
          memo("diagram", [steps, location.hash], () => diagram(run)),
          tabs(run, query.tab, page)),
        h(".inspector",
          tree(steps, selected),
          query.step && detail(selected, selected && live.stepActions?.(run, selected)))));
  }

  return { view, show, steps: () => steps };
}

/** A copy of a step as it is now, whose clock has stopped. */
function frozen(step) {
  const state = step.state === "running" ? "unknown" : step.state;
  return { ...step, state, ended: step.ended, active: step.active, children: step.children.map(frozen) };
}

function unanswered(question) {
  return card(t("Waiting for an answer"), h(".plain", question.text), field(t("Arguments"), question.arguments));
}

function closeOnEscape(event) {
  if (event.key !== "Escape" || !here().query.step || event.target.matches("input, textarea")) return;
  if (event.target.closest(".detail")) event.currentTarget.querySelector("[role=tree]").focus({ preventScroll: true });
  go(withQuery({ step: null }));
}

function tabs(run, wanted, page) {
  const offered = TABS.filter((tab) => !tab.appliesTo || tab.appliesTo(run));
  const chosen = offered.find((tab) => tab.name === wanted) ?? offered[0];

  function onkeydown({ key, altKey, metaKey, target, currentTarget }) {
    const move = { ArrowRight: 1, ArrowLeft: -1 }[key], links = [...currentTarget.children];
    if (!move || altKey || metaKey) return;
    const next = links.at((links.indexOf(target) + move) % links.length);
    next.focus();
    go(next.hash, { replace: true });
  }

  const tabLink = (tab) => h("a", {
    key: tab.name, role: "tab", href: withQuery({ tab: tab.name }),
    "aria-selected": String(tab === chosen), tabindex: tab === chosen ? 0 : -1,
  }, tab.title);
  return h(".stack",
    h("div", { role: "tablist", onkeydown }, offered.map(tabLink)),
    h("div", { role: "tabpanel", key: chosen.name, "aria-label": chosen.title }, chosen.view(page(chosen.name))));
}
