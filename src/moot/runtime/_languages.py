"""Which language the built-in texts of a running member are in."""

from collections.abc import Sequence

from moot.core._messages import Message
from moot.core._wording import SAMPLE, Language, Wording, language_of
from moot.runtime._steps import Invocation

#: The most messages of a task that are read to detect its language.
MOST_SAMPLED = 3
#: A first paragraph of fewer bytes than this is only a heading.
SHORTEST_REQUEST = 16


def wording_of(invocation: Invocation, instructions: str | None = None) -> Wording:
    """The built-in texts for a member. Pass `instructions` if an agent computes them with a function."""
    return invocation.hooks.wording(_language(invocation, language_of(instructions) if instructions else None))


def _language(invocation: Invocation, computed: Language | None = None) -> Language:
    """A member's language.

    It is Chinese if the instructions, the task or the conversation's first task is. Otherwise, a member with no
    instructions has its caller's language.
    """
    own, past = computed or invocation.member.language, invocation.conversation
    if own == "zh" or "zh" in (invocation.task_language(_asked_in), past and _asked_in(past.pinned)):
        return "zh"
    return _language(invocation.caller) if invocation.caller and not own else "en"


def _asked_in(task: Sequence[Message]) -> Language | None:
    """The language of a task's request. The material that follows the request may be in another language."""
    for message in sorted(task[:MOST_SAMPLED], key=lambda message: bool(message.file)):
        text = message.text[:SAMPLE]
        opening = text.partition("\n\n")[0]
        if language := language_of(opening if len(opening.encode()) >= SHORTEST_REQUEST else text):
            return language
    return None
