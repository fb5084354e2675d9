"""Checks the answers that people send through the API."""

from collections.abc import Mapping
from typing import Any

from moot import Member
from moot.core._consent import agrees
from moot.core._events import approved_changes
from moot.core._wording import Wording
from moot.journal._log import Log
from moot.journal._record import open_questions
from moot.server._service import Refused


def checked_answers(log: Log, team: Member | None, answers: Mapping[str, Any], *, refuse: bool) -> dict[str, Any]:
    """Check the answers and return them. With `refuse`, each is changed so that it cannot be read as a yes."""
    kinds = {question.id: question.kind for question in open_questions(log)}
    checked = {}
    for id, answer in answers.items():
        kind = kinds.get(id)
        is_blank = answer is None or (isinstance(answer, str) and not answer.strip())
        # An external tool may well return nothing, and a refusal needs no reason.
        if is_blank and kind not in (None, "call") and not (refuse and kind != "input"):
            raise Refused(422, f"the answer to question {id} is blank")
        if not refuse:
            checked[id] = answer
        elif kind == "gate" and isinstance(answer, str) and agrees(answer):
            checked[id] = f"{Wording((team and team.language) or 'en')('agent.not_good_enough')}\n\n{answer}"
        else:
            accepts = agrees(answer) or approved_changes(answer) is not None or kind == "happened"
            checked[id] = False if is_blank or accepts else answer
    return checked
