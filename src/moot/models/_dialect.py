"""What the wire dialects share. A dialect turns requests into bytes, and never touches the network."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec

from moot.core._data import decode, digest, encode, is_object
from moot.core._errors import InputError, ModelError
from moot.core.requests import CAP_FIELDS, FROM_TOOLS, Reply, Request, Setup, ToolCall, Turn
from moot.models._caps import CapLimits
from moot.models._providers import Provider
from moot.models._reader import Reader

_OURS = ("model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options", "n")
#: The fields that moot adds by itself and can leave out, each with a pattern for the error that refuses it.
_OPTIONAL = {
    "stream_options": "stream_options",
    "include": r"\binclude\b|content is not supp",
    "cache_control": "cache_c",
}
_SETUPS_KEPT = 256
_NO_IMAGES = r"(?i)image|vision|multi.?modal|item type|content.{0,40}(string|type|format)|图"
_UNSEEN = "This model cannot see the images that the tools gave."
_BAD_SCHEMA = r"(?i)invalid schema|conversion failed|grammar|format\.schema|recursive|too complex"
_NO_FORMAT = _BAD_SCHEMA + r"|(response|text|output(_config)?).?format|json.?(mode|object)|schema|structured output"


class Frame(msgspec.Struct):
    """The parts of a request that depend only on its setup, and so are computed once."""

    #: Frames are looked up by the id of a setup. Holding the setup keeps its id from being reused.
    setup: Setup
    #: The model's parameters, overridden by the setup's parameters.
    params: dict[str, Any]
    #: The fields that end the body: the caps on the output, and those that must fit inside them.
    caps: dict[str, Any]
    #: The encoded body, up to its first turn.
    head: bytes = b""
    #: A hash that marks reasoning as this model's. It is set only if no other model could read that reasoning.
    seal: str = ""
    #: Everything that a turn's encoding depends on. A cached encoding is reused only for the same style.
    style: str = ""
    #: The `cache_control` value, for a service that caches a prompt only when asked.
    marker: dict[str, Any] | None = None
    #: The setup as the request gave it. The frame is looked up by this object's id, so it keeps the object alive.
    given: Setup | None = None


class Dialect(ABC):
    """Encodes the requests to one model in one API, and adapts them to what the service refuses."""

    #: The path that follows the base URL.
    path: str
    reads: type[Reader]
    cap_field: str
    #: The field for typed output. Outside Chat Completions it holds the format beside other settings.
    format_field: str
    #: The bytes that close the list of turns.
    closing = b"]"
    #: Whether reasoning is signed or encrypted in this dialect.
    sealed = True

    def __init__(
        self, provider: Provider, name: str, origin: str, params: dict[str, Any], *, stream: bool, send_reasoning: bool
    ) -> None:
        self._provider, self._name, self._origin = provider, name, origin
        self._params, self._stream, self._send_reasoning = params, stream, send_reasoning
        self._frames: dict[int, Frame] = {}
        #: The fields, and the particular formats, that the service has refused.
        self._refused: set[str | bytes] = set()
        self._limits = CapLimits()
        #: The agents' parameters under which a reply has come with reasoning.
        self._reasoning: set[bytes] = set()

    def headers(self, request: Request, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def exchange(self, request: Request) -> tuple[bytes, Reader]:
        """The body to send, and a reader for the reply."""
        frame = self._frames.get(id(request.setup)) or self._frame(request.setup)
        limit = request.max_tokens and self._limits.limit_for(request)
        tail = self._caps(frame, limit) if limit or frame.caps else frame.caps
        # Writing to the cache costs extra, so it is skipped for a single question with no tools, where it saves
        # nothing.
        if frame.marker and (request.last.before or request.setup.tools):
            tail = tail | {"cache_control": frame.marker}
        end = b"," + encode(tail)[1:] if tail else b"}"
        pieces = frame.head, self._turns(frame, request.last), self.closing, end
        seal = frame.seal and self._seal(frame, request.last)
        cap = next(filter(None, map(tail.get, CAP_FIELDS)), None)
        reader = self.reads(request.on_text, self._provider, seal, cap if isinstance(cap, int) and cap > 0 else None)
        reader.hold_to_cap(request)
        return b"".join(pieces), reader

    def _turns(self, frame: Frame, last: Turn) -> bytes:
        """Encode the whole conversation. The result is cached on the last turn, so only new turns are encoded."""
        pieces = []
        turn: Turn | None = last
        while turn is not None:
            if (wire := turn.wire) and wire[0] == frame.style:
                pieces.append(wire[1])
                turn.wire = None
                break
            extra = turn.extra if self._send_reasoning and turn.role == "assistant" else None
            ours = extra and extra.get("seal", "") == self._seal(frame, turn.before)
            unseen = turn.extra and FROM_TOOLS in turn.extra and "images" in self._refused
            sent = Turn(turn.before, "user", _UNSEEN) if unseen else turn
            pieces.append(self._turn(sent, extra if extra and ours else {}))
            turn = turn.before
        whole = b"".join(reversed(pieces))
        last.wire = frame.style, whole
        return whole

    def caps_only_the_answer(self, params: dict[str, Any]) -> bool:
        """Whether, with these parameters, the model reasons and its cap leaves that out."""
        return False

    def observe(self, request: Request, reply: Reply) -> None:
        """Learn from a reply."""
        self._limits.accepted(request)
        if reply.extra and request.setup.stage == "work" and not self._reasons_apart(request.setup):
            self._reasoning.add(encode(request.setup.params))
            self._frames.clear()

    def _reasons_apart(self, setup: Setup) -> bool:
        """Whether the model reasons apart from its answer, as its parameters or an earlier reply show."""
        params = self._params | (setup.params or {})
        thinks = params.get("enable_thinking", self._provider.thinks_by_default and self._provider.thinking_budget)
        return bool(thinks) or encode(setup.params) in self._reasoning

    def adapt(self, request: Request, body: bytes, error: ModelError) -> bool:
        """If the service refused a part of `body` that moot added, adapt later requests and return True."""
        if error.status == 429 and error.kind != "overflow":
            return False
        sent, given, complaint = decode(body), self._params | (request.setup.params or {}), error.cause
        own = [given.get(name) for name in (*CAP_FIELDS, "thinking_budget")]
        chosen = {name: sent[name] for name in (*CAP_FIELDS, "thinking_budget") if sent.get(name) not in (None, *own)}
        if self._limits.learn(request, chosen, sent, error):
            return True
        shows = "images" not in self._refused and any(FROM_TOOLS in (each.extra or ()) for each in request.last.chain())
        if shows and error.kind != "overflow" and re.search(_NO_IMAGES, complaint):
            self._refused.add("images")
            self._frames.clear()
            return True
        if error.status == 402:
            return self._limits.try_lower(request, chosen, error)
        if error.kind != "final" or error.status not in (None, 400, 422):
            return False
        shape = sent.get(self.format_field) if sent.get(self.format_field) != given.get(self.format_field) else None
        spare = [name for name, words in _OPTIONAL.items() if name not in given and re.search(words, complaint)]
        if "max_tokens" in sent and re.search(r"use .?max_completion_tokens", complaint, re.I):
            self._refused.add("max_tokens")
        elif re.search("invalid_encrypted|`signature` in", complaint) and re.search(b'(signature|ed_content)":', body):
            # The refused reasoning may be from another account. A new origin changes the seal, so that no reasoning so
            # far is sent again.
            self._origin += "+"
        elif spare and f'"{spare[0]}":'.encode() in body:
            self._refused.add(spare[0])
        elif shape and re.search(_NO_FORMAT, complaint):
            self._refused.add(encode(request.setup.schema) if re.search(_BAD_SCHEMA, complaint) else "format")
        else:
            return self._limits.try_lower(request, chosen, error)
        self._frames.clear()
        return True

    def _frame(self, setup: Setup) -> Frame:
        provider, params, caps = self._provider, {}, {}
        for name, value in (*self._params.items(), *(setup.params or {}).items()):
            if name in _OURS:
                raise InputError(f"moot sets the parameter {name!r} itself; remove it from params")
            params[name] = value
            if name in CAP_FIELDS:
                caps[self.cap_field] = value
        given = setup
        if setup.stage == "bind" and not (provider.format_with_tools or self.sealed):
            setup = msgspec.structs.replace(setup, tools=())  # the service takes a format or tools, but not both
        if not setup.tools:
            # Services refuse these parameters in a request with no tools, and agents with and without tools may share
            # one model.
            params |= {"tool_choice": None, "parallel_tool_calls": None}
        frame = Frame(setup, params, _set(caps))
        if self.sealed or provider.binds_reasoning:
            bound = (setup.instructions, setup.tools) if provider.binds_reasoning else None
            frame.seal = digest(encode((self._origin, self._name, bound)))
        frame.style = f"{self.path} {self._send_reasoning} {frame.seal} {provider.quirks} {'images' in self._refused}"
        if provider.cache_markers and "cache_control" not in self._refused:
            frame.marker = params.pop("cache_control", {"type": "ephemeral"})

        typed = setup.schema is not None and (provider.format_with_tools or not setup.tools)
        typed = typed and (setup.stage != "work" or self._reasons_apart(setup))
        schema = setup.schema if typed and not self._refused & {"format", encode(setup.schema)} else None
        fields: dict[str, Any] = {"model": self._name, "stream": self._stream or None} | self._fields(frame, schema)
        fields = {name: value for name, value in fields.items() if name not in self._refused}
        for name, value in params.items():
            if name == self.format_field and name != "response_format" and isinstance(value, dict):
                fields[name] = (fields.get(name) or {}) | value
            elif name not in CAP_FIELDS:
                fields[name] = value
        frame.head = encode(_set(fields))[:-1] + self._opening(setup)
        if len(self._frames) >= _SETUPS_KEPT:
            self._frames.clear()
        self._frames[id(given)], frame.given = frame, given
        return frame

    def _seal(self, frame: Frame, before: Turn | None) -> str:
        """Return the seal that reasoning must have to be sent back after the turn `before`.

        If the provider binds reasoning to its prompt, the seal covers the earlier turns too. Such reasoning is
        therefore never sent back after a compaction.
        """
        return frame.seal + before.digest if before and self._provider.binds_reasoning else frame.seal

    def _caps(self, frame: Frame, limit: int | None) -> dict[str, Any]:
        """Return the frame's caps with the budget's `limit` applied. That limit can change at every call."""
        return frame.caps | {self.cap_field: min(limit, self._limits.ceiling(self.cap_field))} if limit else frame.caps

    def _opening(self, setup: Setup) -> bytes:
        return b',"messages":['

    @abstractmethod
    def _fields(self, frame: Frame, schema: dict[str, Any] | None) -> dict[str, Any]:
        """The fields that we set. This may also rewrite the frame's parameters and caps."""

    @abstractmethod
    def _turn(self, turn: Turn, kept: dict[str, Any]) -> bytes:
        """Encode a turn with the separator before it. `kept` is the turn's reasoning, if that may be sent back."""

    def _tool_name(self, name: str) -> str:
        name = _legal_name(name)
        # `search` is sent as `search_`, `search_` as `search__`, and so on, so that no two names collide.
        return name + "_" if self._provider.reserved_tool and name.rstrip("_") == self._provider.reserved_tool else name

    def _legal(self, call: ToolCall) -> tuple[str, str]:
        return self._tool_name(call.name), call.arguments if is_object(call.arguments) else "{}"


@lru_cache(maxsize=1024)
def _legal_name(name: str) -> str:
    """Return a valid tool name. A model can invent any name, and services check the names in the history too."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def in_order(turn: Turn, kept: dict[str, Any]) -> Iterator[dict[str, Any] | ToolCall | tuple[str, str | None]]:
    """Yield a turn's reasoning, calls and (text, phase) pairs in the model's order. See `Reader._layout`."""
    text, calls = turn.text, list(reversed(turn.calls))
    layout: list[Any] = [*kept.get("layout", ()), [len(text), None], *[None] * len(calls)]
    for item in layout:
        if isinstance(item, dict):
            yield item
        elif item:
            said, text = text[: item[0]], text[item[0] :]
            if said.strip():
                yield said, item[1]
        elif calls:
            yield calls.pop()


def call_id(turn: Turn, id: str) -> str:
    """A call's id, legal and unique in the conversation. Some services give `f:0`, or `call_0` at every turn."""
    if re.fullmatch(r"(toolu|call)_[A-Za-z0-9_-]{16,58}", id):
        return id
    while turn.role == "tool" and turn.before:
        turn = turn.before
    return "call_" + digest((turn.digest + id).encode())


def _set(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
