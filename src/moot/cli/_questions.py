"""Shows a run's questions, and asks them at the terminal while the run is live."""

import asyncio
import json
import os
import select
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, cast

from moot import Approve, InputError, Question
from moot.cli._answers import parse_answer
from moot.cli._progress import Progress
from moot.cli._terminal import Stream, command, err, who
from moot.core import _threads as threads

if sys.platform == "win32":
    import msvcrt
else:
    import termios
    import tty

PROMPTS = {
    "input": "answer",
    "approval": "yes, no, or why not",
    "happened": "yes or no",
    "gate": "ok, or what to change",
    "call": "its result",
}
OFFERED = {
    "input": ["YOUR ANSWER"],
    "approval": ["yes", "no"],
    "happened": ["yes", "no"],
    "gate": ["ok"],
    "call": ["ITS RESULT"],
}
#: `--happened no` repeats a tool call. This limit keeps a call that always times out from being repeated for ever.
MOST_ATTEMPTS = 3
#: The longest line, in bytes, that a Linux terminal accepts. It drops the rest.
LONGEST_LINE = 4095
POLL_SECONDS = 0.02


def is_attended() -> bool:
    """Whether a person at a terminal can be asked."""
    return err.terminal and os.isatty(0)


def show_question(stream: Stream, question: Question) -> None:
    stream.say(("? ", "bold magenta"), (who(question.path), "bold"), (f"  {question.kind} {question.id}", "dim"))
    stream.quote(question.text)
    for name, value in (question.arguments or {}).items():
        stream.quote(f"{name} = {json.dumps(value, ensure_ascii=False)}", 4, "cyan")
    if question.kind == "approval" and question.arguments:
        stream.say(("  to approve with other arguments: yes NAME=VALUE ...", "dim"))


def list_questions(stream: Stream, questions: Sequence[Question], run_id: str, journal: str | None) -> None:
    if not questions:
        err.say(f"run {run_id} has no open question")
    for question in questions:
        show_question(stream, question)
        for offered in OFFERED[question.kind]:
            stream.say(command("answer", journal, run_id, question.id, offered))


class Prompter:
    """Gets answers from `--happened`, or from the person at the terminal. An answer of None leaves the run waiting."""

    def __init__(
        self, progress: Progress, happened: bool | None, check_call: Callable[[str, dict[str, Any]], None]
    ) -> None:
        self._progress, self._happened, self._check_call = progress, happened, check_call
        self._attended = is_attended()
        self._attempts: dict[str, set[str]] = defaultdict(set)

    async def ask(self, question: Question) -> Any:
        if question.kind == "happened" and self._happened is not None:
            attempts = self._attempts[repr((question.path, question.tool, question.arguments))]
            attempts.add(question.text)  # the text includes the attempt's number
            if self._happened or len(attempts) <= MOST_ATTEMPTS:
                return self._happened
        if not self._attended:
            return None
        async with self._progress.paused():
            _discard_typeahead()
            show_question(err, question)
            while (text := await self._read(f"{PROMPTS[question.kind]} > ")) is not None:
                try:
                    if text:
                        return self._checked(question, parse_answer(question, text))
                except InputError as error:
                    err.say(error.cause)
                    _discard_typeahead()
        self._attended = False
        return None

    def _checked(self, question: Question, answer: Any) -> Any:
        if isinstance(answer, Approve):
            self._check_call(question.tool or "", (question.arguments or {}) | answer.changes)
        return answer

    async def _read(self, prompt: str) -> str | None:
        err.say((prompt, "bold magenta"), end="")
        typed = b""
        try:
            typed = _read_paste(await _read_line())
        finally:
            if not typed.endswith(b"\n"):
                err.say()
        if len(typed.partition(b"\n")[0]) >= LONGEST_LINE:
            err.say(
                "the terminal truncated that line; split it into shorter lines, or press Ctrl-D and use `moot answer`"
            )
            return ""
        return typed.decode(sys.stdin.encoding, "replace").strip() if typed else None


async def _read_line() -> bytes:
    """Read a line from the terminal.

    A read cannot be cancelled, so it starts only when there is input. An abandoned read would take the line that is
    typed at the next prompt.
    """
    if sys.platform == "win32":
        while not msvcrt.kbhit():
            await asyncio.sleep(POLL_SECONDS)
        # Unbuffered, because a thread that holds the buffer's lock would abort the interpreter at exit.
        return cast(bytes, await threads.call(cast(Any, sys.stdin.buffer).raw.readline))
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([0], [], [], 0)[0]:
            await asyncio.sleep(POLL_SECONDS)
        elif more := os.read(0, 65536):
            line += more
        else:
            break
    return line


def _discard_typeahead() -> None:
    """Discard what was typed before a question was shown, so that it cannot answer the question or approve a call."""
    if sys.platform == "win32":
        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        termios.tcflush(0, termios.TCIFLUSH)


def _read_paste(typed: bytes) -> bytes:
    """Return the line `typed`, with any further lines that were pasted with it.

    This does not run on a thread, because an exit could then leave the terminal's settings changed.
    """
    if typed and sys.platform != "win32":
        settings = termios.tcgetattr(0)
        tty.setcbreak(0, termios.TCSANOW)  # this makes a last line with no newline readable
        try:
            while select.select([0], [], [], 0.03)[0] and (more := os.read(0, 65536)):
                typed += more.replace(b"\r", b"\n")
        finally:
            termios.tcsetattr(0, termios.TCSANOW, settings)
    return typed
