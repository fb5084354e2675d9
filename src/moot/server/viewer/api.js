// Requests to the server. One that only reads waits out an outage. One that acts fails at once, and is never sent later.
import {
  authorization, awayError, connected, isAway as serverIsAway, isThere, noteAnswer, noteAway, noteBreak, noteRefusal,
  pause as wait, token,
} from "./connection.js";
import { redraw } from "./dom.js";
import { parseExactly } from "./format.js";
import { toast } from "./widgets.js";
import { t } from "./words.js";
import "./zh-shell.js";

const FRESH_SECONDS = 2, RECONNECT_SECONDS = 1;
/** What a proxy answers for a server that is down. */
const GATEWAY_STATUSES = [502, 503, 504];
const LAST_EVENTS = ["status", "withdrawn"];

export const isAway = serverIsAway;
export const pause = wait;
export const runPath = (id) => `runs/${encodeURIComponent(id)}`;

const passing = (error) => Object.assign(error, { isPassing: true });
const tokenError = () => passing(Object.assign(new Error(t("This page needs the server's token")), { status: 401 }));

function lost() {
  noteAway();
  return passing(awayError());
}

async function refusal(response, sentToken) {
  const { status } = response, told = (await response.json().catch(() => null))?.error;
  if (!told && GATEWAY_STATUSES.includes(status)) return lost();
  if (status === 401) {
    noteRefusal(sentToken);
    return tokenError();
  }
  return Object.assign(new Error(told?.message ?? t("The server answered {status}.", { status })), { status });
}

async function requestOnce(path, { method, body, signal, headers }, read) {
  if (!(await isThere())) throw lost();
  const sentToken = token(), text = body && JSON.stringify(body);
  if (!sentToken) throw tokenError();
  let response;
  try {
    headers = { ...authorization(sentToken), "content-type": "application/json", ...headers };
    response = await fetch(`api/${path}`, { method, body: text, headers, signal });
    noteAnswer();
    if (response.ok) return await read(response);
  } catch (error) {
    throw signal?.aborted ? error : lost();
  }
  throw await refusal(response, sentToken);
}

async function request(path, options, read) {
  const method = options.method ?? (options.body ? "POST" : "GET"), onlyReads = options.onlyReads ?? method === "GET";
  while (true) {
    if (onlyReads) await connected();
    options.signal?.throwIfAborted();
    try {
      return await requestOnce(path, { ...options, method }, read);
    } catch (error) {
      if (!(onlyReads && error.isPassing)) throw error;
    }
  }
}

const askedAhead = new Map();

/** Starts a read whose answer goes to the first who asks for `path`, unless `signal` aborts before that. */
export function askAhead(path, signal) {
  if (signal.aborted) return;
  const answer = api(path, { signal });
  answer.catch(() => {});  // it is for the one who asks
  askedAhead.set(path, answer);
  signal.addEventListener("abort", () => askedAhead.delete(path));
}

/** The options are `method`, `body`, `headers` and `signal`. An error has a `status` if the server refused. */
export async function api(path, options = {}) {
  const ahead = !options.method && !options.body && askedAhead.get(path);
  if (ahead && askedAhead.delete(path)) return ahead;
  const text = await request(path, options, (response) => response.text());
  return text ? parseExactly(text) : null;
}

export const fetchFile = (path) => request(path, {}, (response) => response.blob());

/** What a run's page reads beside the run itself. */
export const liveSource = (id) => ({
  call: (number) => api(`${runPath(id)}/calls/${number}`),
  markdown: (texts) => api("markdown", { body: texts, onlyReads: true }),
  file: (runId, index) => fetchFile(`${runPath(runId)}/files/${index}`),
});

/** The lines of a stream, until it ends or breaks. */
async function* linesOf(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ;) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield lines;
  }
}

/**
 * A stream's events, up to its last or until `signal` aborts. EventSource cannot send a header, so this reads the stream
 * itself. After a break it goes on from the last recorded event. Pieces of text may then come again, with their offsets.
 */
export async function follow(path, signal, onEvent) {
  let lastId = "0", answerLength = 0;
  while (!signal.aborted) {
    const body = await request(path, { signal, headers: { "last-event-id": lastId } }, (response) => response.body)
      .catch((error) => { if (!signal.aborted) throw error; });
    if (!body) return;
    let id = lastId, repeated = answerLength;
    for await (const lines of linesOf(body)) {
      redraw();
      for (const line of lines) {
        if (line.startsWith("id: ")) id = line.slice(4);
        if (!line.startsWith("data: ")) continue;
        const event = parseExactly(line.slice(6));
        lastId = id;
        if (event.kind === "text" && !("offset" in event)) {  // the stream of the answer always starts over
          const fresh = event.text.slice(repeated);
          repeated -= event.text.length - fresh.length;
          answerLength += fresh.length;
          event.text = fresh;
        }
        onEvent(event);
        if (LAST_EVENTS.includes(event.kind)) return;
      }
    }
    if (!signal.aborted) noteBreak();
    await pause(RECONNECT_SECONDS);
  }
}

/**
 * Loads now, and again every few seconds while the page is in view. `onData` is called only when something has changed.
 * Resolves to a function that loads at once.
 */
export async function keepFresh(signal, load, onData) {
  let before, asked = 0, shown = 0, complaint;
  async function refresh() {
    const turn = ++asked, data = await load(), text = JSON.stringify(data);
    if (turn < shown || signal.aborted) return;  // a slow answer must not replace a later one
    shown = turn;
    complaint = null;
    if (text === before) return;
    before = text;
    onData(data);
    redraw();
  }
  function complainOnce(error) {
    if (error.message !== complaint && !signal.aborted) toast(error);
    complaint = error.message;
  }
  async function repeat() {
    for (await pause(FRESH_SECONDS); !signal.aborted; await pause(FRESH_SECONDS)) {
      if (!document.hidden) await refresh().catch(complainOnce);
    }
  }
  await refresh();
  repeat();
  return refresh;
}
