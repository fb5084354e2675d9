"""`moot check`: validates a team file, and tests whether its models can do what agents need."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from click import command, option

from moot import InputError, ModelError
from moot.agents._output import Output
from moot.cli import _options as o
from moot.cli._stdio import reserve_stdout
from moot.cli._terminal import brief, out
from moot.core._data import decode
from moot.core._errors import describe
from moot.core._loose_json import json_in
from moot.core._wording import Wording
from moot.core.requests import ChatModel, Reply, Request, Setup, ToolSpec, Turn
from moot.models._resolution import model_name, models_for
from moot.runtime._settings import Settings

ABILITIES = {"reached": "reached", "tools": "calls tools", "typed": "typed output"}
#: The token limit of a test reply. It leaves room for a model that reasons before it answers.
MAX_TOKENS = 2048
ATTEMPTS, LONGEST_PAUSE = 3, 5


@command()
@o.team
@option("--offline", is_flag=True, help="Only validate the team. Do not call any model.")
@o.json
def check(team: str, offline: bool, json: bool) -> int:
    """Validate a team, and try each of its models."""
    from moot import teamfile

    reserve_stdout()
    loaded = teamfile.load(team, offline=True)  # a missing API key is reported later, with its model
    setting = Settings(model=loaded.model, models=loaded.models)
    models = [] if offline else models_for([*loaded.models.values(), *loaded.member.models()], setting)

    async def examine_all() -> list[dict[str, Any]]:
        return await asyncio.gather(*map(_check_model, models))

    rows = asyncio.run(examine_all())
    for row, model in zip(rows, models, strict=True):
        row["names"] = [name for name, each in loaded.models.items() if each is model]
    status = max((2 if row["misconfigured"] else 1 for row in rows if row["problems"]), default=0)
    if json:
        out.json({"status": "failed" if status else "done", "team": loaded.member.name, "models": rows})
        return status
    out.say(f"{team} is ", ("valid", "green"))
    for row in rows:
        out.say((row["model"], "bold"), f" ({', '.join(row['names'])})" if row["names"] else "")
        for ability, label in ABILITIES.items():
            if row[ability] is not None:
                verdict = ("yes", "green") if row[ability] else (f"no: {row['problems'][ability]}", "red")
                out.say(f"  {label:14}", verdict)
    return status


async def _check_model(model: ChatModel) -> dict[str, Any]:
    number = {"type": "object", "properties": {"value": {"type": "integer"}}, "required": ["value"]}
    tool, typed = ToolSpec("record", "Record a number.", number), Output(int, (), "the check")

    def called(reply: Reply) -> bool:
        return any(call.name == tool.name and _is_number(call.arguments) for call in reply.calls)

    errors = await asyncio.gather(
        _probe(model, Setup(), "Say OK.", lambda reply: True),
        _probe(model, Setup(tools=(tool,)), "Call the tool `record` with the value 7.", called),
        _probe(
            model,
            Setup(typed.instructions(Wording(), think_first=False), (), typed.schema),
            "What is 3 + 4?",
            lambda r: _is_number(r.text),
        ),
    )
    problems = {ability: describe(error) for ability, error in zip(ABILITIES, errors, strict=True) if error}
    row: dict[str, Any] = {ability: ability not in problems for ability in ABILITIES}
    if all(errors):  # the model was not reached, so its other abilities are unknown
        row, problems = row | {"tools": None, "typed": None}, {"reached": problems["reached"]}
    return {"model": model_name(model), **row, "problems": problems, "misconfigured": isinstance(errors[0], InputError)}


async def _probe(model: ChatModel, setup: Setup, task: str, passes: Callable[[Reply], bool]) -> Exception | None:
    """Test one ability of a model, and return the error or None.

    The model is called directly, because in a run a fallback or the cache could answer in its place.
    """
    cap = min(getattr(model, "max_tokens", None) or MAX_TOKENS, MAX_TOKENS)
    for attempt in range(1, ATTEMPTS + 1):
        try:
            answer = await model.complete(Request(setup, Turn(None, "user", task), cap))
            break
        except Exception as error:
            transient = isinstance(error, ModelError) and error.kind == "retry"
            if not transient or attempt == ATTEMPTS or (getattr(error, "retry_after", 0) or 0) > LONGEST_PAUSE:
                return error
            await asyncio.sleep(getattr(model, "backoff", 0.25) * attempt)
    reply = Reply(answer) if isinstance(answer, str) else answer
    if passes(reply):
        return None
    said = brief(reply.text or " ".join(call.name + call.arguments for call in reply.calls))
    return ModelError(f"its reply was cut off at {cap:,} tokens" if reply.cut_off else f"it answered {said!r}")


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return any(isinstance(data := decode(each), dict) and type(data.get("value")) is int for each in json_in(text))
    return False
