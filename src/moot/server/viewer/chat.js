// Talking to a team. A chat is a session, and each message is its next turn or steers the turn that is running.
import { link } from "./address.js";
import { api, keepFresh, runPath } from "./api.js";
import { composer, thenOpen } from "./composer.js";
import { h, redraw } from "./dom.js";
import { moment } from "./format.js";
import { change, handOver, startRun, unsent } from "./outbox.js";
import { oneAtATime } from "./reloading.js";
import { followingBox } from "./scrolling.js";
import { chosenTeam, noTeams, teamChoice } from "./start.js";
import { steadyButton } from "./steady.js";
import { steer } from "./steer.js";
import { chatTurn } from "./turn.js";
import { button, empty, pill, toast } from "./widgets.js";
import { t } from "./words.js";
import "./zh-chat.js";

const SESSIONS_AT_ONCE = 30, TURNS_AT_ONCE = 20, MOST_LISTED = 1000;
/** A browser opens only six connections to a server. */
const MOST_STREAMS = 2;
const NEW_CHAT = "new chat";
/** The session that the box of a new chat has just begun. What was typed there since then belongs to it. */
let justBegun = null;

export async function chatPage(path, signal) {
  const name = path.slice(1).join("/"), teams = await api("teams", { signal });
  const [list, main] = await Promise.all([
    sessionList(name, signal), name ? conversation(name, teams, signal) : newChat(teams),
  ]);
  return () => h(".chat", { class: name && "is-open", oncreate: fitWindow, onupdate: fitWindow }, list(), main());
}

function fitWindow(element) {
  element.style.setProperty("--top", `${Math.round(element.getBoundingClientRect().top + scrollY)}px`);
}

async function sessionList(chosen, signal) {
  let page, limit = SESSIONS_AT_ONCE;
  const refresh = await keepFresh(signal, () => api(`sessions?limit=${limit}`, { signal }), (data) => { page = data; });

  function showMore() {
    limit = Math.min(limit * 2, MOST_LISTED);
    return refresh();
  }

  const entry = ({ name, latest }) => h("a.chat-entry",
    { key: name, href: link(["chat", name]), title: name, "aria-current": name === chosen && "true" },
    h(".clip", latest.task || name),
    h(".row.small.dim",
      h("span.grow.clip", `${latest.name} · ${moment(latest.updated)}`), latest.status !== "done" && pill(latest.status)));

  return () => h("section.chat-list", { "aria-label": t("Chats") },
    h(".row", h("h2.grow", t("Chats")), chosen && h("a.button", { href: link(["chat"]) }, t("New chat"))),
    page.sessions.map(entry),
    !page.sessions.length && h("p.small.dim", t("Your chats will be listed here.")),
    page.next !== null && limit < MOST_LISTED && button(t("Show older chats"), showMore));
}

function newChat(teams) {
  const describe = (id) => ({ team: chosenTeam(teams), session: `chat-${id}` });
  const deliver = (message) => thenOpen(startRun(message, describe), ({ session }) => {
    justBegun = session;
    return link(["chat", session]);
  });
  return () => (teams.length ? h(".stack.chat-new",
    h("h1", t("New chat")),
    teamChoice(teams),
    composer({
      key: NEW_CHAT, label: t("Message"), placeholder: t("What should the team do?"), action: t("Send"),
      deliver, rows: 4, enterSends: true, autofocus: true,
    })) : noTeams());
}

async function conversation(name, teams, signal) {
  const box = followingBox(), refresh = oneAtATime(load);
  const key = `chat ${name}`, warnedOf = new WeakSet();
  let session = null, turns = [], limit = TURNS_AT_ONCE;
  const running = () => turns.filter((turn) => turn.status() === "running");

  const read = () => api(`sessions/${encodeURIComponent(name)}?limit=${limit}`, { signal })
    .catch((error) => (error.status === 404 ? null : Promise.reject(error)));

  async function load() {
    let loaded = await read();
    const pushedOut = loaded?.turns[0]?.turn - session?.turns[0]?.turn;
    if (pushedOut > 0 && limit < MOST_LISTED) {  // a turn that is being read must not vanish
      limit = Math.min(limit + pushedOut, MOST_LISTED);
      loaded = await read();
    }
    const known = new Map(turns.map((turn) => [turn.id, turn])), given = loaded?.turns ?? [];
    const latest = given.map(({ id }) => known.get(id) ?? chatTurn(id, signal, refresh));
    await Promise.all(latest.map((turn, place) => turn.load(given[place])));
    [session, turns] = [loaded, latest];
    for (const turn of running().slice(0, MOST_STREAMS)) turn.listen();
    redraw();
  }

  function showEarlier() {
    limit = Math.min(limit + TURNS_AT_ONCE, MOST_LISTED);
    return refresh();
  }

  /** Words typed under a question are most often its answer, so the person is asked once which they meant. */
  function checkIsNoAnswer() {
    const asking = turns.flatMap((turn) => turn.cards()).filter((card) => card.question.kind === "input" && !card.closed);
    if (asking.every((card) => warnedOf.has(card))) return;
    for (const card of asking) warnedOf.add(card);
    const [card] = asking, draft = unsent(key);

    function sendAsAnswer() {
      const { text } = draft;
      change(draft, { text: "", fault: null });
      return card.answerWith(text);
    }

    const offer = () => asking.length === 1 && !card.closed && !card.isSending && !draft.files.length
      && steadyButton(t("Send it as the answer"), sendAsAnswer);
    const told = t("A question above is waiting, and a message does not answer it. Send again to send the message anyway.");
    throw Object.assign(new Error(told), { offer });
  }

  async function deliver(message) {
    if (!message.attempt) checkIsNoAnswer();
    const isSteering = !message.attempt?.id && !message.files.length;
    if (!(isSteering && await steer(message, running()[0]?.id))) {
      await startRun(message, () => ({ team: session.latest.name, session: name }));
    }
    refresh().then(box.toEnd, toast);
  }

  async function stop(id) {
    await api(`${runPath(id)}/cancel`, { body: {} }).catch((error) => error.status === 409 || Promise.reject(error));
    await refresh();
  }

  function foot() {
    if (!teams.some((team) => team.name === session.latest.name)) {
      return h("p.dim", t("Its team is not served here, so this chat can only be read."));
    }
    if (justBegun === name) handOver(unsent(NEW_CHAT), unsent(key));
    justBegun = null;
    const [live] = running();
    return composer({
      key, label: t("Message"), action: t("Send"), deliver, rows: 1, enterSends: true, autofocus: true,
      placeholder: live ? t("Steer the team while it works") : t("Write to {name}", session.latest),
      note: live && unsent(key).files.length > 0 && t("A message with files does not steer. It waits to be the next turn."),
      buttons: live && steadyButton(t("Stop"), () => stop(live.id), { key: live.id }),
    });
  }

  await keepFresh(signal, refresh, redraw);
  const back = (attributes) => h("a", { href: link(["chat"]), ...attributes }, t("All chats"));
  return () => (!session ? empty(t("There is no such chat"), name, back({ class: "button" })) : h("section.chat-main",
    h(".row.chat-head", h("h1.clip", session.latest.name), h("span.small.dim.grow.clip", name), back({ class: "chat-back" })),
    box.view(
      session.turns[0]?.turn > 1 && limit < MOST_LISTED && button(t("Show earlier turns"), showEarlier),
      turns.map((turn) => turn.view())),
    foot()));
}
