// Matching the members of two runs, and judging each pair.
import { asText } from "./format.js";
import { isMember } from "./steps.js";

/** The steps under a member, down to the next members but not inside them. */
const ownSteps = (step) => step.children.flatMap((child) => (isMember(child) ? child : [child, ...ownSteps(child)]));

export const ownCalls = (member) => (member ? ownSteps(member).filter((step) => step.kind === "model") : []);

/** A member's own members by name, a Map's item and count, so that those who share a name are all kept. */
function membersOf(member) {
  const counts = new Map(), found = new Map();
  for (const step of member ? ownSteps(member).filter(isMember) : []) {
    const name = JSON.stringify([step.name, step.item ?? null]), count = (counts.get(name) ?? 0) + 1;
    counts.set(name, count);
    found.set(`${name} ${count}`, { step, count });
  }
  return found;
}

/** `{key, path, earlier, later}` for each place in the two trees of members. A run may have no step at a place. */
export function pairsOf(earlierRoot, laterRoot) {
  const pairs = [];
  function visit(earlier, later, path) {
    pairs.push({ key: `${earlier?.number ?? ""}-${later?.number ?? ""}`, path, earlier, later });
    const before = membersOf(earlier), after = membersOf(later);
    for (const place of merged([...before.keys()], [...after.keys()])) {
      const { step, count } = before.get(place) ?? after.get(place);
      const name = count > 1 && step.label === step.name ? `${step.name} (${count})` : step.label;
      visit(before.get(place)?.step, after.get(place)?.step, [...path, name]);
    }
  }
  visit(earlierRoot, laterRoot, [[...new Set([earlierRoot.name, laterRoot.name])].join(" → ")]);
  return pairs;
}

/** The places of `before`, each followed by those that only `after` has next. */
function merged(before, after) {
  const following = new Map([null, ...before].map((place) => [place, []]));
  let last = null;
  for (const place of after) {
    if (following.has(place)) last = place;
    else following.get(last).push(place);
  }
  return [...following].flat(2).slice(1);
}

export const modelsOf = (member) => [...new Set(ownCalls(member).map((call) => call.name))].join(", ");

const facts = (member) => JSON.stringify([member.state, member.reason, member.input, member.output, modelsOf(member)]);

/** "same output" stands until the pair's `prompts` have been read, since a run's data does not hold them. */
export function verdict({ earlier, later, prompts }) {
  if (!earlier || !later) return earlier ? "only earlier" : "only later";
  if (facts(earlier) !== facts(later) || (prompts && prompts[0] !== prompts[1])) return "changed";
  if (later.reused) return "reused";
  return prompts || !ownCalls(later).length ? "same" : "same output";
}

/** All that a model was sent, as one text. The ids of tool calls are left out, since they differ every time. */
export function promptText({ request }) {
  const said = ({ text, calls }) => [text, ...calls.map((call) => `→ ${call.name}(${call.arguments})`)].filter(Boolean);
  const sections = [
    ["system", request.instructions],
    ...request.messages.map((message) => [message.role, said(message).join("\n")]),
    ...["tools", "schema", "params"].map((name) => [name, Object.keys(request[name] ?? {}).length && asText(request[name])]),
  ];
  return sections.filter(([, text]) => text).map(([name, text]) => `[${name}]\n${text}`).join("\n\n");
}
