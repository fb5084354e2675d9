"""Tells agents how to write the stop word, if a `said` condition watches their turns."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from moot.ext import Agent, Lines, Member, Message, Phrase, copy_with
from moot.teams._conditions import Condition, said
from moot.teams._leader import Leader
from moot.teams._parallel import Parallel
from moot.teams._pipeline import Pipeline
from moot.teams._router import Router
from moot.teams._steering import Named


def brief_speakers(
    speakers: Sequence[Member], until: Condition | None, task: Sequence[Message] = (), *, inner: bool = False
) -> list[Member]:
    """Return the speakers, with each agent that needs the stop word replaced by a copy that is told about it.

    With `inner`, a condition's `by` may name a member inside a speaker.
    """
    conditions = [each for each in until.walk() if isinstance(each, said) and each.brief] if until else []
    briefed = []
    for speaker in speakers:
        briefs: dict[Agent, list[str]] = {}
        for condition in conditions:
            word = condition.word
            candidates = speaker.walk() if inner and condition.by else [speaker]
            watched = (each for each in candidates if condition.by in (None, each.name))
            # If any of several speakers may end the work, they are not told a word that they do not know already.
            # Otherwise a writer might approve its own draft.
            expected = condition.by or len(speakers) == 1 or any(word in message.text for message in task)
            for agent in (agent for each in watched for agent in _writers(each)):
                if expected or word in agent.fixed_instructions:
                    briefs.setdefault(agent, []).append(word)
        copies: dict[Member, Member] = {agent: _briefed(agent, words) for agent, words in briefs.items()}
        briefed.append(_substituted(speaker, copies) if copies else speaker)
    return briefed


def _writers(member: Member) -> list[Agent]:
    """The agents whose text becomes this member's output, as far as that is known beforehand."""
    match member:
        case Agent():
            return [member] if member.output in (str, None) else []
        case Pipeline():
            return _writers(member.members[-1])
        case Leader():
            return _writers(member.lead)
        case Named():
            return _writers(member.member)
        case Parallel():
            last = [member.merge] if member.merge else member.branches
            return [agent for each in last for agent in _writers(each)]
        case Router():
            return [agent for each in member.routes.values() for agent in _writers(each)]
    return []


def _briefed(agent: Agent, words: Sequence[str]) -> Agent:
    twin = agent.briefed(Lines(*(Phrase("chat.stop_word", word=word) for word in dict.fromkeys(words))))
    # The copy keeps the same tool objects, because the team lists those objects among its members.
    return copy_with(twin, tools=agent.tools, members=agent.members, toolset=agent.toolset, spare=agent.spare)


def _substituted(value: Any, copies: dict[Member, Member]) -> Any:
    """Return a member or a collection of members, with each key of `copies` replaced by its copy.

    A team that contains such a member is copied instead of changed, because other teams may share it.
    """
    if type(value) in (list, tuple):
        return type(value)(_substituted(each, copies) for each in value)
    if type(value) is dict:
        return {key: _substituted(each, copies) for key, each in value.items()}
    if not isinstance(value, Member):
        return value
    if value not in copies and not isinstance(value, Agent) and any(each in copies for each in value.walk()):
        twin = copies[value] = copy(value)
        vars(twin).update(_substituted(vars(value), copies))
    return copies.get(value, value)
