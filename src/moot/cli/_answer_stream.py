"""Streams a run's final answer to standard output while the model writes it."""

from moot import MootError, Result, Run, Stopped
from moot.cli._progress import Progress
from moot.cli._terminal import clean, err, out
from moot.core._reasons import ReasonCode


class AnswerStream:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._pieces: list[str] = []
        self._is_withdrawn = False

    @property
    def is_spoiled(self) -> bool:
        """Whether withdrawn text has gone to a file or a pipe. If so, the real answer must not be written after it."""
        return self._is_withdrawn and not out.terminal

    def has_shown(self, text: str) -> bool:
        """Whether the terminal already shows this text, except perhaps for a last part that was held back."""
        return bool(self._pieces) and out.terminal and not self._is_withdrawn and text.startswith("".join(self._pieces))

    async def follow(self, run: Run) -> None:
        try:
            async for piece in run.stream_text():
                async with self._progress.answering(piece):
                    out.put(clean(piece) if out.terminal else piece)
                self._pieces.append(piece)
        except MootError as error:  # other errors are the run's own, and the code that awaits the run reports them
            if isinstance(error, Stopped) and error.reason_code is ReasonCode.WITHDRAWN:
                self._is_withdrawn = True
                async with self._progress.paused():
                    self._tell("is withdrawn: the model's reply was interrupted, or was not its final answer")

    def finish(self, result: Result | None) -> None:
        """Finish the output after the run has ended. `result` is None if the run failed."""
        self._progress.end_answer()
        is_done = result is not None and result.status == "done"
        if result and is_done and out.terminal and self._is_withdrawn:
            out.write(result.text)
        elif not out.terminal and (is_done or self._pieces) and not "".join(self._pieces).endswith("\n"):
            out.put("\n")
        if self._pieces and not (is_done or self._is_withdrawn):
            self._tell("is not a finished answer")

    def _tell(self, what: str) -> None:
        err.say((f"the text {'above' if out.terminal else 'on standard output'} {what}", "bold yellow"))
