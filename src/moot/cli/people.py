"""A run's questions: shown, asked in place, and what a typed answer means."""

import asyncio
import json
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

from moot import InputError, Question
from moot.cli.progress import Progress
from moot.cli.terminal import Stream, command, err, who
from moot.runtime import threads

WORDS = dict.fromkeys(("yes", "y", "ok", "是", "好", "同意"), True) | dict.fromkeys(("no", "n", "否", "不"), False)
PROMPTS = {
    "input": "answer",
    "approval": "yes, no, or why not",
    "happened": "yes or no",
    "gate": "ok, or what to change",
}
OFFERED = {"input": ["YOUR ANSWER"], "approval": ["yes", "no"], "happened": ["yes", "no"], "gate": ["ok"]}
#: `--happened no` makes a call again. One that times out every time must not be made for ever.
MOST_ATTEMPTS = 3


def meaning(question: Question, text: str) -> Any:
    word = WORDS.get(text.strip().casefold())
    if question.kind == "happened" and word is None:
        raise InputError(f"question {question.id} takes yes or no, not {text!r}")
    return text if question.kind == "input" or word is None else word


def describe(stream: Stream, question: Question) -> None:
    stream.say(("? ", "bold magenta"), (who(question.path), "bold"), (f"  {question.kind} {question.id}", "dim"))
    stream.quote(question.text)
    for name, value in (question.arguments or {}).items():
        stream.quote(f"{name} = {json.dumps(value, ensure_ascii=False)}", 4, "cyan")


def list_questions(stream: Stream, questions: Sequence[Question], run_id: str, journal: str | None) -> None:
    if not questions:
        err.say(f"run {run_id} has no open question")
    for question in questions:
        describe(stream, question)
        for offered in OFFERED[question.kind]:
            stream.say(command("answer", journal, run_id, question.id, offered))


class Asker:
    """Answers from `--happened`, or from the person at the terminal. None leaves the run waiting."""

    def __init__(self, progress: Progress, happened: bool | None) -> None:
        self._progress, self._happened = progress, happened
        self._attended = err.terminal and os.isatty(0)
        self._attempts: dict[str, set[str]] = defaultdict(set)
        self._line: asyncio.Task[bytes] | None = None

    async def ask(self, question: Question) -> Any:
        if question.kind == "happened" and self._happened is not None:
            attempts = self._attempts[repr((question.path, question.tool, question.arguments))]
            attempts.add(question.text)  # which numbers the attempt
            if self._happened or len(attempts) <= MOST_ATTEMPTS:
                return self._happened
        if not self._attended:
            return None
        async with self._progress.paused():
            describe(err, question)
            while (text := await self._read(f"{PROMPTS[question.kind]} > ")) is not None:
                try:
                    if text:
                        return meaning(question, text)
                except InputError as error:
                    err.say(error.cause)
        self._attended = False
        return None

    async def _read(self, prompt: str) -> str | None:
        err.say((prompt, "bold magenta"), end="")
        # A read cannot be called off, so one left by a cancelled question serves the next, unless it has got its line.
        # It is unbuffered, because a thread that holds the buffer's lock would abort the interpreter at exit.
        if self._line is None or self._line.done():
            self._line = asyncio.create_task(threads.call(cast(Any, sys.stdin.buffer).raw.readline))
        line = b""
        try:
            line = await asyncio.shield(self._line)
        finally:
            if not line.endswith(b"\n"):
                err.say()
        return line.decode(sys.stdin.encoding, "replace").strip() if line else None
