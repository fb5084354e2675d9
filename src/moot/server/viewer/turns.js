// Who said and did what inside a step, in order. An entry is {kind, step, order}, and a group has `entries` too.
import { endOrder, isMember, isOpen, isToolCall, remembered } from "./steps.js";

/** The member that asked for this one's work, if that was a model's choice. */
export function askerOf(step) {
  let asker = step.parent;
  while (asker && !isMember(asker)) asker = asker.parent;
  return step.delegation || asker?.kind === "agent" ? asker : null;
}

export const entriesWithin = remembered((step) => {
  const entries = [];
  for (const child of step.children) collect(child, entries);
  // A team's output is most often its last member's, so it speaks only if nobody in it has.
  if (step.kind !== "team" || !entries.length) addOwn(step, entries);
  return entries.sort((a, b) => a.order - b.order);
});

export const turnsWithin = remembered((team) => entriesWithin(team).reduce(
  (count, { kind, step }) => count + (kind === "group" ? turnsWithin(step) : Number(kind === "turn")), 0));

function collect(step, entries) {
  if (isMember(step) && askerOf(step)) entries.push({ kind: "request", step, order: step.number });
  if (step.kind === "team" && step.children.some(isMember)) {
    entries.push({ kind: "group", step, order: step.number + 0.5, entries: entriesWithin(step) });
    return;
  }
  for (const child of step.children) collect(child, entries);
  addOwn(step, entries);
}

function addOwn(step, entries) {
  const add = (kind) => entries.push({ kind, step, order: endOrder(step) });
  if (isToolCall(step)) add("tool");
  else if (step.kind === "question") add("question");
  else if (isMember(step) && !isOpen(step) && (step.output || step.state !== "done")) add("turn");
}

/** The entries as one list of [entry, depth], without the insides of folded groups. */
export function unfolded(entries, isFolded, depth = 0, rows = []) {
  for (const entry of entries) {
    rows.push([entry, depth]);
    if (entry.kind === "group" && !isFolded(entry.step)) unfolded(entry.entries, isFolded, depth + 1, rows);
  }
  return rows;
}
