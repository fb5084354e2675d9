// The questions of every run that waits for a person.
import { api, keepFresh, runPath } from "./api.js";
import { h, redraw } from "./dom.js";
import { questionBoard } from "./question.js";
import { oneAtATime } from "./reloading.js";
import { button, empty } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

const RUNS_AT_ONCE = 20;

export async function inboxPage(_, signal) {
  const refresh = oneAtATime(load), board = questionBoard(refresh);
  /** By id: the whole runs, which hold the context of their questions. */
  let runs = new Map(), most = RUNS_AT_ONCE, left = 0;

  async function current(id, asked = []) {
    const known = runs.get(id), ids = (questions) => questions.map(({ id, step }) => [id, step]).join();
    if (known && asked.length && ids(known.questions) === ids(asked)) return known;
    try {
      return await api(runPath(id), { signal });
    } catch (error) {
      if (error.status !== 404) throw error;
      return null;
    }
  }

  async function load() {
    const questions = await api("questions", { signal }), byRun = new Map();
    for (const question of questions.toSorted((a, b) => a.run.started - b.run.started)) {
      if (!byRun.has(question.run.id)) byRun.set(question.run.id, []);
      byRun.get(question.run.id).push(question);
    }
    const kept = [...runs.values()].filter((run) => run.questions.length).map((run) => run.id);
    const ids = [...new Set([...kept, ...byRun.keys()])];
    const loaded = await Promise.all(ids.slice(0, most).map((id) => current(id, byRun.get(id))));
    runs = new Map(loaded.filter(Boolean).map((run) => [run.id, run]));
    left = ids.slice(most).reduce((count, id) => count + (byRun.get(id)?.length ?? 0), 0);
    board.update([...runs.values()]);
    redraw();
  }

  function showMore() {
    most += RUNS_AT_ONCE;
    return refresh();
  }

  await keepFresh(signal, refresh, redraw);
  return () => h(".stack.narrow",
    h("h1", t("Inbox")),
    board.view(),
    left > 0 && button(t("Show more ({count} left)", { count: left }), showMore),
    !left && board.cards().every((card) => card.closed) && empty(t("Nothing is waiting"),
      t("When a tool needs approval or a team asks a person, the question appears here.")));
}
