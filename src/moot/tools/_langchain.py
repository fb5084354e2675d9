"""LangChain's tools as functions. LangChain is imported only for a user who has given one of its tools."""

import inspect
from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Protocol, get_args, get_origin, get_type_hints

from moot.core._binary import is_instance
from moot.core._errors import InputError, MootError
from moot.core._schemas import Shape
from moot.runtime._context import Context
from moot.tools import _callables as callables
from moot.tools._json_schemas import CheckedSignature, Problem


class LangChainTool(Protocol):
    """A `BaseTool` of LangChain's, as a type checker sees it without LangChain."""

    @property
    def tool_call_schema(self) -> Any: ...
    def invoke(self, input: Any) -> Any: ...


def is_tool(value: object) -> bool:
    """Whether a value is a LangChain tool."""
    return is_instance(value, "langchain_core.tools.base", "BaseTool")


def as_function(value: Any) -> Any:
    """A function that calls a LangChain tool. Any other value is returned unchanged."""
    if not is_tool(value):
        return value
    # A subclass of BaseTool does not say in public whether it is async, and `ainvoke` works for both kinds.
    is_sync = getattr(value, "func", None) and not getattr(value, "coroutine", None)
    return _SyncCaller(value) if is_sync else _AsyncCaller(value)


def caller_in(function: Callable[..., Any]) -> "Caller | None":
    """The result of `as_function` that a callable is or wraps, if any."""
    return next((layer for layer in callables.layers(function) if isinstance(layer, Caller)), None)


