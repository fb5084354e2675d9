"""The proposals on a blackboard, and what each move does to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from moot.ext import Message, Rejected, Result, Role, Wording, agrees, as_text, clip
from moot.teams._echoes import echoes, without_echo
from moot.teams._moves import Action, Move, in_words, is_plain, read_move

#: How much the secretary reads of the proposal that a dissenter endorses.
DISSENT_TOKENS = 200


@dataclass
class Proposal:
    id: str
    author: str
    #: The proposal's text, including all its extensions.
    text: str
    endorsers: list[str] = field(default_factory=list)
    #: Each member's challenge. A member who later endorses the proposal withdraws its challenge.
    challenges: dict[str, str] = field(default_factory=dict)
    #: The conditions that each endorser attached to its endorsement.
    conditions: dict[str, str] = field(default_factory=dict)
    #: For a merged proposal: the text that each original proposal had at the merge, by author.
    parts: dict[str, str] = field(default_factory=dict)

    def add(self, text: str) -> None:
        """Append `text` unless the proposal already contains it. Members often repeat each other."""
        if _plain(text) not in _plain(self.text):
            self.text += f"\n\n{text}"


def _plain(text: str) -> str:
    """Normalise a text for comparison, with a NUL character before and after each paragraph.

    Quotation marks and final full stops are removed, because copies often differ in them.
    """
    paragraphs = (re.sub("[\"'“”]", "", each).strip().rstrip(".。") for each in text.split("\n\n"))
    return "\0".join(["", *paragraphs, ""])


class Board(Role):
    def __init__(self, wording: Wording, names: Sequence[str]) -> None:
        self.wording = wording
        #: The proposals by id. The id of an extension, or of a merged proposal, maps to the proposal that contains it.
        self.by_id: dict[str, Proposal] = {}
        self.posts: list[Message] = []
        self.has_extensions = False
        self._told = [wording(f"blackboard.{key}") for key in ("brief", "move", "may_propose")]
        self._told += [wording("agent.name", name=name) for name in names]
        #: The ids that members could read when the round began, and the moves made since.
        self._open: set[str] = set()
        self._moves: dict[str, Move] = {}

    def proposals(self) -> list[Proposal]:
        return [each for name, each in self.by_id.items() if each.id == name]

    def ranked(self) -> list[Proposal]:
        """Return the proposals, sorted by most endorsements, then by fewest challenges, then oldest first."""
        return sorted(self.proposals(), key=lambda each: (-len(each.endorsers), len(each.challenges)))

    def choices(self, who: str) -> tuple[tuple[Action, ...], tuple[str, ...]]:
        """Return the actions and proposal ids to offer the agent `who`.

        If the leading proposal is endorsed and not challenged, it is the only one offered. This helps members who do
        not disagree to reach a quorum.
        """
        proposals, leading = self.proposals(), self.ranked()[0]
        if leading.endorsers and not leading.challenges:
            offered = [leading]
        else:
            offered = [each for each in proposals if each.author != who or each.endorsers] or proposals
        actions: tuple[Action, ...] = ("extend", "endorse", "challenge")
        return (*actions, "propose") if leading.challenges else actions, tuple(each.id for each in offered)

    def expand(self, text: str, in_json: bool) -> str:
        """Accept a clear move that an agent wrote in words instead of JSON, as for a person.

        While the board is empty, the answer is plain text and must be a proposal.
        """
        if in_json:
            move = None if '"action"' in text else in_words(text)
            return as_text(move) if move and is_plain(move) else text  # if unclear, the agent is asked for JSON
        if read_move(Message(text)).action != "propose":
            raise Rejected(self.wording("blackboard.propose_first"))
        return without_echo(text, self._told, self.wording)

    def fault(self, move: Message) -> str | None:
        """Return the reason why a move is invalid, or None if it is valid."""
        made = read_move(move)
        if echoes(made.text, self._told):
            return self.wording("chat.echo")
        if made.action == "propose":
            return None if made.text.strip() else self.wording("agent.empty_answer")
        return (
            None if made.about in self._open else self.wording("blackboard.unknown", ids=", ".join(sorted(self._open)))
        )

    def post(self, result: Result) -> Message | None:
        """Apply a member's move, and return the message that the others read. Return None if the move is not valid."""
        if result.status != "done" or self.fault(said := result.message):
            return None
        who, move = result.name, read_move(said)
        self._moves[who] = move
        about = self.by_id.get(move.about)
        # Every move withdraws the member's endorsement, except a challenge to another proposal.
        for each in self.proposals():
            if who in each.endorsers and (move.action != "challenge" or each is about):
                each.endorsers.remove(who)
                if each is not about or move.action in ("challenge", "propose"):
                    each.conditions.pop(who, None)
        if about is None or move.action == "propose":
            name = f"p{len(self.by_id) + 1}"
            about = self.by_id[name] = Proposal(name, who, move.text)
        elif move.action == "challenge":
            about.challenges[who] = move.text
        else:
            self._back(who, move, about)
        line = self.wording(f"blackboard.{move.action}", id=about.id, text=move.text)
        self.posts.append(Message(line if move.text else line.rstrip(":： "), who, "assistant", {}, said.id, said.time))
        return self.posts[-1]

    def _back(self, who: str, move: Move, proposal: Proposal) -> None:
        proposal.endorsers.append(who)
        proposal.challenges.pop(who, None)
        if move.action == "extend" and move.text:
            label = self.wording("blackboard.propose", id=proposal.id, text="")
            proposal.add(move.text.removeprefix(label).removeprefix(f"{proposal.text}\n").strip())
            self.by_id[f"p{len(self.by_id) + 1}"], self.has_extensions = proposal, True
        elif move.text and move.text not in proposal.text and not agrees(move.text):
            earlier = proposal.conditions.get(who, "")
            proposal.conditions[who] = move.text if earlier in move.text else f"{earlier}\n{move.text}"

    def end_round(self) -> str | None:
        """Merge the unchallenged proposals that other members extended. Return a notice of the merge, or None.

        If every move was an extension, the members are writing one answer together, so their own proposals are merged
        too.
        """
        moves, self._moves, self._open = self._moves, {}, set(self.by_id)
        extended = {who: self.by_id[move.about] for who, move in moves.items() if move.action == "extend"}
        built_on = {who: each.id for who, each in extended.items() if each.author != who}
        authors = built_on if len(extended) == len(moves) else {}
        parts = [each for each in self.proposals() if each.id in built_on.values() or each.author in authors]
        parts = [each for each in parts if not each.challenges]
        if len(parts) < 2:
            return None
        whole = parts[0]
        whole.parts = whole.parts or {whole.author: whole.text}
        for part in parts[1:]:
            whole.parts |= part.parts or {part.author: part.text}
            whole.add(part.text)
            whole.endorsers += part.endorsers
            whole.conditions |= part.conditions
            self.by_id |= {name: whole for name, each in self.by_id.items() if each is part}
        return self.wording("blackboard.merged", ids=", ".join(each.id for each in parts), id=whole.id)

    def standing(self) -> str:
        return "; ".join(
            self.wording("blackboard.standing", id=each.id, author=each.author, count=len(each.endorsers))
            for each in self.proposals()
        )

    def in_full(self, proposal: Proposal) -> str:
        """A proposal with its endorsers' conditions."""
        conditions = proposal.conditions.items()
        return "\n\n".join(
            [proposal.text, *(self.wording("blackboard.condition", name=who, text=text) for who, text in conditions)]
        )

    def stance(self, who: str, best: Proposal | None) -> str:
        if best and who in best.challenges:
            return self.wording("blackboard.challenges_it", text=best.challenges[who]).rstrip(":： ")
        if other := next((each for each in self.proposals() if who in each.endorsers), None):
            return self.wording("blackboard.endorses_other", id=other.id, text=clip(other.text, DISSENT_TOKENS))
        return self.wording("blackboard.endorses_nothing")
