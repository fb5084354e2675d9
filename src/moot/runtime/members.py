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
    #: A helper only steers, as a selector does. It is in no result's messages or steps, and no gate holds it.
    is_helper = False
    #: The name under which later turns of a conversation find it, if its own name does not last.
    remembered_as = ""
    #: No code of the user's depends on the order of the results that it passes from one member to the next.
    is_fixed_arrangement: ClassVar[bool] = False
    #: The tasks that it gives are only its own task and recorded results, in words of its own. If those words are
    #: edited, a resumed run still finds each member's run, by its name and its count.
    words_its_tasks: ClassVar[bool] = False
    #: It reads the metadata of each turn to decide what comes next, so an agent inside it does not pass its task's on.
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
            raise InputError(f"a member's name must be some text, not {name!r}")
        if gate not in get_args(Gate):
            raise InputError(unknown("gate", gate, get_args(Gate)))
        #: When to call on this member; selectors and leaders read it.
        self.description = description
        self.budget = check_budget(budget)
        #: Its copies share this, and so its budget.
        self.account = object()
        self.gate = gate
        #: The workers that are to make the model and tool calls inside this member, where the executor has several.
        self.pool = check_pool(pool)
        self.middleware = check_middleware(middleware)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    async def work(self, ctx: Context[Any]) -> Any:
        """Do `ctx.task`. Return a value, a `Message`, or results to hand on; raise `Stopped` if it is unfinished."""
        raise NotImplementedError

    def models(self) -> Iterator[Any]:
        """The models that this member is known to need. None stands for the run's default."""
        return iter(())

    @property
    def variant(self) -> str:
        """A hash of its instructions, which tells it from another member with the same name."""
        return ""

    @property
    def language(self) -> Language | None:
        """That of its instructions, or of those inside it. None if there are none."""
        return None

    def restore_output(self, message: Message) -> Message:
        """A recorded output, which is JSON data, as the value that this member gives."""
        return message

    def check_arguments(self, arguments: dict[str, Any]) -> None:
        """If this member is a tool, raise `MootError` unless it takes these arguments."""

    def walk(self) -> Iterator["BaseMember"]:
        """This member, and all that it is known to hold."""
        yield self

    def check_call(self, tool: str, arguments: dict[str, Any]) -> None:
        """Raise `InputError` if the tool with this name, inside this member, would not take these arguments."""
        errors = []
        for member in (each for each in self.walk() if each.name == tool):
            try:
                return member.check_arguments(arguments)
            except MootError as error:
                errors.append(error)
        if errors:
            raise InputError(f"the changed arguments cannot be approved: {errors[0].cause}")
        return None
