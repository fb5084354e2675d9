"""The served teams and their runs. Every protocol goes through this, and so keeps to the same limits."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple, Self, TypeVar

from moot import Budget, Event, InputError, Journal, Member, Message, MootError, Result, Run, Stopped, Usage
from moot.core._data import digest, encode
from moot.core._errors import at_least, unknown
from moot.core._messages import fingerprint
from moot.core._reasons import ReasonCode
from moot.core._scrubbing import Scrubber
from moot.journal._checkpoints import archive_of
from moot.journal._entries import End, Note, RunInfo
from moot.journal._locations import open_store
from moot.journal._log import Log
from moot.journal._store import Missing, Owned, off_loop
from moot.members._member import Options, executor_for, temporal_in
from moot.models._resolution import check_models
from moot.runtime._continuing import After
from moot.runtime._endings import recorded_result
from moot.runtime._forking import NO_OUTPUT
from moot.runtime._handle import task_of
from moot.runtime._hooks import NO_HOOKS
from moot.runtime._questions import answer_live
from moot.runtime._runs import new_id
from moot.runtime._sessions import check_session
from moot.runtime._settings import Settings
from moot.server._shapes import user_of
from moot.teamfile import Loaded

T = TypeVar("T")
#: The prefix of the user id that an anonymous caller is given. Runs with no user would all share one memory.
ANONYMOUS = "anonymous-"
logger = logging.getLogger("moot.server")


class Refused(InputError):
    """A request that cannot be met, with its HTTP status."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Live(NamedTuple):
    """A run in this process, and the task that awaits it. Cancelling that task interrupts the run."""

    run: Run
    task: asyncio.Task[Result]

    @property
    def recorded(self) -> bool:
        return task_of(self.run).control.log is not None


