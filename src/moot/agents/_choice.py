"""A model's typed choice among names."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from moot.agents._agent import Agent
from moot.core._messages import Message
from moot.core._names import nearest
from moot.core._results import Result
from moot.core._wording import Lines, Phrase


def one_of(names: Sequence[str]) -> Any:
    """Return an output type that accepts only one of `names`. A near miss, such as the wrong case, is corrected."""
    from pydantic import BeforeValidator

    return Annotated[Literal[tuple(names)], BeforeValidator(lambda text: nearest(text, names))]


class Chooser:
    """Asks a model to choose one name, such as a route or the next speaker.

    `name` names the helper agent, and `question` is its instructions. `options` maps each name to its description.
    `model` and `think_first` are as for `Agent`.
    """

    def __init__(
        self,
        name: str,
        question: str | Phrase,
        options: Mapping[str, str | Phrase],
        model: Any = None,
        *,
        think_first: bool = True,
    ) -> None:
        self._question, self._options = question, options
        self._blank = Agent(name, model=model, think_first=think_first)
        self._agents: dict[tuple[str, ...], Agent] = {}

    def agent(self, names: Sequence[str] | None = None) -> Agent:
        """Return the helper agent that chooses among `names`, or by default among all the options."""
        names = tuple(self._options if names is None else names)
        if names not in self._agents:
            described = [Lines(f"- {name}: ", about, separator="") for name in names if (about := self._options[name])]
            self._agents[names] = self._blank.briefed(
                Lines(self._question, *described), output=one_of(names)
            ).as_helper()
        return self._agents[names]

    async def pick(self, messages: Sequence[Message], names: Sequence[str] | None = None) -> str:
        """Return the name that the model chooses for `messages`, among `names` or all the options.

        If there is only one name, no model is called. Raises `Stopped` if the model makes no valid choice.
        """
        names = list(self._options if names is None else names)
        if len(names) == 1:
            return names[0]
        result: Result = await self.agent(names).run(messages, after=())
        return str(result.output)
