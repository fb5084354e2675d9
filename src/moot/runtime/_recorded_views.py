"""What a member remembers of a turn that it finished in an earlier execution, if its edited code cannot replay it."""

from msgspec.structs import replace

from moot.core._conversations import Conversation, Transcript, with_pinned
from moot.core._messages import render
from moot.core.requests import Turn
from moot.journal._entries import is_model_call
from moot.runtime._history import History


def recorded_view(history: History, agent: int) -> Turn | None:
    """An agent's last request, and its answer."""
    log = history.log
    for step in reversed(history.children.get(agent, ())):
        start, end = log.start(step), history.outcomes.get(step)
        if is_model_call(start) and len(start.input) < 5 and end and end.status == "done":
            reply = log.reply(end.output)
            text = render(log.unpack(history.outcomes[agent].output)) if reply.calls else reply.text
            return Turn(log.turn(start.input[1]), "assistant", text, extra=None if reply.calls else reply.extra)
    return None


def recorded_members(history: History, member: int, before: Conversation) -> dict[str, Conversation]:
    """The conversations of the members inside `member`, each as its last finished run left it."""
    log, found = history.log, {}
    for step in history.children.get(member, ()):
        start, end = log.start(step), history.outcomes.get(step)
        if start.kind in ("agent", "team") and end and end.status == "done":
            own = before.members.get(start.name) or Conversation(name=start.name, user=before.user)
            task = history.task_taken_by(step)
            found[start.name] = replace(
                own,
                transcript=Transcript(own.transcript, [*task, *log.unpack(end.output)]),
                view=recorded_view(history, step) if start.kind == "agent" else None,
                pinned=with_pinned(own.pinned, task) if start.kind == "agent" else own.pinned,
                unheard=(),
                members=own.members | recorded_members(history, step, own),
            )
    return found
