"""A move at a blackboard: the type that a model is asked for, and how a move in plain words is read."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from moot.ext import Message, decode, enum_schema
from moot.teams import _steering as steering

Action = Literal["propose", "extend", "challenge", "endorse"]
_VERBS: dict[Action, str] = {
    "challenge": "challenges?|object to|oppose|reject|disagree with"
    "|(?:do not|don't|cannot) (?:endorse|support|agree with)"
    "|反对|反對|质疑|質疑|不同意|不赞成|不贊成|不支持",
    "extend": "extends?|build on|add to|补充|補充|扩展|擴展",
    "endorse": "endorses?|support|approve|accept|agree (?:with|to|on)|vote for"
    "|同意|赞成|贊成|赞同|贊同|支持|认可|認可|附议",
}
_IN_WORDS = re.compile(
    r"\W*+(?:I (?:also |fully )?|我们?(?:也|完全)?)?(?:"
    + "|".join(f"(?P<{action}>{verbs})" for action, verbs in _VERBS.items())
    + r")[\s:：*]*+(?:proposal |提案|方案)?[\s*\[【]*+(?P<about>[pｐ]\d++)(?![a-z])"
    # Punctuation, a line break, a condition or the end must follow the id. Other text may reverse the meaning, as in
    # "Accept p1 and we go bankrupt".
    r"[\]】*]*+(?:\s*+\Z|[ ]*+[\n:：,，.。;；!！—-][\s:：,，.。;；!！—]*+"
    r"|\s*+(?=if\b|provided\b|但|前提|条件))(?P<text>.*)",
    re.I | re.S,
)


@dataclass
class Move:
    action: Action
    about: str = ""
    text: str = ""


@lru_cache(maxsize=256)
def move_type(actions: Sequence[Action], ids: Sequence[str]) -> Any:
    """Return a move type whose schema offers only these actions and ids. Others still parse, for the board to check."""
    from pydantic import WithJsonSchema, create_model

    def require_all(schema: dict[str, Any]) -> None:
        schema["required"] = [*schema["properties"]]
        for field in schema["properties"].values():
            field.pop("default", None)

    return create_model(
        "Move",
        __config__={"json_schema_extra": require_all},
        about=(Annotated[str, WithJsonSchema(enum_schema(ids))], ""),
        action=(Annotated[Action, WithJsonSchema(enum_schema(actions))], ...),
        text=(str, ""),
    )


def in_words(text: str) -> Move | None:
    """A move such as "endorse p1" or "反对 p1：太慢", if the text opens with one."""
    if not (found := _IN_WORDS.match(text)):
        return None
    action = next(action for action in _VERBS if found[action])
    return Move(action, _id(found["about"]), found["text"].strip())


def is_plain(move: Move) -> bool:
    """Whether a move in words is unambiguous. Text after an endorsement may be reasoning that ends in an objection."""
    return move.action != "endorse" or not re.search(rf"(?i){_VERBS['challenge']}|[.!?]\s|[。！？\n].", move.text)


def read_move(message: Message) -> Move:
    """A move given by its fields, as JSON or in words. Any other text is a proposal."""
    if isinstance(message.content, str) and message.content.lstrip().startswith("{"):
        with suppress(ValueError):
            if (value := decode(message.content)).get("action") in ("propose", *_VERBS):
                message = Message(value)
    action, about, text = (steering.field(message, name) for name in ("action", "about", "text"))
    if action in ("propose", *_VERBS):
        return Move(action, _id(str(about or "")), str(text or "").strip())
    return in_words(message.text) or Move("propose", "", message.text)


def _id(written: str) -> str:
    return unicodedata.normalize("NFKC", written).strip().lower()
