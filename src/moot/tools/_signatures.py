"""A function's signature: its JSON Schema as a tool, and how a task becomes its arguments as a member."""

import inspect
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import GenericAlias, SimpleNamespace, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec

from moot.core._binary import is_instance
from moot.core._conversion import Conversion
from moot.core._data import decode, encode, sound_text
from moot.core._errors import InputError, MootError, unknown
from moot.core._loose_json import find_values
from moot.core._messages import Message, render
from moot.core._schemas import Shape, problems
from moot.runtime._context import Context
from moot.tools import _callables as callables, _defaults as defaults

EMPTY = inspect.Parameter.empty
#: Stands for an argument that was left out, where the function is to apply its own default.
_OMITTED = object()


class Signature:
    """The parameters of a function. It turns a task or a model's JSON into the arguments of a call."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.function, self.name = function, name
        try:
            self._signature = callables.signature_of(function)
        except ValueError:  # the message of this error would quote the bound values
            raise InputError(
                f"the arguments that partial binds do not fit the parameters of {name}; check their names and number"
            ) from None
        self._bound = callables.bound_keywords(function)
        declared = self._signature.parameters
        self._parameters = {
            key: parameter
            for key, parameter in declared.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and key not in self._bound
        }
        #: The name of `*values`, if that is the only parameter. It takes a list.
        self._variadic: str | None = None
        if len(declared) == 1:
            [(key, parameter)] = declared.items()
            if parameter.kind is parameter.VAR_POSITIONAL and not key.startswith("_"):
                self._parameters[key], self._variadic = parameter, key
        self._shapes: dict[str, Shape] = {}

    def _resolve(self, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"it": Any if annotation is EMPTY else annotation})
        return get_type_hints(holder, *callables.namespaces(self.function), include_extras=True)["it"]

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            hints = {key: self._resolve(parameter.annotation) for key, parameter in self._parameters.items()}
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise InputError(
                f"cannot read the annotations of {self.name}: {error}; define or import that type at module level"
            ) from None
        return {key: GenericAlias(list, hint) if key == self._variadic else hint for key, hint in hints.items()}

    @cached_property
    def wants(self) -> dict[str, Any]:
        """The types of the parameters that take input, by name."""
        return {key: hint for key, hint in self._hints.items() if not _is_context(_bare(hint))}

    @cached_property
    def wants_context(self) -> bool:
        """Whether a parameter is annotated with `Context`."""
        return len(self.wants) < len(self._hints)

    @cached_property
    def returns(self) -> Any:
        """The return annotation, or `Any` if it is missing or cannot be resolved."""
        try:
            return self._resolve(self._signature.return_annotation)
        except (NameError, AttributeError, SyntaxError, TypeError):
            return Any

    def for_approval(self, values: dict[str, Any]) -> dict[str, Any]:
        """The arguments that an `approval` function may ask for, including those that no model sees."""
        return self._hidden_values | values

    @cached_property
    def _hidden_values(self) -> dict[str, Any]:
        return {key: self._default(key) for key in self._unshown} | self._bound

    @cached_property
    def _docstrings(self) -> list[Any]:
        import docstring_parser

        return [docstring_parser.parse(text) for text in callables.docstrings(self.function)]

    @property
    def summary(self) -> str:
        """The docstring, without its sections."""
        return str(self._docstrings[0].description or "").strip() if self._docstrings else ""

    @cached_property
    def _field_defaults(self) -> dict[str, Any]:
        """The parameters whose default is a pydantic `Field(...)`, which the function itself must never receive."""
        given = {key: parameter.default for key, parameter in self._parameters.items()}
        return {key: default for key, default in given.items() if is_instance(default, "pydantic.fields", "FieldInfo")}

    def _is_required(self, key: str) -> bool:
        field = self._field_defaults.get(key)
        return bool(field.is_required()) if field else self._parameters[key].default is EMPTY

    def _default(self, key: str) -> Any:
        field = self._field_defaults.get(key)
        return field.get_default(call_default_factory=True) if field else self._parameters[key].default

    @cached_property
    def _unshown(self) -> list[str]:
        """The parameters whose default is a secret, or an object such as a client."""
        found = []
        for key in self.wants:
            field = self._field_defaults.get(key)
            if not self._is_required(key) and not (field and field.default_factory):
                default = self._default(key)
                if not defaults.is_data(default) or defaults.is_secret(key, default):
                    found.append(key)
        return found

    @cached_property
    def arguments(self) -> Shape:
        """The parameters as one object, for a model to fill in."""
        declared = self._signature.parameters
        if not self._parameters and not self._bound and any(not key.startswith("_") for key in declared):
            raise InputError(
                f"{self.name} takes only *args or **kwargs, so a model cannot know what to pass; name its "
                "parameters, or if a decorator hides them, use functools.wraps in the decorator"
            )
        # An untyped parameter whose default is an object, such as a client, needs a value that no model can supply.
        live = [key for key in self._unshown if self.wants[key] is Any and not defaults.is_data(self._default(key))]
        offered = [key for key in self.wants if key not in live]
        if shape := self._shape_of(offered):
            return shape
        for key in [key for key in offered if not self._shape_of([key])]:
            if self._is_required(key):
                raise InputError(
                    f"parameter {key} of {self.name} cannot be written as JSON, so a model cannot supply it; give it "
                    "a type that JSON can hold, bind it with functools.partial, or pass the object in deps="
                )
            offered.remove(key)
        if shape := self._shape_of(offered):
            return shape
        raise InputError(
            f"the parameters of {self.name} cannot be written as JSON; give them types that JSON can hold, or "
            "describe them with tool(function, schema=...)"
        )

    def _shape_of(self, keys: list[str]) -> Shape | None:
        """These parameters as one object, or None if they have no JSON Schema."""
        from pydantic import ConfigDict, PydanticUserError, create_model

        # Fields are named by position, with the real name as alias, since pydantic reserves some names.
        fields: dict[str, Any] = {f"p{index}": self._field(key) for index, key in enumerate(self.wants) if key in keys}
        config = ConfigDict(extra="forbid", arbitrary_types_allowed=True, coerce_numbers_to_str=True)
        try:
            shape = Shape(create_model("arguments", __config__=config, **fields), f"the parameters of {self.name}")
            return shape if shape.schema else None
        except (InputError, PydanticUserError) as error:
            if "typing_extensions" in str(error):  # pydantic's message says which import to change
                raise InputError(f"the parameters of {self.name}: {str(error).splitlines()[0]}") from None
            return None

    def _field(self, key: str) -> tuple[Any, Any]:
        from pydantic import Field

        hint, default = self.wants[key], self._parameters[key].default
        notes = [
            each.description for text in self._docstrings for each in text.params if each.arg_name.lstrip("*") == key
        ]
        notes += [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, str)]
        description = next(filter(None, notes), None)
        if key in self._unshown:
            if key in self._field_defaults:
                description = default.description or description
                hint = Annotated[(hint, *default.metadata, Field())]
            default = Field(default_factory=lambda: _OMITTED)
        field = Field(alias=key, description=description) if description else Field(alias=key)
        return Annotated[str if hint is Message else hint, field], ... if default is EMPTY else default

    @cached_property
    def _offered(self) -> list[str]:
        """The parameters that `arguments` has, in its order."""
        return [key for index, key in enumerate(self.wants) if f"p{index}" in self.arguments.hint.model_fields]

    def from_arguments(self, arguments: Any) -> dict[str, Any]:
        """Convert a model's arguments for the function. Wrong arguments raise `MootError`, in words for the model."""
        offered = self._offered
        try:
            values = dict(zip(offered, self._validate(arguments).__dict__.values(), strict=False))
        except ValueError as error:
            raise MootError(f"wrong arguments for {self.name}: {problems(error)}") from None
        for key in self._unshown:
            if values.get(key) is _OMITTED:
                del values[key]
        for key in self._messages:
            if key in values:
                values[key] = Message(values[key])
        return values

    @cached_property
    def _validate(self) -> Callable[[Any], Any]:
        return self.arguments.adapter.validator.validate_python

    @cached_property
    def _messages(self) -> list[str]:
        return [key for key, hint in self.wants.items() if hint is Message]

    def in_full(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Valid arguments in the signature's order, with the defaults that will apply, for a person to see."""
        properties = self.arguments.schema["properties"]
        return {
            key: arguments[key] if key in arguments else each["default"]
            for key, each in properties.items()
            if key in arguments or "default" in each
        }

    def from_task(self, task: Sequence[Message]) -> dict[str, Any]:
        """A member's task as arguments.

        If the parameters are named after the task's senders or fields, each gets its own. Otherwise the first
        parameter gets the whole task.
        """
        wants = self.wants
        required = [key for key in wants if self._is_required(key)]
        if len(wants) > 1:
            senders = {message.sender: message for message in task}
            if len(task) > 1 and senders.keys() >= set(required) and senders.keys() & wants:
                return {key: self._adapt(key, [senders[key]]) for key in wants if key in senders}
            if len(required) > 1:
                given = task[-1].content
                if isinstance(given, dict) and given.keys() >= set(required) and Conversion(given).replacements:
                    # The dict holds values such as arrays, which a conversion to JSON would change.
                    return {
                        key: self._adapt(key, [Message(given[key], task[-1].sender)]) for key in wants if key in given
                    }
                fields = _only_object(given) if isinstance(given, str) else decode(encode(given))
                if isinstance(fields, dict):
                    return self.from_arguments({key: value for key, value in fields.items() if key in wants})
                raise MootError(
                    f"{self.name} takes {', '.join(required)}, so it needs a value with those fields or messages "
                    f"from members with those names; it got text from {', '.join(senders)}"
                )
        return {key: self._adapt(key, task) for key in list(wants)[:1]}

    def _adapt(self, key: str, task: Sequence[Message]) -> Any:
        hint = self.wants[key]
        origin = get_origin(hint) or hint
        if hint is str:
            return render(task)
        if hint is Message:
            return task[-1]
        if hint is bytes and (image := task[-1].image):
            return b64decode(image.partition(",")[2])
        if origin in (list, Sequence) and get_args(hint) == (Message,):
            return list(task)
        contents = [message.text if str in get_args(hint)[-1:] else message.content for message in task]
        if len(task) == 1:
            value = task[0].content
        elif hint is Any or origin in (list, tuple, set, Sequence):
            value = contents
        elif origin in (dict, Mapping) or {m.sender for m in task} <= getattr(hint, "model_fields", {}).keys():
            value = {}
            for number, (message, content) in enumerate(zip(task, contents, strict=True), 1):
                value[f"{message.sender} ({number})" if message.sender in value else message.sender] = content
        else:
            value = task[-1].content
        if type(value) is str:
            value = sound_text(value)  # as the journal holds it, and so as a resumed run would see it
        if hint is Any:
            return value
        try:
            return self._coerce(key, value)
        except ValueError as error:
            if len(task) == 1 and origin is list and not isinstance(value, list):
                return self._adapt(key, [Message(contents, task[0].sender)])
            if len(task) == 1 and origin is dict and get_args(hint) == (str, str) and isinstance(value, str):
                return {task[0].sender: value}
            wanted = getattr(hint, "__name__", hint)
            raise MootError(
                f"the parameter {key!r} of {self.name} takes {wanted}, but {task[-1].sender} gave something else: "
                f"{problems(error)}"
            ) from None

    def from_shown(self, shown: dict[str, Any]) -> dict[str, Any]:
        """Convert some of a member's arguments from JSON data, as the journal holds them."""
        if extra := shown.keys() - self.wants.keys():
            raise MootError(unknown("argument", min(extra), self.wants))
        try:
            return {key: self._from_shown(key, value) for key, value in shown.items()}
        except ValueError as error:
            raise MootError(f"wrong arguments for {self.name}: {problems(error)}") from None

    def _from_shown(self, key: str, value: Any) -> Any:
        hint = self.wants[key]
        if hint is Message:
            return msgspec.convert(value, Message) if isinstance(value, dict) else Message(value)
        if get_args(hint) == (Message,):
            return msgspec.convert(value, list[Message])
        return value if hint is Any else self._coerce(key, value)

    def _coerce(self, key: str, value: Any) -> Any:
        hint = self.wants[key]
        try:
            shape = self._shapes.get(key) or self._shapes.setdefault(
                key, Shape(hint, f"parameter {key} of {self.name}")
            )
        except InputError:  # a class that pydantic does not know, such as DataFrame, can still be checked
            from pydantic import ConfigDict, TypeAdapter

            return TypeAdapter(hint, config=ConfigDict(arbitrary_types_allowed=True)).validate_python(value)
        return shape.coerce(value)

    def bind(self, values: dict[str, Any], ctx: Callable[[], Context]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and keyword arguments of one call. `ctx` is called only if a parameter needs the context."""
        if self.wants_context:
            values = values | {key: ctx() for key in self._hints if key not in self.wants}
        if self._field_defaults:
            values = {key: self._default(key) for key in self._field_defaults if key not in values} | values
        if self._variadic:
            return list(values[self._variadic]), {}
        if not self._positional:
            return [], values
        # A default holds the place of an argument that was left out, so that the later ones do not move up.
        args = [values[key] if key in values else self._default(key) for key in self._positional]
        return args, {key: value for key, value in values.items() if key not in self._positional}

    @cached_property
    def _positional(self) -> list[str]:
        kinds: list[Any] = [inspect.Parameter.POSITIONAL_ONLY]
        if callables.takes_no_keywords(self.function):
            kinds.append(inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return [key for key, parameter in self._parameters.items() if parameter.kind in kinds]


class SchemaSignature(Signature):
    """A JSON Schema in place of a function's parameters. A subclass decides how the arguments are checked."""

    def __init__(self, function: Callable[..., Any], name: str, schema: Mapping[str, Any]) -> None:
        super().__init__(function, name)
        if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
            raise InputError(
                f"the schema of {name} must be the JSON Schema of an object, not {schema!r}; "
                'write it as {"type": "object", "properties": {...}}, with one property for each parameter'
            )
        self.schema: dict[str, Any] = {"type": "object", "properties": {}, **schema}

    @cached_property
    def arguments(self) -> Any:
        """The parameters as one object, for a model to fill in."""
        return SimpleNamespace(schema=self.schema)

    def in_full(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Valid arguments in a fixed order, for a person to see."""
        return dict(sorted(arguments.items()))


def _is_context(hint: Any) -> bool:
    """Whether an annotation is `Context` or `Context[Deps]`, perhaps with `| None`."""
    kinds = (
        [each for each in get_args(hint) if each is not type(None)]
        if get_origin(hint) in (Union, UnionType)
        else [hint]
    )
    return all((get_origin(each) or each) is Context for each in kinds)


def _bare(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is Annotated else hint


def _only_object(text: str) -> Any:
    """The JSON object in a text. None if it is damaged, or if there are several that differ."""
    try:
        objects = [each.value for each in find_values(text) if isinstance(each.value, dict)]
    except ValueError:
        return None
    return objects[0] if objects and all(each == objects[0] for each in objects) else None
