// A box that grows at its end. It follows the end only while the reader is there.
import { h, redraw } from "./dom.js";
import { isPointerNear } from "./steady.js";
import { t } from "./words.js";
import "./zh-chat.js";

const END_PIXELS = 8, MARGIN_PIXELS = 12;

export function followingBox() {
  let box = null, isFollowing = true, lastTop = 0, isSentToEnd = false;
  const seen = new WeakSet();
  const isAtEnd = () => box.scrollHeight - box.scrollTop - box.clientHeight <= END_PIXELS;
  const distanceTo = (element) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;
  const isInView = (element) => distanceTo(element) < box.clientHeight && distanceTo(element) > -element.offsetHeight;
  const cards = (which = "") => [...box.querySelectorAll(`.question${which}`)];

  function noteScrolling() {
    if (isAtEnd()) isFollowing = true;
    else if (box.scrollTop < lastTop) isFollowing = false;
    lastTop = box.scrollTop;
  }

  function scrollTo(top) {
    box.scrollTop = top;
    lastTop = box.scrollTop;
  }

  function reveal(card) {
    scrollTo(box.scrollTop + distanceTo(card) - MARGIN_PIXELS);
  }

  /** A question in view stays where it is, whatever is being written below it. */
  function follow() {
    if (box.scrollTop !== lastTop) noteScrolling();
    const isInUse = (card) => card.matches(".waiting") || isPointerNear(card);
    const isHeld = cards().some((card) => seen.has(card) && isInView(card) && isInUse(card));
    const fresh = cards().filter((card) => !seen.has(card));
    for (const card of fresh) seen.add(card);
    if (isSentToEnd || (isFollowing && !isHeld)) {
      if (fresh.length) reveal(fresh[0]);
      else scrollTo(box.scrollHeight);
    }
    isSentToEnd = false;
    box.parentNode.classList.toggle("is-behind", !isAtEnd());
    box.parentNode.classList.toggle("has-unseen", cards(".waiting").length > 0 && !cards(".waiting").some(isInView));
  }

  /** At the next drawing, which may add what the person has just sent. */
  function toEnd() {
    isFollowing = isSentToEnd = true;
    redraw();
  }

  function oncreate(element) {
    box = element;
    requestAnimationFrame(follow);  // by then the page has its height
  }

  const view = (...content) => h(".following",
    h(".following-box", { role: "log", tabindex: 0, oncreate, onupdate: follow, onscroll: noteScrolling }, ...content),
    h(".row.following-jumps",
      h("button.to-question", { type: "button", onclick: () => reveal(cards(".waiting")[0]) }, t("A question is waiting")),
      h("button.to-end", { type: "button", onclick: toEnd }, t("Jump to the latest"))));

  return { view, toEnd };
}
