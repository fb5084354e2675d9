"""Load a team from a YAML team file, or from `module.py:name`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from moot.core._errors import InputError
from moot.core._usage import Budget
from moot.core.requests import ChatModel
from moot.members._member import Member, Options, temporal_in
from moot.teamfile import _modules as modules
from moot.tools._functions import MemberLike, as_member

__all__ = ["Loaded", "load", "load_team"]


@dataclass(frozen=True)
class Loaded:
    """A team as `load_team` returns it: the `member` to run, with the models and the budget from its file."""

    member: Member
    #: The absolute path of the team file, or of `module.py:name`, so that the team can be found from any folder.
    target: str
    #: The file's default model. It is given to the run and not to the agents, so that a caller can override it.
    model: ChatModel | None = None
    budget: Budget | None = None
    models: Mapping[str, ChatModel] = field(default_factory=dict)

    def choose(self, model: Any, *, away: bool = False) -> Any:
        """Return a run's default model: the caller's `model` if there is one, or else the file's default.

        A name from the file's `models` gives that model. With `away=True`, for a run in a cluster, `model` is returned
        unchanged, because the worker looks it up.
        """
        return model if away else (self.models.get(model, model) if isinstance(model, str) else model) or self.model

    def options(self, given: Options) -> Options:
        """Return the keywords for `run`: those that are `given`, completed with the file's models and budget."""
        away = bool(temporal_in(given))
        model, budget = self.choose(given.get("model"), away=away), given.get("budget") or self.budget
        return given | Options(model=model, models={} if away else self.models, budget=budget)


def load_all(teams: Iterable[MemberLike | str | os.PathLike[str]], *, offline: bool = False) -> list[Loaded]:
    return [
        load_team(team, offline=offline) if isinstance(team, str | os.PathLike) else Loaded(as_member(team), "")
        for team in teams
    ]


def load_team(target: str | os.PathLike[str], *, offline: bool = False) -> Loaded:
    """Load a team from a YAML team file, or from `module.py:name`.

    The result's `member` is the team to run. Any mistake in the file raises `InputError`. With `offline=True`, the
    `${VARIABLES}` in the models' options do not have to be set.
    """
    text = os.fspath(target)
    if found := modules.REFERENCE.fullmatch(text):
        path = Path(found["file"]).absolute()
        member = modules.find(path, found["name"])
        if not modules.runnable(member):
            raise InputError(f"{text} is not an agent, a team or a function")
        return Loaded(as_member(member), f"{path}:{found['name']}")
    if text.lower().rstrip(":").endswith(".py"):
        raise InputError(f"say which member of {text} to run, as in {text.rstrip(':')}:NAME")

    from moot.teamfile._team import TeamFile  # the YAML parser is slow to import

    file = TeamFile(Path(text))
    member, models, budget = file.read(offline)
    return Loaded(member, str(Path(text).absolute()), models.get("default"), budget, models)


load = load_team
