"""A member as the kernel knows it. `moot.Member` adds the methods that run one."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, TypedDict, get_args

from moot.core._errors import InputError, MootError, unknown
from moot.core._messages import Message
from moot.core._usage import Budget
from moot.core._wording import Language
from moot.runtime._context import Context
from moot.runtime._middleware import Middleware, check_middleware
from moot.runtime._options import check_budget, check_pool
from moot.runtime._settings import Gate


class Traits(TypedDict, total=False):
    """The keywords that every team takes."""

    name: str
    description: str
    budget: Budget | None
    gate: Gate
    pool: str | None
    middleware: Sequence[Middleware]


class BaseMember:
    kind: ClassVar[str] = "team"
    #: Whether the member only helps to direct a team, as a speaker selector does. See `Member.as_helper`.
    is_helper = False
    #: The name under which later turns of a conversation find the member, if its own name changes.
    remembered_as = ""
    #: Set this if none of the user's code depends on the order of the results that the team passes on.
    is_fixed_arrangement: ClassVar[bool] = False
    #: Set this if the team builds its members' tasks only from its own task, recorded results and fixed wording. If
    #: that wording is edited, a resumed run still finds each member's run, by its name and its count.
    words_its_tasks: ClassVar[bool] = False
    #: Set this if the team reads each turn's metadata to decide what comes next. An agent inside the team then does not
    #: copy its task's metadata to its answer.
    decides_on_turns: ClassVar[bool] = False

    def __init__(
        self,
        name: str | None = None,
        *,
        description: str = "",
        budget: Budget | None = None,
        gate: Gate = "never",
        pool: str | None = None,
        middleware: Sequence[Middleware] = (),
    ) -> None:
        self.name = type(self).__name__ if name is None else name
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"a member's name must be non-empty text, not {name!r}")
        if gate not in get_args(Gate):
            raise InputError(unknown("gate", gate, get_args(Gate)))
        #: Tells other members when to use this one. Speaker selectors and leaders read it.
        self.description = description
        self.budget = check_budget(budget)
        #: Identifies the member for its budget. Copies of the member share this object, and so share the budget.
        self.account = object()
        self.gate = gate
        #: The pool of workers in a cluster that makes the model calls and tool calls inside this member.
        self.pool = check_pool(pool)
        self.middleware = check_middleware(middleware)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def work(self, ctx: Context[Any]) -> Any:
        """Do the task in `ctx.task`. A subclass writes this method, and moot calls it.

        Return a value, a `Message`, or the results to pass on. Raise `Stopped` to end unfinished. The method runs again
        from its start on every resume, so put side effects in plain functions.
        """
        raise NotImplementedError

    def models(self) -> Iterator[Any]:
        """The models that this member is known to need. None stands for the run's default."""
        return iter(())

    @property
    def variant(self) -> str:
        """A hash of the member's instructions, which tells it apart from another member with the same name."""
        return ""

    @property
    def language(self) -> Language | None:
        """The language of the member's instructions, or of the members inside it. None if there are no instructions."""
        return None

    def restore_output(self, message: Message) -> Message:
        """Convert a recorded output, which is JSON data, back to the type that this member returns."""
        return message

    def check_arguments(self, arguments: dict[str, Any]) -> None:
        """Raise `MootError` if this member, used as a tool, does not accept these arguments."""

    def walk(self) -> Iterator["BaseMember"]:
        """Yield this member, and every member that is known to be inside it."""
        yield self

    def check_call(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raise `InputError` if the tool named `tool`, inside this member, does not accept these arguments."""
        errors = []
        for member in (each for each in self.walk() if each.name == tool):
            try:
                return member.check_arguments(arguments)
            except MootError as error:
                errors.append(error)
        if errors:
            raise InputError(f"the changed arguments cannot be approved: {errors[0].cause}")
        return None
