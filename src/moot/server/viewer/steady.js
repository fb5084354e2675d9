// Buttons whose work cannot be undone. One takes a click only if it has stood still for long enough to be seen.
import { h } from "./dom.js";
import { toast } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

const STILL_MS = 600, LOOK_MS = 80, NEAR_PIXELS = 60;
/** By element: where it is on the screen and since when, when it appeared, and whether it was still when pressed. */
const watched = new Map();
let timer = null, pointer = null;

export function steadyButton(label, work, attributes = {}) {
  function onclick(event) {
    if (event.detail > 1) return;  // the second click of a double-click
    const element = event.currentTarget, seen = watched.get(element);
    // A key presses the button that has the focus, wherever that has gone.
    const isMeant = event.detail === 0 ? isOld(seen.appeared) : seen.wasStill && isStill(element);
    if (isMeant) return work();
    toast(new Error(t("That button had only just appeared or moved, so nothing was done. Check, and press it again.")));
  }
  const onpointerdown = ({ currentTarget }) => {
    watched.get(currentTarget).wasStill = isStill(currentTarget);
  };
  return h("button.steady", { type: "button", ...attributes, onclick, onpointerdown, oncreate: watch }, label);
}

/** On a touch screen, the pointer is where the last touch was. */
export function isPointerNear(element) {
  const { left, right, top, bottom } = element.getBoundingClientRect();
  const isWithin = (place, from, to) => place > from - NEAR_PIXELS && place < to + NEAR_PIXELS;
  return pointer !== null && isWithin(pointer.x, left, right) && isWithin(pointer.y, top, bottom);
}

/**
 * Gives hooks for an element in the page. While `isWanted()`, it keeps its place on the screen when a drawing adds or
 * removes something above it. Call the result in the view, since it measures the page as it was before the drawing.
 */
export function anchor(isWanted) {
  let element = null, above = 0, below = 0;
  const top = () => element.getBoundingClientRect().top;

  function setMargins() {
    element.style.marginBlock = `${above}px ${below}px`;
  }

  function restore(before) {
    if (before === null || element.hidden) {
      above = below = 0;
      return setMargins();
    }
    if (Math.abs(top() - before) < 1) return;
    above = Math.max(above + before - top(), 0);
    setMargins();
    scrollBy(0, top() - before);
    if (top() - before < 1) return;
    below += top() - before + Math.max(innerHeight - document.body.getBoundingClientRect().bottom, 0);
    setMargins();  // the page was too short to scroll that far
    scrollBy(0, top() - before);
  }

  return () => {
    const before = element?.isConnected && !element.hidden && isWanted() ? top() : null;
    return { oncreate: (made) => { element = made; }, onupdate: () => restore(before) };
  };
}

const isOld = (time) => performance.now() - time >= STILL_MS;

function watch(element) {
  watched.set(element, { appeared: performance.now() });
  isStill(element);
  timer ??= setInterval(lookAtAll, LOOK_MS);
}

function lookAtAll() {
  for (const element of watched.keys()) {
    if (element.isConnected) isStill(element);
    else watched.delete(element);
  }
  if (watched.size) return;
  clearInterval(timer);
  timer = null;
}

/** Coming out from behind a dialog or another tab counts as a move. */
function isStill(element) {
  const seen = watched.get(element), { x, y } = element.getBoundingClientRect();
  const isCovered = document.hidden || Boolean(document.querySelector("body > dialog[open]"));
  const hasMoved = !(Math.abs(x - seen.x) <= 1 && Math.abs(y - seen.y) <= 1);
  if (hasMoved || isCovered || seen.wasCovered) Object.assign(seen, { x, y, since: performance.now() });
  seen.wasCovered = isCovered;
  const still = isOld(seen.since), mark = still ? null : "true";
  if (element.ariaDisabled !== mark) element.ariaDisabled = mark;
  return still;
}

function notePointer({ clientX, clientY }) {
  pointer = { x: clientX, y: clientY };
}

addEventListener("pointermove", notePointer, { capture: true, passive: true });
addEventListener("pointerdown", notePointer, { capture: true, passive: true });
document.addEventListener("visibilitychange", lookAtAll);
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
  if (pointerType === "mouse") pointer = null;
});
