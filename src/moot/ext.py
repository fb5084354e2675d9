"""What the author of a pattern, a model, a provider, a source of tools or a journal store needs.

The built-in patterns import nothing else. See docs/guides/extending.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from moot.agents._agent import Agent
from moot.agents._choice import Chooser, one_of
from moot.agents._output import Rejected
from moot.agents._roles import NAMES, TEXT, BuiltinTool, EndTurn, Role, enum_schema
from moot.agents._stalls import REPEATS, Stall
from moot.agents._tools import ToolSource
from moot.agents._views import without_label
from moot.core._consent import agrees, read_consent
from moot.core._conversations import Conversation
from moot.core._data import as_text, decode, encode
from moot.core._errors import InputError, JournalError, ModelError, MootError, Stopped, at_least, needs_extra, unknown
from moot.core._frozen import copy_with, frozen
from moot.core._loose_json import find_values, read_value
from moot.core._messages import Message, join, render
from moot.core._names import nearest
from moot.core._reasons import ReasonCode
from moot.core._results import Result
from moot.core._tokens import clip, head
from moot.core._usage import DEFAULT_CALL_LIMIT, Budget, Usage
from moot.core._wording import Lines, Phrase, Wording
from moot.core.requests import ChatModel, ModelLike, Quotas, Reply, Request, Setup, ToolCall, ToolSpec, Turn
from moot.journal._archive import Rows
from moot.journal._entries import Entry, RunInfo, pack_row, unpack_rows
from moot.journal._locations import register_store
from moot.journal._log import Log
from moot.journal._record import Record
from moot.journal._store import Location, Memories, Missing, News, Notify, Owned, Replies, Store
from moot.members._chart import Chart
from moot.members._member import Member, Options, check_keywords
from moot.members._tasks import as_messages
from moot.models._providers import Provider, register_provider
from moot.runtime._clock import Clock
from moot.runtime._context import Context
from moot.runtime._slots import Slot, Slots
from moot.runtime.members import Traits
from moot.tools._functions import Function, FunctionMember, MemberLike, TeamFunction, as_member, as_members

if TYPE_CHECKING:
    from moot.files._claims import adds_no_figures, restates
    from moot.files._columns import find_columns, rows_by_name
    from moot.files._figures import Figure, read_figures, read_percentages
    from moot.files._markdown_text import escape_markdown, markdown_table
    from moot.files._prose import table_in_prose
    from moot.files._rows import Cell, Table, table_in, table_in_text
else:
    # Every pattern imports this module, and few need the readers of tables and figures, which are slow to load.
    _LATER = {
        "_claims": "adds_no_figures restates",
        "_columns": "find_columns rows_by_name",
        "_figures": "Figure read_figures read_percentages",
        "_markdown_text": "escape_markdown markdown_table",
        "_prose": "table_in_prose",
        "_rows": "Cell Table table_in table_in_text",
    }

    def __getattr__(name: str) -> object:
        for module, names in _LATER.items():
            if name in names.split():
                return globals().setdefault(name, getattr(import_module(f"moot.files.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "DEFAULT_CALL_LIMIT",
    "NAMES",
    "REPEATS",
    "TEXT",
    "Agent",
    "Budget",
    "BuiltinTool",
    "Cell",
    "Chart",
    "ChatModel",
    "Chooser",
    "Clock",
    "Context",
    "Conversation",
    "EndTurn",
    "Entry",
    "Figure",
    "Function",
    "FunctionMember",
    "InputError",
    "JournalError",
    "Lines",
    "Location",
    "Log",
    "Member",
    "MemberLike",
    "Memories",
    "Message",
    "Missing",
    "ModelError",
    "ModelLike",
    "MootError",
    "News",
    "Notify",
    "Options",
    "Owned",
    "Phrase",
    "Provider",
    "Quotas",
    "ReasonCode",
    "Record",
    "Rejected",
    "Replies",
    "Reply",
    "Request",
    "Result",
    "Role",
    "Rows",
    "RunInfo",
    "Setup",
    "Slot",
    "Slots",
    "Stall",
    "Stopped",
    "Store",
    "Table",
    "TeamFunction",
    "ToolCall",
    "ToolSource",
    "ToolSpec",
    "Traits",
    "Turn",
    "Usage",
    "Wording",
    "adds_no_figures",
    "agrees",
    "as_member",
    "as_members",
    "as_messages",
    "as_text",
    "at_least",
    "check_keywords",
    "clip",
    "copy_with",
    "decode",
    "encode",
    "enum_schema",
    "escape_markdown",
    "find_columns",
    "find_values",
    "frozen",
    "head",
    "join",
    "markdown_table",
    "nearest",
    "needs_extra",
    "one_of",
    "pack_row",
    "read_consent",
    "read_figures",
    "read_percentages",
    "read_value",
    "register_provider",
    "register_store",
    "render",
    "restates",
    "rows_by_name",
    "table_in",
    "table_in_prose",
    "table_in_text",
    "unknown",
    "unpack_rows",
    "without_label",
]
