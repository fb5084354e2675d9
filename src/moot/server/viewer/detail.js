// One step in full: what it was given, what it gave and, for a model call, the exact request.
import { withQuery } from "./address.js";
import { h, redraw } from "./dom.js";
import { duration, moment, parseExactly } from "./format.js";
import { figuresOf } from "./outcome.js";
import { patternOf, remembered } from "./steps.js";
import { kindName } from "./tree.js";
import { field, value } from "./values.js";
import { button, figures, inParts, pill } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const ROLE_NAMES = { user: t("User"), assistant: t("Assistant"), tool: t("Tool result"), system: t("Instructions") };
const PART_SIZE = 50;

/** Gives a view of `(step, actions)`. There is no step if the address names one that the run lacks. */
export function stepDetail(source) {
  let loaded = {}, isLoading = false, shown = {};

  /** One call is loaded at a time, so that holding an arrow key does not ask for each call that it passes. */
  async function load(number, version) {
    isLoading = true;
    try {
      loaded = { number, version, call: await source.call(number) };
    } catch (error) {
      loaded = { number, version, error };
    }
    isLoading = false;
    redraw();
  }

  function modelCall(step) {
    const version = `${step.number} ${step.state} ${step.retries.length}`;
    if (loaded.version !== version && !isLoading) load(step.number, version);
    if (loaded.number !== step.number) return h("p.dim", t("Loading the call…"));
    if (loaded.call) return exchange({ model: step.name, ...loaded.call }, shown.messages);
    return h(".row", h("p.error.grow", loaded.error.message), button(t("Try again"), () => { loaded = {}; }));
  }

  function body(step, actions) {
    if (shown.number !== step.number) shown = { number: step.number, messages: {}, events: {}, children: {} };
    const events = step.details.filter((each) => each.kind !== "retry");
    return [
      h(".small.dim", whereabouts(step)),
      actions,
      figures(figuresOf(step)),
      step.reused && h("p.small.dim", t("This was reused from an earlier run, and not paid for again.")),
      step.pauses.map(pauseNote),
      field(t("Reason"), step.reason),
      step.traceback && h(".traceback", field(t("Traceback"), step.traceback)),
      step.retries.map((cause, place) => field(t("Attempt {number} failed", { number: place + 1 }), cause)),
      step.kind === "model" ? modelCall(step) : [
        field(t("Input"), step.input),
        field(step.state === "done" ? t("Output") : t("Best so far"), outputOf(step)),
      ],
      events.length > 0 && h(".stack.tight", h("h3", t("Events")), inParts(events, event, shown.events, PART_SIZE)),
      step.children.length > 0
        && h(".stack.tight", h("h3", t("Inside")), inParts(step.children, stepLink, shown.children, PART_SIZE)),
    ];
  }

  return (step, actions) => h("aside.card.detail", { tabindex: -1, "aria-label": t("Step") },
    h(".row.detail-head",
      h("h2.grow.clip", step?.label ?? t("This run has no such step")),
      step && pill(step.state),
      h("a.detail-close", { href: withQuery({ step: null }), "aria-label": t("Close") }, "✕")),
    step && h(".stack.detail-body", { key: step.number }, body(step, actions)));
}

function whereabouts(step) {
  const number = t("step {number}", { number: step.number });
  return [patternOf(step) ?? kindName(step.kind), step.path.join(" › "), number, moment(step.started)].join(" · ");
}

/** A step's output: text, or data if it is data. */
export const outputOf = remembered((step) => (step.is_json ? dataOrText(step.output) : step.output));

function dataOrText(text) {
  try {
    return parseExactly(text) ?? text;
  } catch {
    return text;
  }
}

function pauseNote([start, end]) {
  return h("p.small.pause-note", t("Paused for {time}, from {start} to {end}. No process ran the run then.", {
    time: duration(end - start), start: moment(start), end: moment(end),
  }));
}

function stepLink(step) {
  return h(`a.clip.mark.${step.state}`, { key: step.number, href: withQuery({ step: step.number }) },
    `${kindName(step.kind)} ${step.label}`);
}

function event({ kind, time, text, ...data }) {
  return h(".stack.tight",
    h(".small.dim", `${kind} · ${moment(time)}`), text && value(text), Object.keys(data).length > 0 && value(data));
}

function exchange({ model, fallback_from: failed = [], request, reply }, shown) {
  const parameters = Object.keys(request.params ?? {}).length > 0 && request.params;
  return [
    h(".stack.tight.answered-by",
      h("h3", reply ? t("Answered by") : t("Model")),
      h("b", model),
      failed.length > 0 && h("p.small.error", t("Failed before it: {models}", { models: failed.join(", ") }))),
    parameters && field(t("Parameters"), parameters),
    reply && said(reply.cut_off ? t("Reply (cut off)") : t("Reply"), reply),
    folded(t("Reasoning"), reply?.extra),
    h("h2", t("Request")),
    field(t("Instructions"), request.instructions),
    inParts(request.messages, (message) => said(ROLE_NAMES[message.role] ?? message.role, message), shown, PART_SIZE),
    folded(t("Tools"), request.tools),
    folded(t("Output schema"), request.schema),
  ];
}

function said(title, { text, calls, images }) {
  return h(".stack.tight",
    text ? field(title, text) : h("h3", title),
    calls.map((call) => field(`→ ${call.name}`, (call.data ??= dataOrText(call.arguments)))),
    images?.length > 0 && h(".small.dim", t("Images: {count}", { count: images.length })));
}

function folded(title, data) {
  return data && Object.keys(data).length > 0 && h("details", h("summary", title), field("JSON", data));
}
