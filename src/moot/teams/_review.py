"""The `Review` pattern: an author revises a draft until a reviewer approves it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

from moot.ext import (
    Agent,
    Chart,
    Context,
    FunctionMember,
    InputError,
    Member,
    MemberLike,
    Message,
    Phrase,
    ReasonCode,
    Result,
    Stopped,
    Traits,
    Wording,
    agrees,
    as_member,
    as_text,
    at_least,
    find_values,
    frozen,
    render,
)
from moot.teams._schema_hints import TEXT, asked_as, record
from moot.teams._steering import field

#: Where the JSON begins that follows a reviewer's reasoning.
_VERDICT_START = re.compile(r"""(?:```\w*+\s*+)?\{\s*+["'“]?(?:notes|approved)\b""")
#: Matches notes that say nothing: a blank, or the placeholder "string" from the format that the model was shown.
_NO_NOTES = re.compile(r"\W*+(?:string\W*+)?")


@dataclass(kw_only=True)
class Verdict:
    """A reviewer's decision on a draft: whether the draft is `approved`, and the `notes` for its author."""

    # In this order, so that a model gives its reasons before it decides.
    notes: str = ""
    approved: bool

    # The docstring is for people, so it is kept out of the schema that the reviewer is shown.
    __pydantic_config__: ClassVar[dict[str, Any]] = {"json_schema_extra": lambda schema: schema.pop("description")}


@frozen
class Review(Member):
    """A team in which the `author` revises a draft until the `reviewer` approves it.

    The team's output is the approved draft. After `max_rounds` drafts with no approval, the run ends as "stopped", and
    the last draft is its partial result.

    A `reviewer` that is an agent answers with a `Verdict`. If the agent rejects a draft without notes, its reasoning is
    used as the notes. Any other reviewer returns a `Verdict`, or `True` or "ok" to approve, or else its notes as text.
    """

    words_its_tasks = True
    decides_on_turns = True

    def __init__(
        self, author: MemberLike, reviewer: MemberLike, *, max_rounds: int = 3, **traits: Unpack[Traits]
    ) -> None:
        super().__init__(**traits)
        at_least(1, max_rounds=max_rounds)
        self.author, self.reviewer, self.max_rounds = as_member(author), as_member(reviewer), max_rounds
        if isinstance(self.reviewer, Agent):
            own = self.reviewer.output
            schema = self.reviewer.answers.schema or {}
            if own not in (str, None, bool) and "approved" not in schema.get("properties", {}):
                raise InputError(f"the output of {self.reviewer.name} needs a field `approved`, as a Verdict has")
            if own in (str, None):
                own = asked_as(Verdict, record({"notes": TEXT, "approved": {"type": "boolean"}}))
            self.reviewer = self.reviewer.briefed(Phrase("review.brief"), output=own)
        self.members = [self.author, self.reviewer]

    async def work(self, ctx: Context) -> Result:
        """Alternate drafts and reviews, and return the approved draft."""
        wording = ctx.wording
        # A function finds the draft by its sender, which must not change with the language.
        labels = Wording() if isinstance(self.reviewer, FunctionMember) else wording
        task, draft_label = Message(render(ctx.task), labels("review.task_label")), labels("review.draft_label")
        verdicts = ctx.details["verdicts"] = []
        draft = await self.author.run(ctx.task)
        notes: list[Message] = []
        while True:
            ctx.partial = draft.output
            shown = [task, *notes, draft.message.signed(draft_label)]
            if isinstance(self.reviewer, FunctionMember) and len(self.reviewer.signature.wants) == 1:
                shown = shown[-1:]  # only the draft, or the task's text would be mistaken for part of it
            elif not isinstance(self.reviewer, Agent | FunctionMember):
                shown.append(Message(wording("review.in_words"), wording("review.request_label")))
            review = await self.reviewer.run(shown)
            each = [*map(_verdict, review.said)]
            objections = "\n\n".join(one.notes for one in each if len(each) == 1 or not one.approved)
            verdict = Verdict(approved=all(one.approved for one in each), notes=objections)
            if not verdict.approved and _NO_NOTES.fullmatch(objections):
                verdict.notes = _reasoning(review, draft_label) or wording("review.no_notes")
            verdicts.append(verdict)
            if verdict.approved:
                ctx.reason = f"{self.reviewer.name} approved draft {len(verdicts)}"
                return draft
            if len(verdicts) == self.max_rounds:
                raise Stopped(
                    f"round limit: {self.reviewer.name} approved none of {len(verdicts)} drafts. {verdict.notes}",
                    reason_code=ReasonCode.STEP_LIMIT,
                )
            notes = [Message(verdict.notes, labels("review.notes_label"))]
            request = Message(wording("review.revise", notes=verdict.notes).strip(), self.reviewer.name)
            if isinstance(self.author, Agent):
                draft = await self.author.run(request, after=draft, sent_back=True)
            else:
                draft = await self.author.run([*ctx.task, draft, request], sent_back=True)

    def draw(self, chart: Chart) -> None:
        """Draw the author and the reviewer, with arrows for drafts and notes."""
        author = chart.member(self.author)
        reviewer = chart.link(author, chart.member(self.reviewer), "draft")
        chart.link(reviewer, author, "notes")
        chart.end(reviewer, "approved")
        chart.end(reviewer, f"after {self.max_rounds} drafts", "stopped")


def _reasoning(review: Result, draft_label: str) -> str:
    """What an agent wrote about the latest draft before it gave its verdict."""
    turn = review.conversation.view if review.conversation else None
    while turn and not any(sender == draft_label for sender, _ in turn.parts):
        if turn.role == "assistant" and (words := _VERDICT_START.split(turn.text)[0].strip()):
            return words
        turn = turn.before
    return ""


def _verdict(message: Message) -> Verdict:
    if isinstance(message.content, str) and message.content.lstrip().startswith(("{", "```")):
        with suppress(ValueError):  # damaged JSON, or several values, is no verdict and so no approval
            [found] = find_values(message.content)
            message = Message(found.value, metadata=message.metadata)
    approved: Any = field(message, "approved")
    if approved is None:
        notes = "" if isinstance(message.content, bool) else message.text
        return Verdict(approved=agrees(message.content), notes=notes)
    return Verdict(approved=approved is True, notes=as_text(field(message, "notes", message.content)))
