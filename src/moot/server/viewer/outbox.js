// A message on its way to a team. It outlives navigation, and sending it again never does its work twice.
import { api, runPath } from "./api.js";
import { draft, setDraft } from "./drafts.js";
import { t } from "./words.js";
import "./zh-chat.js";

const MOST_FILES = 100;
const messages = new Map();

/**
 * The unsent message with this key: its `text`, its `files`, and the `attempt` to send it whose outcome is not known.
 * A browser cannot keep files over a reload, so then their names are in `lost`.
 */
export function unsent(key) {
  if (!messages.has(key)) {
    const { text = "", names = [], attempt = null } = JSON.parse(draft(key) || "{}");
    messages.set(key, { key, text, files: [], lost: names, attempt, isSending: false, fault: null });
  }
  return messages.get(key);
}

export function change(message, changes) {
  const { key, text, files, lost, attempt } = Object.assign(message, changes);
  const names = [...lost, ...files.map((file) => file.name)];
  setDraft(key, text || names.length || attempt ? JSON.stringify({ text, names, attempt }) : "");
}

/** Move what is in one message to the end of another. */
export function handOver(from, to) {
  change(to, { text: to.text + from.text, files: [...to.files, ...from.files] });
  change(from, { text: "", files: [] });
}

export function attach(message, added) {
  const files = [...message.files.filter((file) => !added.some((each) => isSameFile(each, file))), ...added];
  const fault = files.length > MOST_FILES && new Error(t("A message takes at most {count} files.", { count: MOST_FILES }));
  change(message, fault ? { fault } : { files, lost: [], fault: null });
}

const isSameFile = (a, b) => a.name === b.name && a.size === b.size && a.lastModified === b.lastModified;

/** `deliver` gets `{text, files, attempt, record}`, and records each attempt first. What is typed meanwhile stays. */
export async function send(message, deliver) {
  const { text, files } = message;
  if (message.isSending || !(text.trim() || files.length)) return;
  change(message, { isSending: true, fault: null });
  try {
    await deliver({ text, files, attempt: message.attempt, record: (attempt) => change(message, { attempt }) });
    change(message, {
      text: message.text.startsWith(text) ? message.text.slice(text.length) : message.text,
      files: message.files.filter((file) => !files.includes(file)), lost: [], attempt: null,
    });
  } catch (error) {
    change(message, { fault: error });
  } finally {
    message.isSending = false;
  }
}

/** Start a run under the id of the last attempt, if there was one. `describe(id)` gives the rest of the request. */
export async function startRun({ text, files, attempt, record }, describe) {
  const id = attempt?.id ?? newId(), uploads = await Promise.all(files.map(upload));
  record({ id });
  try {
    return await api("runs", { body: { ...describe(id), id, task: text, files: uploads } });
  } catch (error) {
    const isRefused = error.status >= 400 && error.status < 500;
    if (isRefused && !attempt?.id) record(null);
    if (error.status !== 409 || !attempt?.id || !(await exists(id))) throw error;
    record(null);
    const told = t("An earlier version of this message did start a run. Send again to start another.");
    throw Object.assign(new Error(told), { runId: id });
  }
}

function exists(id) {
  return api(runPath(id)).then(() => true, (error) => (error.status === 404 ? false : Promise.reject(error)));
}

export function newId() {
  return [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function upload(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: file.size ? reader.result.split(",").at(-1) : "" });
    reader.onerror = () => reject(new Error(t("{name} cannot be read. Attach it again.", { name: file.name })));
    reader.readAsDataURL(file);
  });
}