class Service:
    """Manages the served teams' runs. Its methods raise `MootError`.

    Entering it as a context manager resumes interrupted runs. Leaving it interrupts the runs in this process.
    """

    def __init__(self, teams: Iterable[Loaded], options: Options, max_runs: int) -> None:
        at_least(1, max_runs=max_runs)
        self._loaded: dict[str, Loaded] = {}
        for team in teams:
            if self._loaded.setdefault(team.member.name, team) is not team:
                raise InputError(f"two of the teams are called {team.member.name!r}; give each team a different name")
        #: The served teams, by name.
        self.teams: Mapping[str, Member] = {name: team.member for name, team in self._loaded.items()}
        self.journal = Journal(options.get("journal") or None)
        self._store, self._max_runs = open_store(self.journal), max_runs
        #: Keys and values that every server on this journal sees.
        self.table = self._store.replies
        self._options = options | Options(journal=self.journal)
        self._live: dict[str, Live] = {}
        self._recovery: asyncio.Task[None] | None = None
        self._away = bool(temporal_in(options))
        self.closed = False

    async def __aenter__(self) -> Self:
        self.closed = False
        self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def check(self) -> None:
        """Report a missing model, key or price, or a damaged journal, before the first request meets it."""
        self.journal.list(limit=1)
        for team in self._loaded.values():
            options = team.options(self._options)
            if self._away:
                executor_for(options)
                continue
            check_models(team.member.models(), Settings().updated(options), options["budget"] or Budget())

    def open(self) -> None:
        if not (self._recovery or self.closed):
            self._recovery = asyncio.create_task(self._recover())

    async def close(self) -> None:
        self.closed = True
        if self._away:
            await asyncio.gather(*(live.run.detach() for live in self._live.values()), return_exceptions=True)
        tasks = [*filter(None, [self._recovery]), *(live.task for live in self._live.values())]
        self._recovery = None
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def start(
        self,
        team: str,
        task: Any,
        *,
        user: str | None = None,
        session: str | None = None,
        after: str | Sequence[Message] | None = None,
        id: str | None = None,
    ) -> str:
        """Start a run, and return its id once it is recorded. If `id` exists with the same task, nothing is started."""
        messages = task if isinstance(task, list) and task and isinstance(task[0], Message) else [Message(task)]
        encode([messages, user, after, id])
        if isinstance(after, str):  # looked up here, since the library would also take it for a file's path
            earlier = user_of(await self.off_loop(self._served, after))
            user = user or earlier
        if await self.create(team, messages, id := id or new_id(), user=user, session=session, after=after):
            return id
        log = await self.off_loop(self._served, id)
        user = user or (user_of(log) if session else ANONYMOUS + id)
        begun = log.info.name, user_of(log), log.info.session, fingerprint(log.task())
        if begun != (team, user, session, fingerprint(self.scrubber(team).messages([*messages]))):
            raise Refused(409, f"run {id} was begun with another task, user, session or team; use a different id")
        return id

    def scrubber(self, team: str) -> Scrubber:
        """Return the scrubber that redacts a team's tasks before they are recorded."""
        return NO_HOOKS.for_child(self.teams[team].middleware if team in self.teams else ()).scrubber

    async def create(
        self,
        team: str,
        task: Sequence[Message],
        id: str,
        *,
        user: str | None = None,
        session: str | None = None,
        after: After = None,
        anonymous: bool = False,
        **source: str,
    ) -> bool:
        """Start a run, and return True once it is recorded, or False if the id is taken.

        `source` is kept with the run. With no `user`, a turn runs as its session's user. But an `anonymous` caller
        cannot join a named user's session.
        """
        if team not in self.teams:
            raise Refused(404, unknown("team", team, self.teams))
        check_session(session)
        loaded = self._loaded[team]
        while True:
            latest = await self.off_loop(self.latest_turn, session) if session else None
            owner = self.user_of_next_turn(latest, team, user, anonymous=anonymous) if latest else user
            if await self._is_taken(id):
                return False
            if not owner and (anonymous or not latest):  # else the session was begun with no user, as in `moot chat`
                owner = ANONYMOUS + id
            options = self._admit(loaded) | {"user": owner, "session": session}
            options["after"] = None if latest else after  # `after` applies only to a session's first turn
            options["source"] = self._source(loaded) | source
            try:
                await self._watch(loaded.member.run(task, id=id, **options))
                return True
            except InputError:
                # Another request may have just taken the id, or begun the session.
                now = await self.off_loop(self.latest_turn, session) if session and not latest else None
                taken = await self.off_loop(self.find, id)
                if not (now or taken):
                    raise

    async def fork(self, id: str, at: int, output: Any, *, model: str | None, fork_id: str | None) -> str:
        """Start a fork of a run, as `Member.fork` does, and return its id. A repeated `fork_id` starts nothing."""
        log = await self.off_loop(self._served, id)
        team = self._loaded[log.info.name]
        asked = digest(encode([id, at, model, [] if output is NO_OUTPUT else [output]]))
        await self._see_saved(id)
        fork_id = fork_id or new_id()
        if await self._is_taken(fork_id):
            if _source_of(await self.off_loop(self.log, fork_id)).get("fork") != asked:
                raise Refused(409, f"run {fork_id} exists and is not this fork; use a different id")
            return fork_id
        model = model or _source_of(log).get("fork_model")
        options = self._admit(team) | {"source": self._source(team) | {"fork": asked}}
        if model:
            options |= {"model": model, "source": {**(options["source"] or {}), "model": model, "fork_model": model}}
        await self._watch(team.member.fork(id, at=at, output=output, new_id=fork_id, **options))
        return fork_id

    async def steer(self, id: str, text: str) -> None:
        """Add a message to a run that is live in any process."""
        await self.off_loop(self._served, id)
        live = self._live.get(id)
        try:
            await (live.run.steer(text) if live else self.journal.steer(text, id=id))
        except InputError as error:
            raise Refused(409, str(error)) from error

    async def resume(self, id: str, answers: Mapping[str, Any] | None = None, **given: Any) -> None:
        """Resume a run, with any `answers`. `given` may hold the `by` and `budget` of `Member.resume`."""
        log = await self.off_loop(self._served, id)
        team = self._loaded[log.info.name]
        if model := _source_of(log).get("fork_model"):  # else the server's model would take its place
            given["model"] = model
        encode([answers, given])
        await self._see_saved(id)
        check_call = team.member.check_call
        if answers and not (answers := await answer_live(self._store, id, answers, given.get("by"), check_call)):
            return
        if answers and (live := self._live.get(id)):
            await asyncio.wait([live.task], timeout=1)  # the run has ended in the journal, so its task ends soon
        if id in self._live:
            raise Owned(id)
        options: Any = {**self._admit(team), "budget": None, **given}  # it keeps its recorded budget
        await self._watch(team.member.resume(id, answers=answers, **options))

    async def result(self, id: str) -> Result:
        """Wait for a run's result, whose status may be "failed". Cancelling the wait does not end the run."""
        if live := self._live.get(id):
            await asyncio.wait([live.task])
        elif (await self.off_loop(self.info, id)).status == "running":
            async for _ in self.events(id):
                pass
        return recorded_result(await self.off_loop(self.log, id))

    async def answer_text(self, id: str) -> AsyncIterator[str]:
        """Yield the final answer as it is written, or nothing if the run does not end as done.

        Raise `Stopped` if text that was yielded turns out not to be the answer. Closing the stream does not end the
        run.
        """
        has_given = False
        if live := self._live.get(id):
            try:
                async for piece in task_of(live.run).answer_text(onlooker=True):
                    has_given = True
                    yield piece
            except MootError as error:
                if has_given and self.has_ended(id) and (result := await self.result(id)).status != "done":
                    cause = f"the text streamed so far was withdrawn, since {no_answer(result)}"
                    raise Stopped(cause, reason_code=ReasonCode.WITHDRAWN) from error
                if has_given:
                    cause = f"the text streamed so far was withdrawn, since it is not the answer of run {id}"
                    raise Stopped(cause, reason_code=ReasonCode.WITHDRAWN) from error
            else:
                await asyncio.wait([live.task])
                return
        if (result := await self.result(id)).status == "done":
            yield result.text

    def has_ended(self, id: str) -> bool:
        """Whether this process has no more to do for a run."""
        return not (live := self._live.get(id)) or task_of(live.run).outcome is not None

    def events(self, id: str) -> AsyncIterator[Event]:
        """Return a run's events, from its start until it next ends or waits."""
        live = self._live.get(id)
        return task_of(live.run).events(onlooker=True) if live else self.journal.follow(id, until=lambda: self.closed)

    async def cancel(self, id: str) -> None:
        """Stop a run for good, whether it is running anywhere, waiting or interrupted."""
        acted = False
        while True:  # try again if an answer, a resume or the run's own ending comes first
            info = await self.off_loop(self.info, id)
            if live := self._live.get(id):
                live.run.cancel()
                if not (await asyncio.wait([live.task], timeout=5))[0]:
                    return
            elif info.status == "waiting" or _interrupted(info):  # only a run's owner can record its ending
                team = self._loaded[(await self.off_loop(self._served, id)).info.name]
                run = team.member.resume(id, **team.options(self._options) | {"budget": None})
                run.cancel()
                with suppress(Owned):
                    await run
                    return
            elif info.status == "running":
                if await self.off_loop(self.journal.cancel, id):
                    return
            elif acted:
                return
            else:
                raise Refused(409, f"run {id} has already ended as {info.status}")
            acted = True

    def off_loop(self, read: Callable[..., T], *values: Any) -> Awaitable[T]:
        """Call a function that reads the journal, without blocking the event loop on a database server."""
        return off_loop(self._store, read, *values)

    def info(self, id: str) -> RunInfo:
        if info := self.find(id):
            return info
        raise Missing(id, "this server's journal")

    def with_usage(self, info: RunInfo) -> RunInfo:
        """The list of runs holds only the usage at a run's last ending. This adds what has been used since."""
        if info.status in ("running", "interrupted"):
            info.usage = Usage()
            for entry in self.log(info.id).entries:
                if isinstance(entry, End | Note) and entry.usage:
                    info.usage.add(entry.usage)
        return info

    def latest_turn(self, session: str) -> Log | None:
        with suppress(Missing):  # it has just been deleted
            for info in self.journal.turns(session, limit=1):
                return self.log(info.id)
        return None

    def user_of_next_turn(self, latest: Log, team: str, user: str | None, *, anonymous: bool) -> str | None:
        """Return the user of a session's next turn. Refuse a caller who may not add to the session."""
        owner, session = user_of(latest), latest.info.session
        if owner and (user != owner if user else anonymous and not owner.startswith(ANONYMOUS)):
            raise Refused(403, f"session {session!r} belongs to another user")
        if latest.info.name != team or not self.team_of(latest):
            raise Refused(409, f"session {session!r} is a conversation with another team")
        return user or owner

    def log(self, id: str) -> Log:
        """Return a copy of a run's log. For a run in this process, the copy may be a little ahead of the journal."""
        info, live = self.info(id), self._live.get(id)
        ahead = task_of(live.run).control.log if live and not self._away else None
        log = Log(info, list(ahead.entries) if ahead else self._store.entries(id))
        log.use_archive(archive_of(self._store, info.archive))
        return log

    def team_of(self, log: Log) -> Member | None:
        """Return a run's team if it is served. Names such as Pipeline are common, so the file's name must match too."""
        team, begun = self._loaded.get(log.info.name), _source_of(log).get("team")
        if team and not (begun and team.target and PurePath(begun).name != PurePath(team.target).name):
            return team.member
        return None

    def find(self, id: str) -> RunInfo | None:
        with suppress(InputError):
            return self._store.info(id)
        return None

    async def _is_taken(self, id: str) -> bool:
        while True:
            twin = self._live.get(id)
            if await self.off_loop(self.find, id):
                return True
            if not (twin := self._live.get(id) or twin):
                return False
            await asyncio.wait([twin.task], timeout=0.01)  # another request is just recording a run with this id

    def _served(self, id: str) -> Log:
        if not self.team_of(log := self.log(id)):
            raise Refused(403, f"run {id} is a run of {log.info.name!r}, which is not served here")
        return log

    def _source(self, team: Loaded) -> dict[str, Any]:
        model = self._options.get("model")
        return {"served": True, "team": team.target, "model": model if isinstance(model, str) else None}

    def _admit(self, team: Loaded) -> Options:
        if self.closed:
            raise Refused(503, "the server is shutting down; try again once it is back")
        if len(self._live) >= self._max_runs:
            raise Refused(
                429, f"{self._max_runs} runs are in progress, which is the limit; try again when one has ended"
            )
        return team.options(self._options)

    async def _watch(self, run: Run) -> None:
        """Return once the run is recorded, or raise what kept it from starting."""

        def forget(task: asyncio.Task[Result]) -> None:
            del self._live[run.id]
            if not task.cancelled():
                task.exception()  # mark the error as retrieved; the journal already has it

        live = self._live[run.id] = Live(run, asyncio.create_task(run))
        live.task.add_done_callback(forget)
        await asyncio.sleep(0)
        while not (live.recorded or live.task.done()):
            await asyncio.wait([live.task], timeout=0.002)
        if not (live.recorded or live.task.cancelled()):
            live.task.result()

    async def _see_saved(self, id: str) -> None:
        """Wait until the journal has all that a client may have been shown of a live run, such as a new question."""
        if not self._away and (live := self._live.get(id)) and (log := task_of(live.run).control.log):
            shown = len(log.entries)
            while log.saved < shown and not live.task.done():
                await asyncio.wait([live.task], timeout=0.01)

    async def _recover(self) -> None:
        find = self.journal.list
        unfinished = await self.off_loop(lambda: [*find(status="interrupted"), *find(status="stopped")])
        for id in [info.id for info in reversed(unfinished) if _interrupted(info) and info.name in self.teams]:
            while len(self._live) >= self._max_runs:
                await asyncio.wait([live.task for live in self._live.values()], return_when=asyncio.FIRST_COMPLETED)
            try:
                log = await self.off_loop(self.log, id)
                # Ctrl-C on `moot run` is an interruption too, but a server resumes only runs that a server began.
                if _interrupted(log.info) and _source_of(log).get("served"):
                    await self.resume(id)
            except MootError as error:
                logger.warning("run %r was not resumed (%s); resume it by hand to see why", id, type(error).__name__)


def no_answer(result: Result) -> str:
    """Return the message that a protocol's client gets for a run that is not done."""
    return f"run {result.run_id} has no answer ({result.status}): {result.reason}"


def _source_of(log: Log) -> dict[str, Any]:
    return log.last_note("begin").get("source") or {}


def _interrupted(info: RunInfo) -> bool:
    return info.reason_code is ReasonCode.INTERRUPTED and info.status != "failed"
