"""What makes an answer acceptable: its type, and the agent's checks."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from moot.core import _threads as threads
from moot.core._data import as_text
from moot.core._errors import InputError
from moot.core._messages import Message
from moot.core._names import nearest
from moot.core._patterns import lazy
from moot.core._schemas import Shape, problems
from moot.core._sketches import sketch
from moot.core._wording import Wording
from moot.runtime._context import Context, step_of
from moot.runtime._effects import recorded
from moot.runtime._steps import Step
from moot.tools._functions import Function

#: Services enforce a schema only for an object, so any other type is wrapped in an object under this key.
WRAPPER = "value"
_WRAPPED = lazy(rf"""\{{\s*+["'“]?{WRAPPER}["'”]?\s*+[:：]""")
_STARTS_AS_JSON = lazy(r"""(?:```\w*+\s*+)?[\[{]\s*+["'“\[{]""")
#: Matches a reply that ends by closing a JSON value. A code fence or a full stop may follow.
_ENDS_IN_JSON = lazy(r"[\]}][\s`*.。]*+\Z")
#: Matches a reply that attempts JSON. A brace in a formula does not match.
_TRIES_JSON = lazy(r"""\{\s*+["'“]|\A[\s`]*+(?:json\s*+)?[\[{]""")
#: If the output type allows any text, a reply without JSON counts as the answer only up to this many characters.
LONGEST_BARE_TEXT = 40
_SENTENCE = lazy(r"[.!?,;:]\s|[。！？，；：\n]|[.!?]\Z")


class Rejected(Exception):
    """Raise this to send an answer back. The model is told the exception's text, and answers again."""


class Mismatched(Rejected):
    """The answer does not match the output type."""


class Echoed(Rejected):
    """An answer is only a line that moot itself wrote."""


class Unfinished(Exception):
    """The model has reasoned, and has not ended with its answer."""


class Output:
    def __init__(self, hint: Any, checks: Sequence[Callable[..., Any]], owner: str) -> None:
        if not isinstance(checks, list | tuple):
            raise InputError(f"the checks of {owner} must be a list of functions, not {checks!r}")
        #: The checks by unique name, even for lambdas, so that no check gets another check's recorded verdict.
        self._checks: dict[str, Function] = {}
        for position, check in enumerate(map(Function, checks), 1):
            self._checks[f"{check.name} {position}" if check.name in self._checks else check.name] = check
        self._shape = None if hint in (str, None) else Shape(hint, f"the output of {owner}")
        self.schema = self._shape.schema if self._shape else None
        self._wrapped = (
            self.schema is not None and "properties" not in self.schema and self.schema.get("type") != "object"
        )
        if self.schema is not None and self._wrapped:
            inner = dict(self.schema)
            definitions = {"$defs": inner.pop("$defs")} if "$defs" in inner else {}
            self.schema = {"type": "object", "properties": {WRAPPER: inner}, "required": [WRAPPER], **definitions}

    @cached_property
    def sketch(self) -> str:
        return sketch(self.schema or {})

    def instructions(self, wording: Wording, *, think_first: bool) -> str:
        if self.schema and think_first:
            return wording("output.think_first", shape=self.sketch)
        return wording("output.at_once", schema=as_text(self.schema)) if self.schema else ""

    @property
    def takes_any_text(self) -> bool:
        """Whether nothing here can send an answer back or change it."""
        return not (self._shape or self._checks)

    def restore(self, value: Any) -> Any:
        """A recorded output as a value of its type, if it is one."""
        with suppress(ValueError):
            return self._shape.coerce(value) if self._shape else value
        return value

    def shown(self, value: Any) -> str:
        """A value as the model should write it."""
        return as_text({WRAPPER: value} if self._wrapped else value)

    async def accept(self, ctx: Context, text: str, *, worked: bool = False) -> Any:
        """Parse and check an answer, and return its value. `worked` says that the model was asked to reason first."""
        if not text.strip():
            raise Rejected(ctx.wording("agent.empty_answer"))
        if worked and not self._ends_with_an_answer(text.strip()):
            raise Unfinished
        try:
            value = self._parse(self._shape, text) if self._shape else text
        except ValueError as error:
            if worked and not _TRIES_JSON.search(text) and "```" not in text:
                raise Unfinished from None
            raise Mismatched(ctx.wording("output.mismatch", problems=problems(error))) from None
        if reasons := [reason for named in self._checks.items() if (reason := await _check(ctx, *named, value))]:
            raise Rejected("\n".join(reasons))
        return value

    def _ends_with_an_answer(self, text: str) -> bool:
        """Whether the reply ends with an answer.

        A value that is followed by more words may be only a step of the reasoning, or a value that the model rejects.
        """
        if _ENDS_IN_JSON.search(text):
            return True
        if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
            return True
        if "{" in text or "[" in text or "```" in text:
            # Accept only a reply that is all JSON and was never closed.
            return bool(_TRIES_JSON.match(text)) and not re.search(r"[\]}`]", text.lstrip("`"))
        return not self._allows_any_text or (len(text) <= LONGEST_BARE_TEXT and not _SENTENCE.search(text))

    @cached_property
    def _allows_any_text(self) -> bool:
        schema = self._shape.schema if self._shape else {}
        choices = schema.get("anyOf", [schema])
        return any(
            each.get("type", "string") == "string" and not each.keys() & {"enum", "const", "$ref"} for each in choices
        )

    def _parse(self, shape: Shape, text: str) -> Any:
        if not self._wrapped:
            return shape.parse(text)
        bare, is_text = text.strip(), shape.schema.get("type") == "string"
        # Damaged JSON must not pass for plain text where the type allows text as well.
        if _WRAPPED.search(bare) or (not is_text and _STARTS_AS_JSON.match(bare)):
            return shape.parse(text, WRAPPER)
        json_error = None
        if bare[:1] in '[{`"' or not is_text:
            try:
                return shape.parse(text, WRAPPER)
            except ValueError as error:
                json_error = error
        try:
            return _read_bare(shape, bare)
        except ValueError:
            if json_error and ("[" in bare or "{" in bare):
                raise json_error from None
            raise


def _read_bare(shape: Shape, text: str) -> Any:
    """An answer that is not JSON: a text, a choice or a number."""
    try:
        value = shape.adapter.validate_python(text)
    except ValueError:
        text = text.strip("\"'`*").rstrip(".。!！\"'`*")
        choices = [each for each in shape.schema.get("enum", ()) if isinstance(each, str)]
        value = shape.adapter.validate_python(nearest(text, choices))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("it must be a finite number")
    return value


async def _check(ctx: Context, name: str, check: Function, value: Any) -> str | None:
    """A check passes by returning None or True. It objects with a reason, with False, or by raising ValueError."""

    async def perform(step: Step) -> str | None:
        signature = check.signature
        args, kwargs = signature.bind(signature.from_task([Message(value)]), lambda: Context(step))
        try:
            verdict = await threads.call(check.function, *args, **kwargs)
        except (ValueError, AssertionError) as error:
            verdict = str(error) or False
        if isinstance(verdict, str | list | tuple | dict | None):
            return as_text(verdict) if verdict else None
        return None if verdict else ctx.wording("agent.failed_check", check=check.description or check.name)

    reason: str | None = await recorded(step_of(ctx), "check", name, value, perform)
    return reason
