// When each step ran. A pause gets a narrow band however long it was, so the work keeps the room.
import { here } from "./address.js";
import { h, memo } from "./dom.js";
import { duration, moment } from "./format.js";
import { criticalPath, isMember, isToolCall, remembered } from "./steps.js";
import { stepLink } from "./tables.js";
import { inParts, statusName } from "./widgets.js";
import { t } from "./words.js";

/** Shares of the width: of one pause, and of all of them together. */
const PAUSE_WIDTH = 0.05, ALL_PAUSES_WIDTH = 0.25;
const TICKS = [0, 0.25, 0.5, 0.75], DEEPEST_INDENT = 8, MOST_PAUSES_NAMED = 3;

const hasLane = (step) => isMember(step) || isToolCall(step) || ["model", "question"].includes(step.kind);
const lanesOf = remembered((steps) => steps.filter(hasLane));
const criticalSteps = remembered((steps) => criticalPath(steps[0]));
const css = (share) => `${(100 * share).toFixed(2)}%`;

export function timeline({ run, steps, shown }) {
  const scale = scaleOf(run.root), critical = criticalSteps(steps), address = JSON.stringify(here());
  function draw(step) {
    const left = scale.place(step.started), width = scale.place(step.ended) - left;
    const looks = [css(left), css(width), duration(step.active), critical.has(step)];
    return memo(step.number, [...looks, step.state, step.label, address], () => lane(step, ...looks));
  }
  const tick = (share) => h("span", { style: { left: css(scale.placeOfWork(share)) } }, duration(share * scale.active));
  const band = ([start, end]) => h("span.pause", {
    key: start, style: { left: css(scale.place(start)), width: css(scale.place(end) - scale.place(start)) },
  });
  return h(".card.stack.tight.timeline",
    legend(scale.pauses),
    h(".lane.small.dim", { "aria-hidden": "true" }, h("span"), h("span.ticks", TICKS.map(tick))),
    h(".lanes",
      inParts(lanesOf(steps), draw, (shown.lanes ??= {})),
      h(".lane.pauses", { "aria-hidden": "true" }, h("span"), h("span", scale.pauses.map(band)))));
}

/** Where a time lies, from 0 to 1; and where the run had done a share of its work. */
function scaleOf(root) {
  const pauses = (root.pauses ?? []).filter(([start, end]) => end > start), active = Math.max(root.active, 0.001);
  const pauseWidth = Math.min(PAUSE_WIDTH, ALL_PAUSES_WIDTH / pauses.length);
  const workWidth = 1 - pauseWidth * pauses.length;
  function place(time) {
    let worked = time - root.started, passed = 0;
    for (const [start, end] of pauses) {
      const inside = Math.max(Math.min(time, end) - start, 0);
      worked -= inside;
      passed += inside / (end - start);
    }
    return Math.min((workWidth * worked) / active + pauseWidth * passed, 1);
  }
  function placeOfWork(share) {
    let time = root.started + share * active;
    for (const [start, end] of pauses) if (start < time) time += end - start;
    return place(time);
  }
  return { pauses, active, place, placeOfWork };
}

function legend(pauses) {
  const key = (classes, text) => h("span", h(`span.key${classes}`), text);
  const named = ([start, end]) =>
    t("Paused for {time}, from {start}", { time: duration(end - start), start: moment(start) });
  const total = duration(pauses.reduce((sum, [start, end]) => sum + end - start, 0));
  const texts = pauses.length > MOST_PAUSES_NAMED
    ? [t("{count} pauses, {time} in all", { count: pauses.length, time: total })]
    : pauses.map(named);
  return h(".row.small.dim.legend",
    key(".bar.critical", t("On the critical path")),
    key(".bar", t("Off the critical path")),
    texts.map((text) => key(".pause", text)));
}

function laneName(step) {
  if (isMember(step)) return step.label;
  if (step.kind === "question") return step.name === "approval" ? t("approval") : t("question");
  return step.kind === "model" ? t("model {name}", step) : t("tool {name}", step);
}

function lane(step, left, width, time, isCritical) {
  const name = laneName(step), title = [statusName(step.state), isCritical && t("On the critical path")];
  const indent = { "--depth": Math.min(step.depth, DEEPEST_INDENT) };
  return stepLink(step, [
    h("span.clip", { class: !isMember(step) && "dim", title: name, style: indent },
      step.state !== "done" && h(`span.mark.${step.state}`), name),
    h("span.track", h(`span.bar.${step.state}`, {
      class: isCritical && "critical", title: title.filter(Boolean).join(" · "), style: { left, width },
    })),
    h("span.number.dim", time),
  ], ".lane");
}
