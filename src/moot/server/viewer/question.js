// Lists of questions in which nothing moves under a person's hand.
// A new card is added at the end, and one that has been answered stays until the person has moved away.
import { h, redraw } from "./dom.js";
import { questionCard } from "./question-card.js";
import { anchor, isPointerNear } from "./steady.js";
import { inParts } from "./widgets.js";

const LINGER_MS = 3000, TIDY_MS = 300, CARDS_AT_FIRST = 50;
/** The board on the page of a run, with what keeps it in place there. */
let onPage = null;

/** A view of a run's open questions. Keep it in the page when there are none, since answered ones linger. */
export function questionList(run, onAnswered) {
  if (onPage?.id !== run.id || onPage.board.hasLeftThePage()) {
    onPage = { id: run.id, board: questionBoard(onAnswered), hooks: anchor(isInUse) };
  }
  const { board, hooks } = onPage;
  board.update([run]);
  return h("div", { key: `questions ${run.id}`, hidden: !board.cards().length, ...hooks() }, board.view());
}

/** Whether a person is at any list of questions, or is typing below one. */
function isInUse() {
  const isTyping = document.activeElement?.matches(":is(.question, .card .composer) :read-write");
  const lists = [...document.querySelectorAll(".questions:not([hidden])")];
  return isTyping || lists.some(isPointerNear) || Boolean(document.querySelector("dialog[open]"));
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
        const key = JSON.stringify([run.id, { ...question, step: null }]);  // resuming may ask it at a new step
        if (!cards.has(key)) cards.set(key, questionCard(question, run, onAnswered));
        cards.get(key).reopen(run, question);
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

  const oncreate = (made) => { element = made; };
  const view = () => h(".stack.questions", { key: "questions", hidden: !cards.size, oncreate },
    inParts([...cards.values()], (card) => card.view(), shown, CARDS_AT_FIRST));

  return { update, view, cards: () => [...cards.values()], hasLeftThePage: () => element?.isConnected === false };
}
