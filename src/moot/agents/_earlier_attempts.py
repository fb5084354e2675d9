"""Telling an agent that is tried again what it has already done."""

from moot.core._data import as_text
from moot.core._messages import Message
from moot.core._tokens import clip
from moot.runtime._context import Context, step_of

TOKENS_EACH = 150


def already_done(ctx: Context) -> list[Message]:
    """A message that lists the side effects of the agent's earlier attempts, unless there were none."""
    invocation = step_of(ctx).invocation
    # An agent that continues from its own view can already see its earlier calls.
    has_own_view = ctx.view or (invocation.ledger.is_sent_back and ctx.past)
    if has_own_view or not invocation.ledger.inherited:
        return []
    lines, log = [], invocation.execution.log
    for call in invocation.ledger.earlier_side_effects():
        start = log.start(call.number)
        result = (
            clip(as_text(log.get(call.output[0])), TOKENS_EACH)
            if call.output
            else ctx.wording("agent.perhaps_unfinished")
        )
        lines.append(f"- {start.name}({clip(as_text(log.get(start.input)), TOKENS_EACH)}) -> {result}")
    text = ctx.wording("agent.already_done", calls="\n".join(lines))
    return [Message(text, ctx.wording("agent.already_done_label"))] if lines else []
