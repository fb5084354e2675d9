// One question for a person: what it shows, and how it is answered.
import { api, runPath } from "./api.js";
import { argumentFields, argumentList, readEdits } from "./arguments.js";
import { answerAt, leadUp, placeOf } from "./asked.js";
import { h, redraw } from "./dom.js";
import { draft, setDraft } from "./drafts.js";
import { asText } from "./format.js";
import { personName } from "./person.js";
import { steadyButton } from "./steady.js";
import { runLink, sendOnEnter } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

const STEPS_OF_CONTEXT = 3, LONGEST_CONTEXT = 4000;
const KINDS = {
  approval: { title: t("Approval needed"), yes: t("Approve"), no: t("Refuse"), hint: t("If you refuse, you may say why") },
  happened: { title: t("Did this happen?"), yes: t("It happened"), no: t("It did not: run it again") },
  gate: { title: t("Work to pass on"), yes: t("Pass it on"), no: t("Send it back"), hint: t("What should change?") },
  input: { title: t("A question"), hint: t("Your answer") },
  call: { title: t("A call to run"), hint: t("Its result") },
};

/** What was decided and by whom, in words. */
export function verdict(kind, { answer, by }) {
  if (kind === "approval" && answer?.approve) return t("Approved with changes by {by}", { by });
  if (kind === "approval") return answer === true ? t("Approved by {by}", { by }) : t("Refused by {by}", { by });
  if (kind === "gate" && answer === true) return t("Passed on by {by}", { by });
  return t("Answered by {by}", { by });
}

