// What the members of a live run are writing, put together from its events.
import { growingMarkdown } from "./markdown.js";

const MOST_SPEECHES = 12;
const lengthOf = (text) => [...text].length;  // the server counts code points

/** `hear(event)` takes the run's events, and is not misled by one that comes again. */
export function speeches(source) {
  /** By the step of the model call. */
  const shown = new Map(), over = new Set();

  function begin({ step, path, time }) {
    const spare = shown.size >= MOST_SPEECHES && [...shown.values()].find((speech) => speech.isOver);
    if (spare) shown.delete(spare.step);
    if (shown.size >= MOST_SPEECHES) return;
    shown.set(step, { step, time, name: path.at(-1), text: "", length: 0, isOver: false, draw: growingMarkdown(source) });
  }

  function write(speech, { text, offset }) {
    const before = offset < speech.length ? [...speech.text].slice(0, offset).join("") : speech.text;
    Object.assign(speech, { text: before + text, length: offset + lengthOf(text) });
  }

  function hear(event) {
    const { kind, step, text } = event;
    if (over.has(step)) return;
    if (kind === "text" && text && !shown.has(step) && event.offset === 0) begin(event);
    if (kind === "reply" && event.data.status === "done") over.add(step);
    const speech = shown.get(step);
    if (!speech) return;
    if (kind === "text") write(speech, event);
    else if (kind === "retry" || kind === "fallback") shown.delete(step);
    else if (kind === "reply" || kind === "end") Object.assign(speech, { text: text || speech.text, isOver: true });
  }

  return { hear, all: () => [...shown.values()] };
}
