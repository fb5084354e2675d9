"""Compaction of an agent's view. It is rare and removes much at once, since it resets the service's prefix cache."""

from collections.abc import Awaitable, Callable, Sequence

from moot.core._messages import Message, Part, join
from moot.core._tokens import clip, estimate
from moot.core._wording import Wording
from moot.core.requests import IMAGE_TOKENS, Turn

SMALL_FILE = 300
#: A function that takes instructions and the messages to summarise. It returns the summary, or None if it cannot.
Summarise = Callable[[str, list[Message]], Awaitable[str | None]]


def shelve(view: Turn, files: Sequence[Message], store: Callable[[str, str], str]) -> Turn | None:
    """Move the largest files out of the view until it is half as long. Return None if that saves a quarter or less.

    `store` saves a file, and returns the note to show in its place.
    """
    turns = view.chain()
    shown = {text for turn in turns for _, text in turn.parts}
    notes, size = {}, view.size
    for file in sorted((file for file in files if file.text in shown), key=lambda file: -len(file.text)):
        if size > view.size / 2 and len(file.text) > SMALL_FILE and file.text not in notes:
            notes[file.text] = store(file.sender, file.text)
            size -= len(file.text.encode())
    return _with(turns, notes) if size < view.size * 3 / 4 else None


def shrink(view: Turn, less: Callable[[str], str]) -> Turn | None:
    """If one tool result is most of the view, return the view with that result shortened by `less`."""
    turns = view.chain()
    largest = max((turn.text for turn in turns if turn.role == "tool"), key=len, default="")
    return _with(turns, {largest: less(largest)}) if len(largest.encode()) > max(view.size * 0.6, 1000) else None


def _with(turns: Sequence[Turn], changes: dict[str, str]) -> Turn | None:
    view = None
    for turn in turns:
        parts = [(sender, changes.get(text, text)) for sender, text in turn.parts]
        view = Turn(view, turn.role, parts, turn.calls, turn.call_id, turn.extra)
    return view


def without_old_files(pinned: Sequence[Message], task: Sequence[Message], room: int) -> list[Message]:
    """Return `pinned` without the older files and images of earlier turns. The latest that fit in `room` are kept."""
    kept, own = [], {*map(id, task)}
    for message in reversed(pinned):
        if (message.file or message.image) and id(message) not in own:
            room -= IMAGE_TOKENS if message.image else min(len(message.text.encode()), 3 * SMALL_FILE)
            if room < 0:
                continue
        kept.append(message)
    return kept[::-1]


async def compact(
    view: Turn,
    first: Sequence[Message],
    latest: Sequence[Message],
    reminder: str,
    summarise: Summarise,
    wording: Wording,
) -> Turn | None:
    """Return a view of the task, a summary and the latest quarter of the turns. None if there is too little to drop.

    `first` and `latest` are the messages to keep whole: those that began the conversation, and the current task.
    """
    turns = view.chain()
    # The turns that are kept start with an assistant turn, so that no tool call is separated from its result.
    starts = [n for n, turn in enumerate(turns) if turn.role == "assistant"]
    tails = [n for n in starts if view.size - turns[n - 1].size <= view.size / (2 if n == starts[-1] else 4)]
    cut = tails[0] if tails else len(turns)
    opening, pinned = {message.text for message in first}, {message.text for message in latest}
    notes = wording("context.shelved").partition("$")[0] or "\0"
    shelved = [text for turn in turns if turn.role == "user" for _, text in turn.parts if text.startswith(notes)]
    opening.update(shelved[-max(len(first), 1) :])
    before: list[Part] = []
    after: list[Part] = []
    dropped: list[Part] = []
    labels = {"assistant": wording("context.you"), "tool": wording("context.result"), "user": "user"}
    for turn in turns[:cut]:
        for sender, text in turn.parts:
            if turn.role == "user" and (text in opening or text in pinned):
                (before if text in opening else after).append((sender, text))
                opening.discard(text)
                pinned.discard(text)
            elif text:
                dropped.append((sender or labels[turn.role], text))
        dropped += [(wording("context.you_called"), f"{call.name}({call.arguments})") for call in turn.calls]
    lost = join(dropped)
    if len(lost.encode()) < view.size / 10 and turns[cut - 1].size - len(join(before + after).encode()) < view.size / 4:
        return None
    size = estimate(lost)
    # The texts stay separate messages, because the journal already holds each of them.
    heard = [Message(clip(text, size // 2 + 100), sender) for sender, text in dropped]
    brief = wording("context.summarise_task", words=min(size // 8 + 20, 1000), task=clip(join(before), 300))
    summary = await summarise(brief, heard)
    summary = summary and wording("context.summary", summary=clip(summary, max(size // 4, 50)))
    middle = summary or wording("context.dropped")
    images = [*dict.fromkeys(image for message in (*first, *latest) if (image := message.image))]
    shown = {"images": images} if images else None
    compacted = Turn(None, "user", [*before, ("", f"{middle}\n\n{reminder}".strip()), *after], extra=shown)
    for turn in turns[cut:]:
        compacted = Turn(compacted, turn.role, turn.parts, turn.calls, turn.call_id, turn.extra)
    return compacted if compacted.size < view.size * 0.95 else None
