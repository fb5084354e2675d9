"""An agent's view of a conversation. Its own turns have the assistant role, and all others merge into user turns."""

import re
from collections.abc import Sequence
from itertools import groupby, takewhile

from moot.core._conversations import Conversation
from moot.core._messages import USER, Message, Part, label
from moot.core._reasoning import INLINE_REASONING
from moot.core._wording import Wording
from moot.core.requests import FROM_TOOLS, Reply, ToolCall, Turn


def opening(name: str, past: Conversation | None, task: Sequence[Message], wording: Wording, labelled: bool) -> Turn:
    """Return the view with which an agent starts a task. An existing view is only extended at its end."""
    view, heard = past.view if past else None, list[Message]()
    for mine, group in groupby(past.unheard if past else (), lambda message: message.sender == name):
        if mine and heard:
            view = Turn(
                _heard(view, heard, wording, True),
                "assistant",
                "\n\n".join(m.text for m in group) or wording("agent.blank"),
            )
            heard = []
        else:
            heard += group
    return _heard(view, [*heard, *task], wording, past is not None or labelled or task[0].to is not None)


def with_steering(view: Turn, texts: Sequence[str], wording: Wording) -> Turn:
    return _with_parts(view, [(wording("agent.user_label"), text) for text in texts])


def with_note(view: Turn, text: str) -> Turn:
    return _with_parts(view, [("", text)])


def _with_parts(view: Turn, parts: Sequence[Part]) -> Turn:
    """Add the parts as a user turn. They join a final user turn, because some services refuse two in a row."""
    if view.role == "user":
        return Turn(view.before, "user", [*view.parts, *parts], extra=view.extra)
    return Turn(view, "user", parts)


def _heard(view: Turn | None, messages: Sequence[Message], wording: Wording, labelled: bool) -> Turn:
    # In Chinese, none of the user's opening messages gets a label, because a weak model copies the label.
    opening = len([*takewhile(lambda message: message.sender == USER and wording.language == "zh", messages)])
    parts = [("", message.text) for message in messages[:opening]]
    for sender, text in label(messages, always=labelled)[opening:]:
        parts.append((wording("agent.user_label") if sender == USER else sender, text))
    images = [image for message in messages if (image := message.image)]
    empty = not any(sender or text.strip() for sender, text in parts)
    return Turn(view, "user", wording("agent.begin") if empty else parts, extra={"images": images} if images else None)


def with_reply(view: Turn, reply: Reply, text: str, calls: Sequence[ToolCall] = ()) -> Turn:
    extra = reply.extra
    if extra and INLINE_REASONING in extra:
        extra = {key: value for key, value in extra.items() if key != INLINE_REASONING} or None
    return Turn(view, "assistant", text, calls, extra=extra)


def with_images(view: Turn, images: Sequence[str], wording: Wording) -> Turn:
    """Add the images from tool results in a separate user turn. Most services accept images only from the user."""
    return (
        Turn(view, "user", wording("calls.images"), extra={"images": [*images], FROM_TOOLS: True}) if images else view
    )


def without_label(text: str, name: str, view: Turn | None = None) -> str:
    """Remove the speaker's own `name` from the start of an answer.

    A model may copy such a label from the other members' messages. If the speaker's `view` is given and shows no
    labels, the text is returned unchanged.
    """
    if name not in text[: len(name) + 8]:
        return text
    own = re.escape(name)
    label = rf"[ \t]*(?:\*\*{own}[:：]\*\*|(?:\*\*{own}\*\*|\[{own}\]|【{own}】|{own})(?::(?=\s)|：))\s*"
    found = re.match(rf"\s*(?:{label})+", text)
    if not found or (view and not any(sender for turn in view.chain() for sender, _ in turn.parts)):
        return text
    rest = text[found.end() :]
    # Where later lines have labels too, the answer is a dialogue or a form, and the name is its first label.
    is_field = "\n" not in found[0].lstrip() and re.match(r"[^\n]*\n+[*\[【]*\w{1,24}[*\]】]*(?::[*\s]|：)", rest)
    return text if is_field or re.search(rf"\n{label}", rest) else rest
