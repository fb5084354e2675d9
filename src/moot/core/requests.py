"""What is sent to a model and what comes back, in no service's dialect."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

from moot.core._data import decode, digest, encode, is_object
from moot.core._errors import InputError, describe
from moot.core._images import Size, image_size
from moot.core._messages import Part, join
from moot.core._usage import Usage

CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
#: The tokens that an image is assumed to fill in a model's window. A budget reserves by the image's size instead.
IMAGE_TOKENS = 2000
#: In a user turn's `extra`: its images came from tools, so a model that cannot see images is sent a note instead.
FROM_TOOLS = "from_tools"
#: See `Setup.stage`.
Stage = Literal["", "work", "bind"]


class ToolCall(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A model's request to run one tool. It is an item of `Reply.calls`.

    A custom model returns it, as in `Reply(calls=[ToolCall("call_1", "weather", '{"city": "Hangzhou"}')])`.
    """

    #: Identifies the call. The tool's result has this id as its `tool_call_id`.
    id: str
    #: The name of a tool in `request.tools`.
    name: str
    #: The arguments: a JSON object as text, not a dict.
    arguments: str

    def repeats(self, other: "ToolCall") -> bool:
        """Return whether this call has the same id, name and arguments as `other`. A gateway may send a call twice."""
        if not self.id or (self.id, self.name) != (other.id, other.name):
            return False
        comparable = is_object(self.arguments) and is_object(other.arguments)
        return decode(self.arguments) == decode(other.arguments) if comparable else self == other


class ToolSpec(msgspec.Struct, frozen=True):
    """The definition of a tool, as it is sent to a model."""

    #: A name that every service accepts: at most 64 ASCII letters, digits, `_` and `-`.
    name: str
    #: Tells the model what the tool does.
    description: str
    #: The JSON Schema of the arguments.
    parameters: dict[str, Any]


class Turn:
    """One message of a model's conversation, linked to the turns before it.

    `before` is the previous turn, or None. `role` is "user", "assistant" or "tool". `parts` is text, or pairs of a
    sender and a text. `calls` are an assistant's tool calls.

    A turn never changes. Its `digest` is a hash of the whole chain, so recording a turn costs the same however long the
    conversation is.
    """

    __slots__ = (
        "before",
        "call_id",
        "calls",
        "counted",
        "digest",
        "extra",
        "image_sizes",
        "parts",
        "role",
        "scrubbed",
        "size",
        "tokens",
        "wire",
    )

    def __init__(
        self,
        before: "Turn | None",
        role: Literal["user", "assistant", "tool"],
        parts: str | Sequence[Part],
        calls: Sequence[ToolCall] = (),
        call_id: str = "",
        extra: dict[str, Any] | None = None,
    ) -> None:
        self.before = before
        self.role = role
        self.parts: Sequence[Part] = (("", parts),) if isinstance(parts, str) else parts
        self.calls = calls
        #: For a tool's result: the call that it answers.
        self.call_id = call_id
        #: For an assistant's turn: the `extra` of the reply that it came from. For a user's: its images.
        self.extra = extra
        raw = encode((before and before.digest, role, self.parts, calls, call_id, extra))
        self.digest: str = digest(raw)
        #: Bytes in the whole chain, framing included.
        self.size: int = len(raw) + (before.size if before else 0)
        #: The width and height of each image in the whole chain.
        self.image_sizes: tuple[Size, ...] = before.image_sizes if before else ()
        if extra:
            self.image_sizes += tuple(map(image_size, self.images))
            self.size += sum(IMAGE_TOKENS - len(image) for image in self.images)
        #: The estimated tokens of the whole chain. It is 0 until the estimate is first needed.
        self.tokens = 0
        #: The service's count for the request that ended with this turn, if there has been one.
        self.counted = 0
        #: A provider may cache its encoding of the chain here, as a pair of a cache key and the bytes.
        self.wire: tuple[object, bytes] | None = None
        #: The scrubber that last read the chain, and the redacted chain that it made (None if nothing changed).
        self.scrubbed: tuple[object, Turn | None] | None = None

    @property
    def text(self) -> str:
        """The text of this turn. A part that has a sender is labelled with the sender's name."""
        parts = self.parts
        return parts[0][1] if len(parts) == 1 and not parts[0][0] else join(parts)

    @property
    def images(self) -> Sequence[str]:
        """The images in a user's turn, as `data:` URLs."""
        return self.extra.get("images", ()) if self.extra and self.role == "user" else ()

    def chain(self) -> list["Turn"]:
        """Return every turn up to and including this one, oldest first."""
        turns = []
        turn: Turn | None = self
        while turn is not None:
            turns.append(turn)
            turn = turn.before
        turns.reverse()
        return turns


