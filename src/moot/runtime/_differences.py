"""The first difference between what a replayed team does and what was recorded."""

import json
from difflib import unified_diff

from moot.core._errors import ReplayError
from moot.core._messages import render
from moot.journal._entries import MEMBERS, MIDDLEWARE, End, Start, is_model_call
from moot.journal._events import question_id
from moot.journal._log import Log
from moot.runtime._execution import Execution


def first_difference(execution: Execution) -> ReplayError | None:
    log, history, replayer = execution.log, execution.history, execution.replayer
    missed = replayer.missed()
    # A branch that the team cancelled may have got further this time, or less far. That is not a difference.
    for number in range(history.length, len(log.entries)):
        entry = log.entries[number]
        if isinstance(entry, Start) and number not in replayer.dropped:
            twins = [step for step in missed if log.start(step).parent == entry.parent]
            twin = next((s for s in twins if _what(log.start(s)) == _what(entry)), twins[0] if twins else None)
            if twin is None and log.info.status != "done":  # an unfinished run had not got so far
                continue
            if twin is None:
                return _error(log, number, f"{_what(entry)} is not in the record", "", _shown(log, number))
            return _error(log, number, f"{_what(entry)} differs", _shown(log, twin), _shown(log, number))
        if isinstance(entry, End) and (before := history.outcomes.get(entry.step)) and entry.status != "cancelled":
            if any(entry.step in log.lineage(step) for step in missed):
                break
            return _error(log, entry.step, "the result differs", _ending(log, before), _ending(log, entry))
    if missed:
        return _error(log, missed[0], f"{_what(log.start(missed[0]))} no longer happens", _shown(log, missed[0]), "")
    return None


def unreachable(execution: Execution, asked: int, step: int) -> ReplayError:
    """The error for a refused resume. The recorded `step` leads to a question, and the team no longer takes it."""
    log, start = execution.log, execution.log.start(step)
    new = enumerate(log.entries[execution.history.length :], execution.history.length)
    instead = [n for n, entry in new if isinstance(entry, Start) and entry.parent == start.parent]
    twin = next((n for n in instead if _what(log.start(n)) == _what(start)), None)
    if twin is not None:
        what = f"{_what(start)} differs"
    elif instead:
        what = f"{_what(log.start(instead[-1]))} is new, and comes before or in place of {_what(start)}"
    else:
        what = f"{_what(start)} no longer happens"
    return _error(
        log, step, refusal_text(log, asked, what), _shown(log, step), "" if twin is None else _shown(log, twin)
    )


def refusal_text(log: Log, asked: int, difference: str) -> str:
    return (
        f"the team has changed, and can no longer come to question {question_id(log.start(asked))}. Nothing was "
        "spent, and the run is still waiting: resume it with the earlier code, or start anew with rerun. "
        f"The difference is that {difference}"
    )


def _what(start: Start) -> str:
    if start.kind in MEMBERS:
        return f"the task of {start.name}"
    if is_model_call(start):
        return "a request to the model"
    return f"the {'tool' if start.kind == MIDDLEWARE else start.kind} {start.name}"


def _shown(log: Log, step: int) -> str:
    start = log.start(step)
    if start.kind in MEMBERS:
        return f"{start.name}\n{render(log.unpack(start.input))}"
    if not is_model_call(start):
        return f"{start.kind} {start.name}\n{_json(log.get(start.input))}"
    setup = log.get(start.input[0])
    lines = [f"[system]\n{setup.pop('instructions', '')}", *(f"[{k}]\n{_json(v)}" for k, v in setup.items())]
    for turn in log.request(step).last.chain():
        lines += [f"[{turn.role}]\n{turn.text}", *(f"{call.name}({call.arguments})" for call in turn.calls)]
    return "\n".join(lines)


def _ending(log: Log, end: End) -> str:
    return f"{end.status} {end.reason}\n{render(log.unpack(end.output))}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=1)


def _error(log: Log, step: int, what: str, recorded: str, now: str) -> ReplayError:
    diff = unified_diff(recorded.splitlines(), now.splitlines(), "recorded", "now", lineterm="")
    return ReplayError("\n".join([f"{what}:", *diff, ""])).locate(log.path(step), log.info.id)
