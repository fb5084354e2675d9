// One turn of a chat: the message, what happens while the team works, and how it ends.
import { answer } from "./answer.js";
import { api, follow, liveSource, runPath } from "./api.js";
import { askedIn } from "./asked.js";
import { h } from "./dom.js";
import { asText } from "./format.js";
import { prepareMarkdown } from "./markdown.js";
import { questionBoard } from "./question.js";
import { verdict } from "./question-card.js";
import { speeches } from "./speeches.js";
import { pill, runLink, toast } from "./widgets.js";
import { steeringOf } from "./steer.js";
import { t } from "./words.js";
import "./zh-chat.js";

/** These events change what is read from the run's record. */
const NEWS = new Set(["question", "answer", "steered", "status"]);

/** `refresh` loads the session again, which calls `load` with this turn as it now is. */
export function chatTurn(id, signal, refresh) {
  const source = liveSource(id), board = questionBoard(refresh), said = speeches(source);
  let turn = null, run = null, version = null, isFollowed = false, doing = "", questionsAt = 0;

  async function load(latest) {
    const now = JSON.stringify([latest.status, latest.status === "running" || latest.updated, latest.questions]);
    if (now === version) return;
    version = now;
    try {
      const loaded = await api(runPath(id), { signal });
      if (!loaded.result.is_json) await prepareMarkdown([loaded.result.text ?? ""], source);
      [turn, run] = [latest, loaded];
      board.update([run]);
    } catch (error) {
      version = null;
      if (error.status !== 404) throw error;  // else it has just been deleted
    }
  }

  function hear(event) {
    said.hear(event);
    if (event.kind === "call") doing = t("{name} is working", { name: event.path.at(-1) });
    if (event.kind === "tool") doing = t("{name} is using {tool}", { name: event.path.at(-1), tool: event.data.name });
    if (!NEWS.has(event.kind)) return;
    version = null;
    refresh().catch(toast);
  }

  function listen() {
    if (isFollowed) return;
    isFollowed = true;
    follow(`${runPath(id)}/events`, signal, hear).catch(toast).finally(() => { isFollowed = false; });
  }

  /** The speech that has become the run's answer, which is then shown as that. */
  const answering = () => said.all().findLast(({ text }) => text.trim() === run.result.text?.trim());

  /** What was said and done during the turn, oldest first. */
  function happenings() {
    const carded = new Set(board.cards().map((card) => card.step)), last = answering();
    const answered = askedIn(run).filter(({ step }) => step.status === "done" && !carded.has(step.number));
    return [
      ...said.all().filter((speech) => speech !== last).map((speech) => {
        const isGrowing = !speech.isOver && run.status === "running";
        const body = h("div", { class: isGrowing && "growing" }, speech.draw(speech.text));
        return { time: speech.time, isGrowing, node: theirs(speech.step, speech.name, body) };
      }),
      ...steeringOf(run).map(({ time, text }, place) =>
        ({ time, node: mine(`steered ${place}`, text, h(".small.dim", t("Sent while the team worked"))) })),
      ...answered.map(({ step }) => ({ time: step.started, node: exchange(step) })),
    ].sort((a, b) => a.time - b.time);
  }

  /** Questions come before anything that is still being written, which would push them down the page. */
  function middle() {
    const all = happenings(), nodes = (isWanted) => all.filter(isWanted).map(({ node }) => node);
    if (!board.cards().length) questionsAt = all.find((each) => each.isGrowing)?.time ?? (all.at(-1)?.time ?? 0) + 1e-6;
    return [...nodes(({ time }) => time < questionsAt), board.view(), ...nodes(({ time }) => time >= questionsAt)];
  }

  function view() {
    if (!run) return null;
    const { status, result, reason } = run, attached = turn.attached.map((name) => h("span.file-chip", name));
    const note = status === "running" ? doing : status === "waiting" ? "" : reason;
    return h("article.stack.turn", { key: id },
      mine(null, turn.message, attached.length > 0 && h(".row", attached)),
      middle(),
      status === "done" && theirs(null, answering()?.name ?? run.name, answer(result, id, source)),
      h(".row.small.turn-status",
        status !== "done" && pill(status), note && h("span.dim", note), h("a", { href: runLink(id) }, t("Open the run"))));
  }

  return { id, load, listen, view, cards: board.cards, status: () => run?.status };
}

const mine = (key, text, more) => h(".stack.tight.mine", { key }, text && h(".bubble", text), more);
const theirs = (key, name, body) => h(".stack.tight.theirs", { key }, h("b.small.dim", name), body);

/** A question that has been answered. */
function exchange({ number, name: kind, input, output }) {
  const note = h(".small.dim", [input.tool, verdict(kind, output)].filter(Boolean).join(" · "));
  const words = typeof output.answer === "boolean" ? "" : asText(output.answer?.approve ?? output.answer);
  return h(".stack.tight", { key: `asked ${number}` },
    kind === "input" && h(".question-text.dim", input.text), mine(null, words, note));
}
