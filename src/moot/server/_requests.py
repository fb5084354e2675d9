"""The bodies of the requests under /api."""

from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

MOST_FILES = 100
Count = Annotated[int, Field(ge=0, lt=2**31)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
RunId = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$")]


class Closed(BaseModel, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _first_fields(cls, given: Any) -> Any:
        """Drop unknown fields after the first 100. Each makes an error, and a few are enough to refuse the request."""
        if not isinstance(given, dict) or len(given) <= 100:
            return given
        return dict(islice(given.items(), 100)) | {name: given[name] for name in cls.model_fields if name in given}


class File(Closed):
    name: Name = Field(description="The file's name, used only as a label. Its extension says how the file is read.")
    data: str = Field(description="The file's bytes, in Base64.")


class Start(Closed):
    team: str
    task: Any = Field("", description="Text, or any JSON value.")
    files: list[File] = Field([], max_length=MOST_FILES, fail_fast=True, description="Added to the task.")
    user: Name | None = Field(None, description="The end user's id. Each user has separate memories.")
    session: Name | None = Field(None, description="The session in which this run is the next turn.")
    after: Name | None = Field(None, description="A finished run, whose conversation this one continues.")
    id: RunId | None = Field(None, description="The run's id. With an id, it is safe to retry the request.")


class Answers(Closed):
    answers: dict[str, Any] = Field(
        min_length=1,
        description='By question id. True or a plain yes approves, and {"approve": {...}} does so with those arguments '
        "changed. The answer to a call is its result.",
    )
    refuse: bool = Field(
        False, description="Treat the answers as reasons for refusing. Even a yes then does not approve."
    )
    by: Name = "api"


class Limits(Closed):
    tokens: Count | None = None
    cost: Amount | None = None
    calls: Count | None = None
    seconds: Amount | None = None


class Resume(Closed):
    budget: Limits = Field(Limits(), description="Replaces the limits that it names.")


class Steering(Closed):
    text: str = Field(pattern=r"\S", description="The running agent gets this message before its next model call.")


class Fork(Closed):
    at: Count = Field(description="The number of a step. All the steps before it are kept.")
    output: Any = Field(None, description="The outcome of that step. If it is left out, the step is taken again.")
    model: Name | None = Field(None, description="From there on, the model of every agent that has none of its own.")
    id: RunId | None = Field(None, description="The new run's id. With an id, it is safe to retry the request.")
