"""Opening a whole run in its journal: a new one, or one that is joined, resumed or rerun."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any, cast

from moot.core._data import encode
from moot.core._errors import InputError, JournalError, MootError
from moot.core._messages import Message, fingerprint, render
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.core.requests import Reply
from moot.journal._checkpoints import (
    Checkpoint,
    archive_of,
    continue_from,
    new_archive_id,
    starting_checkpoint,
)
from moot.journal._entries import FORMAT, NONE, ROOT_KEY, Note, RunInfo, Start
from moot.journal._journal import load
from moot.journal._locations import store_for
from moot.journal._log import Log
from moot.journal._store import Owned, Store, off_loop
from moot.runtime import _questions as questions
from moot.runtime._continuing import Source, as_own, scrub_conversation, source_of, user_after
from moot.runtime._endings import side_effects
from moot.runtime._forking import NoOutput, forked_log
from moot.runtime._invoking import facts_of
from moot.runtime._jobs import Executor, Job, OpenRun
from moot.runtime._local import recall, recorded_options
from moot.runtime._lookup import find_log
from moot.runtime._options import to_record
from moot.runtime._rerun import EarlierRun
from moot.runtime._sessions import caught_up, join_session, numbering_lock


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(5).hex()}"


async def begin(job: Job, executor: Executor, task: list[Message], *, named: bool) -> Result[Any]:
    """Start a run; or, if the user named it and it exists, join it."""
    store, task = store_for(job.options.get("journal")), job.hooks().scrubber.messages(task)
    session, after = job.options.get("session"), job.options.get("after")
    run = None
    async with numbering_lock(store, session) if session else nullcontext():
        while not (run or (named and await off_loop(store, _exists, store, job.control.id))):
            source = None if after is None else source_of(after, job.options.get("journal"))
            run = await _create(job, executor, store, task, source, {}, session)
            named = True  # another process may have taken its id, or its turn of the session
    return await executor.execute(job, run) if run else await _join(job, executor, store, task)


async def rerun(job: Job, executor: Executor, log: Log, origin: str) -> Result[Any]:
    """Start a new run on the task of a recorded one. `origin` is that run's id, or the path of its export."""
    recorded = {key: value for key, value in recorded_options(job, log).items() if key not in ("past", "fork")}
    store, task = store_for(job.options.get("journal"), origin), job.hooks().scrubber.messages(log.task())
    run = await _create(job, executor, store, task, Source(starting_checkpoint(log), log), recorded | {"rerun": origin})
    return await executor.execute(job, cast(OpenRun, run)._replace(earlier=EarlierRun(log)))


async def fork(job: Job, executor: Executor, log: Log, origin: str, at: int, output: Any) -> Result[Any]:
    """Start a new run that keeps all that a recorded one did before a step."""
    store, now = store_for(job.options.get("journal"), origin), job.clock.time()
    recorded = recorded_options(job, log) | {"rerun": origin, "fork": at}
    output = output if isinstance(output, NoOutput | Reply) else job.hooks().scrubber.value(output)
    new = forked_log(log, RunInfo(job.control.id, log.info.name, log.info.task, now, now), at, output)
    if log.archive and not _shares_archive(store, log):
        raise InputError("a run that continues a conversation can be forked only in the journal that holds it")
    new.info.archive = log.info.archive
    run = await reopen(job, executor, new, store, {}, recorded)
    if not await store.create(new, job.control.notifier()):
        raise InputError(f"there is already a run {new.info.id!r}; give the fork a new id")
    return await executor.execute(job, run._replace(earlier=EarlierRun(log, reuse_replies=False)))


async def resume(job: Job, executor: Executor, answers: Mapping[str, Any]) -> Result[Any]:
    run_id = job.control.id
    store = store_for(job.options.get("journal"), run_id)
    status = (await off_loop(store, store.info, run_id)).status
    if status == "done" and not answers:
        return await recall(job, await off_loop(store, load, store, run_id))
    while True:
        if status == "running" and answers:
            answers = await questions.answer_live(store, run_id, answers, job.options.get("by"), job.member.check_call)
            if not answers:
                return await _follow(job, executor, store, await off_loop(store, load, store, run_id), waited=True)
        try:
            log = await store.claim(run_id, job.control.notifier())
            break
        except Owned:
            if not answers:
                raise
            status = "running"  # somebody else has resumed it first
    try:
        run = await reopen(job, executor, log, store, answers)
    except BaseException:
        await store.release(log)
        raise
    return await executor.execute(job, run)