class Caller:
    """Calls one LangChain tool with keyword arguments."""

    def __init__(self, tool: Any) -> None:
        self.tool, self.__name__, self.__doc__ = tool, tool.name, tool.description
        #: The pydantic class with which the tool checks its arguments, if it has one.
        self.model = None if isinstance(tool.args_schema, dict) or _takes_one_string(tool) else tool.get_input_schema()
        #: The parameters that a model does not see, and whether each is required.
        self.injected: dict[str, bool] = {}
        #: The parameter that is annotated with `InjectedToolCallId`, if any.
        self.call_id: str | None = None
        self._find_injected()

    def _find_injected(self) -> None:
        from langchain_core.tools import InjectedToolArg, InjectedToolCallId

        for key, hint, required in _declared_parameters(self.tool, self.model):
            markers = [each if isinstance(each, type) else type(each) for each in get_args(hint)[1:]]
            is_runtime = getattr(get_origin(hint) or hint, "__name__", "") == "ToolRuntime"
            if is_runtime or any(issubclass(each, InjectedToolArg) for each in markers):
                self.injected[key] = required
            if any(issubclass(each, InjectedToolCallId) for each in markers):
                self.call_id = key

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the arguments that a model gives."""
        from langchain_core.utils.function_calling import convert_to_openai_function

        if isinstance(self.tool.args_schema, dict):
            return self.tool.args_schema
        if _takes_one_string(self.tool):
            return {"type": "object", "properties": {"tool_input": {"type": "string"}}, "required": ["tool_input"]}
        # LangChain's own conversion cuts a recursive type short, so it is used only for pydantic 1.
        shown = self.tool.tool_call_schema
        if not hasattr(shown, "model_json_schema"):
            return dict(convert_to_openai_function(self.tool)["parameters"])
        schema = Shape(shown, f"the parameters of {self.tool.name}").schema
        return {key: value for key, value in schema.items() if key != "description"}

    def _tool_call(self, arguments: dict[str, Any]) -> dict[str, Any]:
        # Without an id, LangChain returns the tool's own value rather than a message with that value as text.
        call_id = arguments.get(self.call_id) if self.call_id else None
        return {"type": "tool_call", "name": self.tool.name, "args": arguments, "id": call_id}

    def _content(self, result: Any) -> Any:
        if is_instance(result, "langgraph.types", "Command"):
            raise MootError(
                f"{self.tool.name} has run and returned a LangGraph Command, which only a graph can apply; "
                "make the tool return a value, or run the whole graph as a member"
            )
        content = result.content if is_instance(result, "langchain_core.messages.tool", "ToolMessage") else result
        if isinstance(content, list) and content and all(map(_is_text_block, content)):
            return "\n".join(block["text"] for block in content)
        return [*map(_decoded, content)] if isinstance(content, list) else content


class _SyncCaller(Caller):
    def __call__(self, /, **arguments: Any) -> Any:
        return self._content(self.tool.invoke(self._tool_call(arguments)))


class _AsyncCaller(Caller):
    async def __call__(self, /, **arguments: Any) -> Any:
        return self._content(await self.tool.ainvoke(self._tool_call(arguments)))


class LangChainSignature(CheckedSignature):
    """A LangChain tool's parameters. Arguments are checked before a person is asked, and passed on unchanged."""

    def __init__(self, function: Callable[..., Any], name: str, caller: Caller, schema: Mapping[str, Any] | None):
        super().__init__(function, name, caller.schema() if schema is None else schema)
        self._caller, self._model = caller, caller.model if schema is None else None

    @property
    def summary(self) -> str:
        """The tool's whole description, which often describes its parameters too."""
        return str(self._caller.tool.description)

    @cached_property
    def arguments(self) -> Any:
        """The parameters as one object, for a model to fill in."""
        self._require_injected()
        return SimpleNamespace(schema=self.schema)

    def check_schema(self) -> None:
        """Raise `InputError` if the tool has a JSON Schema that is not valid."""
        if self._model is None:
            super().check_schema()

    def for_approval(self, values: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool will get them, so that "500" is the number 500 to an `approval` function too."""
        with suppress(ValueError):
            return self._bound | dict(self._validated(values)) if self._model else super().for_approval(values)
        return super().for_approval(values)

    def bind(self, values: dict[str, Any], ctx: Callable[[], Context]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of one call. The id of the tool call is `ctx.key`."""
        self._require_injected()
        return [], values | {self._caller.call_id: ctx().key} if self._caller.call_id else values

    def _require_injected(self) -> None:
        for key, required in self._caller.injected.items():
            if required and key != self._caller.call_id and key not in self._bound:
                raise InputError(
                    f"the LangChain tool {self.name} has the injected argument {key}, which moot cannot supply; "
                    f"bind it with functools.partial(moot.tool({self.name}), {key}=...), or call "
                    f"{self.name}.invoke(...) from a function of your own"
                )

    def _is_reserved(self, key: str) -> bool:
        return key in self._bound or key in self._caller.injected

    def _validated(self, arguments: dict[str, Any]) -> Any:
        model: Any = self._model
        given = deepcopy(arguments) | self._bound | ({self._caller.call_id: ""} if self._caller.call_id else {})
        return model.model_validate(given) if hasattr(model, "model_validate") else model.parse_obj(given)

    def _problems(self, arguments: dict[str, Any]) -> Iterator[Problem]:
        self._require_injected()
        if self._model is None:
            yield from super()._problems(arguments)
        elif not self._caller.tool.handle_validation_error:  # otherwise the tool has its own answer to wrong arguments
            try:
                self._validated(arguments)
            except ValueError as error:
                for each in error.errors():  # type: ignore[attr-defined]
                    yield Problem(each["loc"], each["msg"].removeprefix("Value error, "), "missing" in each["type"])


def _takes_one_string(tool: Any) -> bool:
    return tool.args_schema is None and is_instance(tool, "langchain_core.tools.simple", "Tool")


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") == "text" and isinstance(block.get("text"), str)


def _decoded(block: Any) -> Any:
    """The bytes of a content block that holds base64, so that a model sees an image and not its encoding.

    LangChain 1 has the data in `base64`, LangChain 0.3 in `data`, and Anthropic's form in `source`.
    """
    if isinstance(block, dict) and block.get("type") in ("image", "audio", "video", "file"):
        source = block["source"] if isinstance(block.get("source"), dict) else block
        is_encoded = "base64" in (source.get("source_type"), source.get("type"))
        if isinstance(data := source.get("data" if is_encoded else "base64"), str):
            with suppress(ValueError):
                return b64decode(data)
    return block


def _declared_parameters(tool: Any, model: Any) -> Iterator[tuple[str, Any, bool]]:
    """Yield each parameter's name, its annotation and whether it is required.

    Both the tool's pydantic class and its function are read, since either may declare an injected parameter.
    """
    for declaring in filter(None, (model, getattr(tool, "func", None) or getattr(tool, "coroutine", None))):
        try:
            parameters = inspect.signature(declaring).parameters
        except ValueError:  # some built-ins have no signature
            continue
        hints: dict[str, Any] = {}
        with suppress(NameError, TypeError):
            hints = get_type_hints(declaring, include_extras=True)
        for key, each in parameters.items():
            yield key, hints.get(key, each.annotation), each.default is each.empty
