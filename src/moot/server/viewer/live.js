// A run on the server: followed as it goes, and acted on.
import { runActions } from "./actions.js";
import { api, follow, isAway, liveSource, pause, runPath } from "./api.js";
import { replyBox } from "./composer.js";
import { h, redraw } from "./dom.js";
import { forkButtons, originLinks } from "./fork.js";
import { isLive } from "./outcome.js";
import { questionList } from "./question.js";
import { runPage } from "./run.js";
import { speakers } from "./speakers.js";
import { steering } from "./steering.js";
import { empty, toast } from "./widgets.js";
import { t } from "./words.js";
import "./zh-run.js";

const TICK_SECONDS = 0.25, CLOCK_SECONDS = 0.5;
/** Someone else may answer or resume a run, and no stream tells of that. So it is also loaded this often. */
const POLL_SECONDS = 2;
/** A long run takes a while to load, so the rest after each load is this many times as long as the load. */
const REST_FACTOR = 4, LONGEST_REST_SECONDS = 5;

const clock = () => performance.now() / 1000;

export async function livePage([, id], signal) {
  const source = liveSource(id), speaking = speakers(source), steer = steering(id);
  let run, asked = 0, shown = 0, loadedAt = 0;
  let isFollowing = false, hasNews = false, isStale = false, isGone = false;

  const page = runPage(source, {
    origin: originLinks,
    actions: (run) => !isStale && runActions(run, load),
    stepActions: forkButtons,
    work: (run) => [
      run.team && isLive(run) && steer(run),
      questionList(run, load),
      run.status === "running" && speaking.view(isStale),
      !isLive(run) && replyBox(run),
    ],
  });

  async function load() {
    const turn = ++asked, latest = await api(runPath(id), { signal });
    if (turn < shown || signal.aborted) return;  // a slow answer must not replace a later one
    const isSame = !isStale && latest.status !== "running"
      && ["status", "updated"].every((name) => latest[name] === run?.[name]);
    [shown, loadedAt, isStale] = [turn, clock(), false];
    if (isSame) return;
    run = latest;
    page.show(run);
    speaking.see(page.steps());
    if (run.status === "running" && !isFollowing) listen();
  }

  async function listen() {
    isFollowing = true;
    await follow(`${runPath(id)}/events`, signal, (event) => {
      speaking.hear(event);
      hasNews ||= event.kind !== "text";
    }).catch(() => {});  // the next load says what is wrong
    speaking.clear();
    isFollowing = false;
  }

  async function watch() {
    let complaint;
    while (!signal.aborted && !isGone && run.status !== "done") {
      const began = clock(), isPollDue = !isFollowing && !document.hidden && began - loadedAt > POLL_SECONDS;
      if (hasNews || isStale || isPollDue) {
        hasNews = false;
        await load().catch((error) => {
          isGone = error.status === 404;
          if (!isGone && error.message !== complaint) toast(error);
          complaint = error.message;
          markStale();
          return pause(POLL_SECONDS);
        });
      }
      await pause(TICK_SECONDS + Math.min((clock() - began) * REST_FACTOR, isStale ? 0 : LONGEST_REST_SECONDS));
    }
  }

  function markStale() {
    if (isStale || signal.aborted) return redraw();
    isStale = true;
    page.show(run, { isStale });
  }

  function tick() {
    if (isAway() && run.status !== "done") markStale();
    else if (run.status === "running" && !isStale && !document.hidden) redraw();  // the clocks move on
  }

  await load();
  if (signal.aborted) return () => null;
  watch();
  const timer = setInterval(tick, CLOCK_SECONDS * 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  return () => (isGone
    ? empty(t("This run was deleted"), t("Its record is no longer in the journal."),
      h("a", { href: "#/" }, t("All runs")))
    : page.view());
}
