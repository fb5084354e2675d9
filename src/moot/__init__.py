"""Teams of language-model agents that finish, stay within budget and never lose work."""

from importlib import import_module
from typing import TYPE_CHECKING

from moot.agents._agent import Agent
from moot.agents._human import Human
from moot.agents._memory import Memory
from moot.core._errors import Conflict, InputError, JournalError, ModelError, MootError, ReplayError, Stopped
from moot.core._events import Approve, Event, Question
from moot.core._messages import Message
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.core._usage import Budget, Price, Usage
from moot.core.requests import Reply, Request, Setup, ToolCall, ToolSpec, Turn
from moot.files._reading import read_file
from moot.journal._journal import Journal
from moot.members._member import Member
from moot.models._model import Model
from moot.runtime._context import Context
from moot.runtime._handle import Run, race
from moot.runtime._middleware import Middleware, ToolRequest
from moot.runtime._sync_context import SyncContext
from moot.tools._functions import team, tool

if TYPE_CHECKING:
    from moot.batches._tables import run_each
    from moot.files._rows import read_table
    from moot.guardrails._guardrail import Blocked, Guardrail
    from moot.guardrails._prompts import Prompts
    from moot.guardrails._redact import Redact
    from moot.teamfile import load_team
    from moot.teams._blackboard import Blackboard
    from moot.teams._chat import GroupChat
    from moot.teams._conditions import flagged, judged, said, when
    from moot.teams._graph import Graph
    from moot.teams._leader import Hiring, Leader
    from moot.teams._loop import Loop
    from moot.teams._map import Map
    from moot.teams._network import Network
    from moot.teams._node import Node
    from moot.teams._parallel import Parallel
    from moot.teams._pipeline import Pipeline
    from moot.teams._planner import Planner
    from moot.teams._reconcile import Reconcile
    from moot.teams._review import Review, Verdict
    from moot.teams._room import Room
    from moot.teams._router import Router
    from moot.teams._state_machine import State, StateMachine
    from moot.teams._vote import Vote
    from moot.toolbox._folders import Files
    from moot.toolbox._knowledge import Knowledge
    from moot.toolbox._mcp import MCP
    from moot.toolbox._remote import RemoteAgent
    from moot.toolbox._sandbox import Sandbox
    from moot.toolbox._state import state_tools
    from moot.toolbox._workspace import Workspace
else:
    # A program uses a few of these, and should not wait for the rest to load.
    _LATER = {
        "teamfile": "load_team",
        "batches._tables": "run_each",
        "files._rows": "read_table",
        "guardrails._guardrail": "Blocked Guardrail",
        "guardrails._prompts": "Prompts",
        "guardrails._redact": "Redact",
        "teams._blackboard": "Blackboard",
        "teams._chat": "GroupChat",
        "teams._conditions": "flagged judged said when",
        "teams._graph": "Graph",
        "teams._leader": "Hiring Leader",
        "teams._loop": "Loop",
        "teams._map": "Map",
        "teams._network": "Network",
        "teams._node": "Node",
        "teams._parallel": "Parallel",
        "teams._pipeline": "Pipeline",
        "teams._planner": "Planner",
        "teams._reconcile": "Reconcile",
        "teams._review": "Review Verdict",
        "teams._room": "Room",
        "teams._router": "Router",
        "teams._state_machine": "State StateMachine",
        "teams._vote": "Vote",
        "toolbox._folders": "Files",
        "toolbox._knowledge": "Knowledge",
        "toolbox._mcp": "MCP",
        "toolbox._remote": "RemoteAgent",
        "toolbox._sandbox": "Sandbox",
        "toolbox._state": "state_tools",
        "toolbox._workspace": "Workspace",
    }

    def __getattr__(name):
        for module, names in _LATER.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"moot.{module}"), name))
        raise AttributeError(f"module 'moot' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__version__ = "0.2.0.dev0"
__all__ = [
    "MCP",
    "Agent",
    "Approve",
    "Blackboard",
    "Blocked",
    "Budget",
    "Conflict",
    "Context",
    "Event",
    "Files",
    "Graph",
    "GroupChat",
    "Guardrail",
    "Hiring",
    "Human",
    "InputError",
    "Journal",
    "JournalError",
    "Knowledge",
    "Leader",
    "Loop",
    "Map",
    "Member",
    "Memory",
    "Message",
    "Middleware",
    "Model",
    "ModelError",
    "MootError",
    "Network",
    "Node",
    "Parallel",
    "Pipeline",
    "Planner",
    "Price",
    "Prompts",
    "Question",
    "ReasonCode",
    "Reconcile",
    "Redact",
    "RemoteAgent",
    "ReplayError",
    "Reply",
    "Request",
    "Result",
    "Review",
    "Room",
    "Router",
    "Run",
    "Sandbox",
    "Setup",
    "State",
    "StateMachine",
    "Stopped",
    "SyncContext",
    "ToolCall",
    "ToolRequest",
    "ToolSpec",
    "Turn",
    "Usage",
    "Verdict",
    "Vote",
    "Workspace",
    "flagged",
    "judged",
    "load_team",
    "race",
    "read_file",
    "read_table",
    "run_each",
    "said",
    "state_tools",
    "team",
    "tool",
    "when",
]