async def reopen(
    job: Job,
    executor: Executor,
    log: Log,
    store: Store,
    answers: Mapping[str, Any],
    recorded: dict[str, Any] | None = None,
) -> OpenRun:
    """Record that a claimed run begins again, with these answers. If this raises, the log is unchanged."""
    recorded = to_record(job.options, recorded or recorded_options(job, log), log.last_note("finish").get("limit", ""))
    checked = questions.check_answers(log, answers, job.options.get("by"), job.member.check_call)
    checked = {step: job.scrubber_at(log.path(step)).value(answer) for step, answer in checked.items()}
    encode(checked)
    await executor.check(job, recorded)
    log.use_archive(archive_of(store, log.info.archive))
    is_queued = log.info.session and not log.last_note("continues")
    checkpoint = None if is_queued else await off_loop(store, starting_checkpoint, log)
    earlier = None
    if origin := recorded.get("rerun"):
        earlier = EarlierRun(None)
        with suppress(MootError):
            earlier = EarlierRun(find_log(origin, job.options.get("journal")), reuse_replies="fork" not in recorded)
    log.use_clock(job.clock.time)
    log.set_status("running")
    log.note("begin", recorded)
    questions.record_answers(log, checked)
    return OpenRun(log, store, log.task(), checkpoint, recorded, earlier, False)


async def _create(
    job: Job,
    executor: Executor,
    store: Store,
    task: list[Message],
    source: Source | None,
    recorded: dict[str, Any],
    session: str | None = None,
) -> OpenRun | None:
    """Record a new run. None if its id, or its turn of the session, has just been taken."""
    member, now, user = job.member, job.clock.time(), job.options.get("user")
    log = Log(RunInfo(job.control.id, member.name, render(task)[:120], now, now))
    log.use_clock(job.clock.time)
    checkpoint = source.checkpoint if source else Checkpoint()
    if job.options.get("after") and checkpoint.open_turns and checkpoint.conversation:
        checkpoint = await off_loop(store, caught_up, store, checkpoint)
    conversation = scrub_conversation(as_own(checkpoint.conversation, member.name), job.hooks().scrubber)
    checkpoint = checkpoint._replace(conversation=conversation)
    user = user_after(conversation, user)
    if session:
        user = await off_loop(store, join_session, store, log.info, session, user)
        if source and log.info.turn != 1:
            raise InputError(f"session {session!r} already has turns; remove after=, which is only for its first turn")
    is_queued = session and not source
    recorded = to_record(job.options, recorded) | {"format": FORMAT} | ({"user": user} if user else {})
    await executor.check(job, recorded)
    root = log.add(Start(ROOT_KEY, NONE, 0, member.kind, member.name, log.pack(task), facts_of(member, {})))
    log.add(Note(root, 0, "begin", recorded))
    if source and (conversation or checkpoint.state):
        shared = source.log is not None and await off_loop(store, _shares_archive, store, source.log)
        log.info.archive = source.log.info.archive if source.log and shared else new_archive_id()
    log.use_archive(archive_of(store, log.info.archive))
    if log.archive and not is_queued:
        checkpoint = await off_loop(store, continue_from, log, checkpoint)
    try:
        created = await store.create(log, job.control.notifier())
    except JournalError as error:
        error.cause += ". Name another with journal= or MOOT_JOURNAL, or pass journal=False to keep the run in memory"
        raise
    return OpenRun(log, store, task, None if is_queued else checkpoint, recorded, None, True) if created else None


def _shares_archive(store: Store, log: Log) -> bool:
    """Whether a record is of a run in this store, whose archive therefore still exists there."""
    with suppress(InputError):
        return log.info.archive is not None and store.info(log.info.id).archive == log.info.archive
    return False


async def _join(job: Job, executor: Executor, store: Store, task: Sequence[Message]) -> Result[Any]:
    control, user = job.control, job.options.get("user")
    log = await off_loop(store, load, store, control.id)
    same_user = recorded_options(job, log).get("user") == user or (
        user is None and (job.options.get("after") or log.info.session)
    )
    same_session = log.info.session == job.options.get("session")
    if not (same_user and same_session) or fingerprint(log.task()) != fingerprint(task):
        raise InputError(f"run {control.id} was begun with another task, user or session; use a new id for this run")
    return await _follow(job, executor, store, log, waited=False)


async def _follow(job: Job, executor: Executor, store: Store, log: Log, *, waited: bool) -> Result[Any]:
    """Wait for a run that another process may be executing. Then return its result, or resume it."""
    control = job.control
    while True:
        while log.info.status == "running":
            if cancellation := control.cancellation:
                return Result(log.info.name, control.id, "stopped", cancellation.reason, reason_code=cancellation.code)
            waited, news = True, await store.news(log)
            log.entries += news.entries
            log.info = news.info
        if log.info.status == "done" or not _goes_on(job, log, waited):
            return await recall(job, log)
        with suppress(Owned):
            return await resume(job, executor, {})
        log.set_status("running")


def _goes_on(job: Job, log: Log, waited: bool) -> bool:
    """Whether joining an unfinished run resumes it."""
    begun = log.last_note("begin")
    if log.info.reason_code == ReasonCode.INTERRUPTED:
        return True
    if to_record({"budget": job.options.get("budget"), "middleware": ()}, begun).get("budget") != begun.get("budget"):
        return True
    # Trying a side effect again after it has failed takes a deliberate resume.
    failed_side_effect = not side_effects(log).isdisjoint(log.last_note("finish").get("clear", ()))
    return not (waited or log.info.status == "stopped" or failed_side_effect)


def _exists(store: Store, run_id: str) -> bool:
    try:
        return bool(store.info(run_id))
    except InputError:
        return False
