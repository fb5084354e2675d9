"""Baselines for a team: one of its members, or a single agent in place of them all."""

from moot.agents._agent import Agent
from moot.agents._tools import ToolSource
from moot.core._data import as_text, digest, encode
from moot.core._errors import InputError, unknown
from moot.core._wording import Wording
from moot.members._member import Member
from moot.models._resolution import model_name, models_for
from moot.runtime._settings import Settings
from moot.teams._graph import Graph
from moot.teams._leader import Leader
from moot.teams._loop import Loop
from moot.teams._pipeline import Pipeline
from moot.teams._review import Review
from moot.teams._steering import Named
from moot.teams._vote import Vote
from moot.toolbox._sandbox import Sandbox
from moot.tools._functions import Function


def member_named(team: Member, name: str) -> Member:
    """Return the member called `name` inside a team. If several have that name, return the outermost one."""
    members: dict[str, Member] = {each.name: each for each in reversed([*team.walk()])}
    if name not in members:
        raise InputError(unknown("member", name, reversed(members)))
    return members[name]


def single_agent(team: Member) -> Agent:
    """Return one agent that does a whole team's job, as a baseline to compare the team with.

    It is a copy of the agent that gives the team's answer, with the instructions and tools of all the team's agents,
    and with the team's budget.
    """
    agents = [each for each in team.walk() if isinstance(each, Agent) and not each.is_helper]
    if not agents:
        raise InputError(
            f"found no agent inside {team.name} to build a single agent from; write one yourself, and compare with it"
        )
    # A helper's output type and checks, such as a sorter's, would make the single agent always lose.
    speaker = _speaker(team) or agents[-1].replace(output=str, checks=(), examples=())
    parts = [*dict.fromkeys(each.fixed_instructions for each in agents if each.fixed_instructions)]
    tools: dict[object, Member] = {}
    for tool in (tool for each in agents for tool in each.members if isinstance(tool, Function | ToolSource)):
        tools.setdefault(tool.name if isinstance(tool, Function | Sandbox) else tool, tool)
    instructions = "\n\n".join([Wording(team.language or "en")("evaluation.alone")] * (len(parts) > 1) + parts)
    return speaker.replace(instructions=instructions, tools=[*tools.values()], more_tools=(), budget=team.budget)


def models_of(team: Member, settings: Settings) -> str:
    """The names of a team's models, with the parameters that affect their replies."""
    models = models_for(team.models(), settings)
    return ", ".join(sorted({model_name(each) + as_text(getattr(each, "params", None) or "") for each in models}))


def fingerprint(team: Member) -> str:
    """A hash of the names and instructions of a team's members."""
    return digest(encode([(each.name, _instructions(each)) for each in team.walk()]))


def _instructions(member: Member) -> str:
    return (
        "\n\n".join([member.fixed_instructions, *map(str, member.briefs)]).strip() if isinstance(member, Agent) else ""
    )


def _speaker(member: Member) -> Agent | None:
    """The agent that gives a member's answer, or None if that depends on how the run goes."""
    if isinstance(member, Agent):
        return member
    if isinstance(member, Graph):
        return _speaker(member.nodes[member.results[0]]) if len(member.results) == 1 else None
    inner = (each for held in member.members for each in held.walk())
    named = [each for each in (*member.members, *inner) if each.name == getattr(member, "result", None)]
    if named := named or [*filter(None, [getattr(member, "secretary", None)])]:
        return _speaker(named[0])
    if isinstance(member, Pipeline):
        return _speaker(member.members[-1])
    return _speaker(member.members[0]) if isinstance(member, Vote | Review | Leader | Loop | Named) else None