/** What a card shows is fixed when it is made, so nothing in it changes while a person reads it. */
export function questionCard(question, run, onAnswered) {
  const kind = KINDS[question.kind] ?? KINDS.input, place = placeOf(question.step, run);
  const textKey = `answer ${run.id} ${question.id}`, editsKey = `arguments ${run.id} ${question.id}`;
  const context = contextOf(question, run, place), given = question.arguments ?? {};
  const card = {
    runId: run.id, question, step: question.step, closed: null, isSending: false, view, close, reopen, hasDraft, answerWith,
  };
  let edits = draft(editsKey) ? new Map(JSON.parse(draft(editsKey))) : null;
  let text = draft(textKey), fault = null, element = null, isServed = Boolean(run.team);

  function hasDraft() {
    return Boolean(draft(textKey).trim() || edits?.size && draft(editsKey));
  }

  function settle(note, isOwn) {
    card.closed = { note, isOwn, at: performance.now(), height: element?.getBoundingClientRect().height };
  }

  /** The run, which is null if it has been deleted, no longer asks this. */
  function close(latest) {
    if (card.closed || card.isSending) return;
    const answered = latest && answerAt(card.step, latest);
    settle(answered ? t("Already answered: {verdict}", { verdict: verdict(question.kind, answered) })
      : t("This is no longer open. Somebody else answered it, or its run has ended."), false);
  }

  function reopen(latest, { step }) {
    card.step = step;
    isServed = Boolean(latest.team);
    if (!card.closed?.isOwn) card.closed = null;
  }

  async function send(answer, refuse = false) {
    if (card.isSending || card.closed) return;
    card.isSending = true;
    fault = null;
    try {
      const by = await personName();
      if (!by) return;
      await api(`${runPath(run.id)}/answer`, { body: { answers: { [question.id]: answer }, refuse, by } });
      settle(question.kind === "gate" && refuse ? t("Sent back by {by}", { by }) : verdict(question.kind, { answer, by }), true);
      setDraft(textKey, "");
      setDraft(editsKey, "");
    } catch (error) {
      fault = error.message;
    } finally {
      card.isSending = false;
      redraw();
    }
    await onAnswered();  // also after a failure, since somebody else may have been first
  }

  function agree() {
    const { changes, faults } = readEdits(given, edits ?? new Map());
    if (text.trim()) fault = t("What you typed is sent only with “{no}”. Press that, or clear the text first.", kind);
    else if (faults.size) element.querySelector("[aria-invalid]")?.focus();
    else return send(changes.size ? { approve: Object.fromEntries(changes) } : true);
  }

  function reply() {
    if (text.trim()) return send(text.trim());
    fault = t("Type an answer first.");
  }

  /** Answer with words that were typed elsewhere. If that fails, they stay in the card's own box. */
  function answerWith(words) {
    setDraft(textKey, (text = `${text.trim()}\n${words}`.trim()));
    return reply();
  }

  function onsubmit(event) {
    event.preventDefault();
    if (!kind.yes) return reply();  // no key in a field decides between yes and no
  }

  function type({ target }) {
    setDraft(textKey, (text = target.value));
    fault = null;
  }

  function setEdits(typed) {
    edits = typed;
    fault = null;
    setDraft(editsKey, edits && JSON.stringify([...edits]));
  }

  function choices() {
    const busy = { "aria-busy": card.isSending && "true" }, primary = { ...busy, class: "primary" };
    if (!kind.yes) return steadyButton(t("Answer"), reply, primary);
    const canEdit = question.kind === "approval" && Object.keys(given).length > 0;
    const toggle = ({ detail }) => detail > 1 || setEdits(edits ? null : new Map());
    return [
      steadyButton(edits ? t("Approve as edited") : kind.yes, agree, { ...primary, key: Boolean(edits) }),
      steadyButton(kind.no, () => send(text.trim() || false, true), busy),
      canEdit && h("button.link", { type: "button", disabled: card.isSending, onclick: toggle },
        edits ? t("Discard the edits") : t("Edit the arguments")),
    ];
  }

  function view() {
    const { closed } = card, isLocked = Boolean(closed) || card.isSending;
    const attributes = {
      key: textKey, class: closed ? "closed" : "waiting", style: closed?.height && { height: `${closed.height}px` },
      onsubmit, oncreate: (created) => { element = created; },
    };
    const onEdit = (name, typed) => setEdits(edits.set(name, typed));
    return h("form.card.notice.stack.question", attributes,
      h(".row", h("h2.grow", kind.title),
        h("a.small", { href: runLink(run.id, { step: card.step }) }, question.path.join(" › "))),
      context.length > 0 && h("dl.question-context", { tabindex: 0 },
        context.map(([name, said]) => h("div", h("dt", name), h("dd", said)))),
      wording(question, place),
      edits ? argumentFields(given, edits, onEdit, isLocked) : argumentList(given),
      isServed && kind.hint && h("textarea", {
        rows: 2, value: text, placeholder: kind.hint, "aria-label": kind.hint, readonly: isLocked,
        oninput: type, onkeydown: sendOnEnter,
      }),
      h(".row.question-choices",
        closed ? h("b", { role: "status" }, closed.note)
        : isServed ? choices() : h("p.small.dim", t("Its team is not served here, so answer it with moot answer."))),
      h("p.small.error.question-fault", { role: "alert" }, !closed && fault));
  }

  return card;
}

/** A gate's text begins by saying what to type, which is not how it is answered here. */
function wording({ kind, text, path }, place) {
  if (kind !== "gate") return h(".question-text", text);
  const isAgain = place?.above.at(-1).children.some((step) => step.name === "gate" && step.status === "done");
  const name = path.at(-1), work = text.slice(text.indexOf("\n\n") + 1).trim();
  return h(".stack.tight",
    h("h3", isAgain ? t("A new version of the work of {name}", { name }) : t("The work of {name}", { name })),
    h(".question-text", work));
}

/** Pairs of a heading and a text: the task, and what led to a call. */
function contextOf(question, run, place) {
  const pairs = [[t("Task"), asText(run.root.input)]];
  if (place && question.tool) {
    const { member, steps } = leadUp(place, STEPS_OF_CONTEXT);
    if (member.input !== run.root.input) pairs.push([t("{name} was asked", member), asText(member.input)]);
    for (const step of steps) {
      pairs.push([step.kind === "model" ? t("{name} said", member) : t("{name} gave", step), asText(step.output)]);
    }
  }
  return pairs
    .filter(([, said]) => said && (question.tool || !question.text.includes(said)))
    .map(([name, said]) => [name, said.length > LONGEST_CONTEXT ? `${said.slice(0, LONGEST_CONTEXT)}…` : said]);
}
