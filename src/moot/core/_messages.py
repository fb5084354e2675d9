"""What members say to each other."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from moot.core._data import as_text, encode
from moot.core._errors import InputError

USER = "user"
MAX_METADATA_BYTES = 16 * 1024
_IMAGE = re.compile(r"data:image/[\w.+-]+;base64,[A-Za-z0-9+/]++=*\Z")


class Message(msgspec.Struct):
    """Text or a typed value, with its sender. Tasks and answers are made of messages."""

    #: The text, or a typed value.
    content: Any
    #: The name of the member that said it, or "user".
    sender: str = USER
    #: "user" for a caller's message, or "assistant" for a member's message.
    role: str = "user"
    #: JSON data for your own code and for routing, at most 16 KB. No model sees it. An agent's answer carries the
    #: metadata of its task, except inside a team that reads each turn's metadata, such as `GroupChat`.
    metadata: dict[str, Any] = msgspec.field(default_factory=dict)
    #: A random id, which tells apart messages with the same content.
    id: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
    #: When the message was made, in seconds since the epoch.
    time: float = msgspec.field(default_factory=time.time)
    #: The name of the file that the content was read from.
    file: str | None = None
    #: The member that it is addressed to. An addressed message always shows its sender.
    to: str | None = None

    def __post_init__(self) -> None:
        if self.metadata and (size := len(encode(self.metadata))) > MAX_METADATA_BYTES:
            raise InputError(
                f"a message's metadata takes {size:,} bytes, and the limit is {MAX_METADATA_BYTES:,}; "
                "put large values in its content or in shared state"
            )

    @property
    def text(self) -> str:
        """The content as text. A typed value becomes JSON, and an image becomes "(image)"."""
        return "(image)" if self.image else as_text(self.content)

    @property
    def image(self) -> str | None:
        """The content, if the whole content is a `data:image/...;base64,` URL. Otherwise None."""
        content = self.content
        return content if type(content) is str and content[:11] == "data:image/" and _IMAGE.match(content) else None

    def signed(self, sender: str) -> "Message":
        """Return the same message with `sender` as its sender."""
        return self if sender == self.sender else msgspec.structs.replace(self, sender=sender, role="assistant")


#: A piece of a turn: who said it (empty where that needs no label), and what.
Part = tuple[str, str]


def label(messages: Sequence[Message], *, always: bool = False) -> list[Part]:
    """Pair each message's text with its sender's name.

    The first name is left empty if it is the user's, or if there is only one message and `always` is false.
    """
    parts = [(message.sender, message.text) for message in messages]
    if parts and (parts[0][0] == USER or (len(parts) == 1 and not always)):
        parts[0] = ("", parts[0][1])
    return parts


def join(parts: Iterable[Part]) -> str:
    """Join pairs of a sender and a text into one text. Each text is labelled with its sender, unless that is empty."""
    return "\n\n".join(
        (f"{sender}:\n{text}" if "\n" in text else f"{sender}: {text}") if sender else text for sender, text in parts
    )


def contents(messages: Sequence[Message]) -> Any:
    """Return messages as an output: the content of a single message, or else a list of the contents."""
    return messages[0].content if len(messages) == 1 else [message.content for message in messages]


def render(messages: Sequence[Message]) -> str:
    """Return messages as one text. If there are several, they are labelled with their senders."""
    return join(label(messages))


def fingerprint(task: Sequence[Message]) -> bytes:
    """Return bytes that are equal for two tasks with the same senders, contents and metadata."""
    return encode([(message.sender, message.content, message.metadata) for message in task])
