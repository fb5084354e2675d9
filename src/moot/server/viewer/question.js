// Lists of questions in which nothing moves under a person's hand.
// A new card is added at the end, and one that has been answered stays until the person has moved away.
import { h, redraw } from "./dom.js";
import { questionCard } from "./question-card.js";
import { isPointerNear } from "./steady.js";
import { inParts } from "./widgets.js";

const LINGER_MS = 3000, TIDY_MS = 300, CARDS_AT_FIRST = 50;
/** By run id: the board on the run's own page. */
const boards = new Map();

/** A view of a run's open questions. Keep it in the page when there are none, since answered ones linger. */
export function questionList(run, onAnswered) {
  if (!boards.has(run.id) || boards.get(run.id).hasLeftThePage()) {
    boards.clear();
    boards.set(run.id, questionBoard(onAnswered));
  }
  boards.get(run.id).update([run]);
  return boards.get(run.id).view();
}

/** `update(runs)` takes the runs as they now are. `onAnswered` is to load them again. */
export function questionBoard(onAnswered) {
  const cards = new Map(), shown = {};
  let known = [], open = new Set(), element = null, timer = null;

  function update(runs) {
    known = runs;
    open = new Set();
    for (const run of runs) {
      for (const question of run.questions) {
        const key = JSON.stringify([run.id, question]);
        if (!cards.has(key)) cards.set(key, questionCard(question, run, onAnswered));
        cards.get(key).reopen(run);
        open.add(key);
      }
    }
    closeAnswered();
  }

  function closeAnswered() {
    for (const [key, card] of cards) {
      if (open.has(key)) continue;
      card.close(known.find((run) => run.id === card.runId));
      timer ??= setTimeout(tidy, TIDY_MS);
    }
  }

  function isInUse() {
    const isTyping = document.activeElement?.matches(":is(.question, .card .composer) :read-write");
    const others = [...document.querySelectorAll(".questions:not([hidden])")];  // which may lie below this one
    return isTyping || others.some(isPointerNear) || document.querySelector("dialog[open]");
  }

  function tidy() {
    timer = null;
    if (!element?.isConnected) return;
    for (const [key, card] of isInUse() ? [] : cards) {
      const isOver = card.closed && !open.has(key) && performance.now() - card.closed.at > LINGER_MS;
      if (!isOver || card.hasDraft()) continue;  // what was typed and not sent can still be copied
      cards.delete(key);
      redraw();
    }
    closeAnswered();
  }

  const view = () => h(".stack.questions", { key: "questions", hidden: !cards.size, oncreate: (made) => { element = made; } },
    inParts([...cards.values()], (card) => card.view(), shown, CARDS_AT_FIRST));

  return { update, view, cards: () => [...cards.values()], hasLeftThePage: () => element?.isConnected === false };
}