class Setup(msgspec.Struct, frozen=True, omit_defaults=True):
    """The part of a `Request` that stays the same from call to call: the system prompt, tools and parameters."""

    #: The system prompt. If there is a `schema`, the prompt already asks for JSON of that shape.
    instructions: str = ""
    #: The tools that the model may call.
    tools: tuple[ToolSpec, ...] = ()
    #: The JSON Schema of the final answer, always an object. Tool calls may come first.
    schema: dict[str, Any] | None = None
    #: Parameters set by the agent or the caller. They override the model's own.
    params: dict[str, Any] | None = None
    #: How to apply the `schema`. In "work", the model reasons in words first, so the schema must not be enforced,
    #: unless the model returns its reasoning separately. In "bind", the model must give only the answer, and call no
    #: tool.
    stage: Stage = ""


def _ignore(text: str) -> None:
    pass


class Quotas(Protocol):
    """A rate limiter that keeps several processes within a service's limits."""

    async def take(self, endpoint: int, tokens: int, limits: Sequence[float]) -> Callable[[int], None]:
        """Wait until a call may be sent. Returns a function to call afterwards with the tokens really used."""


class Request(msgspec.Struct):
    """The input of one model call. A custom model's `complete` and `Middleware.on_model` both get one.

    Read `messages`, `instructions` and `tools`. To change the request in middleware, use `replace`.
    """

    #: The system prompt, the tools, the answer's schema and the parameters.
    setup: Setup
    #: The last turn of the conversation, which links to the turns before it.
    last: Turn
    #: The most output tokens, including reasoning. A budget may set this, and it overrides any other limit.
    max_tokens: int | None = None
    #: For streaming: a custom model calls this with each new piece of text, and still returns the whole text at the
    #: end. It is a normal function, so do not await it. It is not a hook for middleware.
    on_text: Callable[[str], None] = _ignore
    #: The id of the run that makes the call, so that a rate limiter can let runs take turns.
    run_id: str = ""
    #: The rate limiter that is shared between processes, if the journal's store has one.
    quotas: Quotas | None = None
    #: A model sets this to False while the request is only queued. A request that is cancelled then costs nothing.
    sent: bool = True
    #: A model sets this if an attempt gave no reply, but may be billed for this many output tokens.
    lost_output: int | None = None
    #: The model that is to answer.
    model: Any = None
    #: Whether the caller can shorten the conversation. If so, a request that nearly fills the context window is not
    #: sent, and fails as an overflow.
    compactable: bool = False
    #: Whether a fallback model can take over the call. If so, the call is not retried for long.
    has_fallback: bool = False

    @property
    def instructions(self) -> str:
        """The system prompt."""
        return self.setup.instructions

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        """The tools that the model is offered."""
        return self.setup.tools

    def replace(
        self,
        *,
        instructions: str | None = None,
        tools: Iterable[ToolSpec] | None = None,
        messages: Iterable[Mapping[str, Any]] | None = None,
        params: Mapping[str, Any] | None = None,
        model: Any = None,
    ) -> "Request":
        """Return a copy with the given parts changed.

        `messages` have the same form as `request.messages`. A system message among them replaces the instructions,
        unless you also give `instructions`. `params` are added to the existing parameters.
        """
        changes: dict[str, Any] = {}
        last = self.last
        if messages is not None:
            system, last = _read_messages(messages, last)
            changes = {} if system is None else {"instructions": system}
        if instructions is not None:
            if not isinstance(instructions, str):
                raise InputError(f"instructions= of request.replace must be text, not {instructions!r}")
            changes["instructions"] = instructions
        if tools is not None:
            changes["tools"] = tuple(tools)
            if not all(isinstance(each, ToolSpec) for each in changes["tools"]):
                raise InputError("tools= of request.replace must be ToolSpec objects, as in request.tools")
        if params is not None:
            changes["params"] = {**(self.setup.params or {}), **params}
        setup = msgspec.structs.replace(self.setup, **changes) if changes else self.setup
        return msgspec.structs.replace(self, setup=setup, last=last, model=model or self.model)

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The system prompt and the conversation, as dicts with `role` and `content` (the OpenAI chat format)."""
        system = [{"role": "system", "content": self.setup.instructions}] if self.setup.instructions else []
        return [*system, *map(plain_message, self.last.chain())]


def plain_message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.extra and turn.images:
        shown = ({"type": "image_url", "image_url": {"url": url}} for url in turn.images)
        message["content"] = [{"type": "text", "text": turn.text}, *shown]
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
    elif turn.call_id:
        message["tool_call_id"] = turn.call_id
    return message


def _read_messages(messages: Iterable[Mapping[str, Any]], original: Turn) -> tuple[str | None, Turn]:
    """Convert message dicts to a system prompt, or None, and the last turn of a chain.

    A turn that is unchanged from `original` keeps its reasoning and senders.
    """
    known = {encode(plain_message(turn)): turn for turn in original.chain()}
    system: list[str] = []
    last = None
    for message in messages:
        try:
            if message["role"] == "system":
                system.append(message["content"])
            elif (same := known.get(encode(message))) and same.before is last:
                last = same
            elif same:
                last = Turn(last, same.role, same.parts, same.calls, same.call_id, same.extra)
            else:
                last = _read_message(message, last)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"each message must have the same form as in request.messages ({describe(error)})"
            ) from None
    if last is None:
        raise InputError("a request needs at least one message in addition to the system prompt")
    return "\n\n".join(system) if system else None, last


def _read_message(message: Mapping[str, Any], before: Turn | None) -> Turn:
    role, content, images = message["role"], message.get("content") or "", []
    if role not in ("user", "assistant", "tool"):
        raise KeyError(role)
    if not isinstance(content, str):
        images = [part["image_url"]["url"] for part in content if part["type"] == "image_url"]
        content = "\n\n".join(part["text"] for part in content if part["type"] == "text")
    calls = [
        ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls", ())
    ]
    return Turn(before, role, content, calls, message.get("tool_call_id", ""), {"images": images} if images else None)


class Reply(msgspec.Struct):
    """A model's answer to one `Request`: text, tool calls, or both."""

    #: The text of the reply.
    text: str = ""
    #: The tool calls that the model asks for.
    calls: Sequence[ToolCall] = ()
    #: Whether the reply was truncated at its limit of tokens.
    cut_off: bool = False
    #: Fields that must go back to the service with this turn, such as its reasoning.
    extra: dict[str, Any] | None = None
    #: The tokens as the service counted them, or None if it gave no count. moot adds the calls and the cost.
    usage: Usage | None = None
    #: The names of the tools that the model was really offered, if middleware may have changed them.
    offered: Sequence[str] | None = None

    def replace(self, **changes: Any) -> "Reply":
        """Return a copy with some fields changed, as in `reply.replace(text="...")`."""
        return msgspec.structs.replace(self, **changes)


class ChatModel(Protocol):
    """The protocol of a model. Any object with a `complete` method is a model.

    moot also uses these attributes, if the object has them:

    | Attribute | Meaning |
    |---|---|
    | `name` | The model's name |
    | `params` | Anything else that affects the replies, as JSON data |
    | `price` | A `Price`, or any object with the same `cost` and `currency` |
    | `max_tokens`, `window` | The longest reply, and the size of the context window |
    | `cache`, `fallbacks`, `retries` | The same as for `Model` |
    | `seed` | The random seed, if every reply uses the same seed |
    | `backoff` | The first pause before a retry, in seconds |
    | `check()` | Raises `InputError` if the model cannot be called at all |
    """

    def complete(self, request: Request) -> Awaitable[Reply | str]:
        """Make one attempt to answer `request`, and return a `Reply` or text.

        Raise `ModelError` if the attempt fails. moot does the retries. To stream, call `request.on_text` with each new
        piece of text.
        """


#: A model, or the name of one. None leaves the choice to the run.
ModelLike = str | ChatModel | None
