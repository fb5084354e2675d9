"""What makes two model calls the same."""

from typing import NamedTuple

from moot.core._data import digest, encode
from moot.core.requests import Setup
from moot.models._resolution import model_name
from moot.runtime._steps import Step

MOST_KEPT = 256


class EncodedSetup(NamedTuple):
    #: Holding the setup keeps its id from being reused.
    setup: Setup
    raw: bytes
    digest: str


_encoded: dict[int, EncodedSetup] = {}


def encoded_setup(setup: Setup) -> EncodedSetup:
    """Return the setup's JSON and its hash. They are cached, since an agent sends the same object at every call."""
    if found := _encoded.get(id(setup)):
        return found
    if len(_encoded) >= MOST_KEPT:
        _encoded.clear()
    raw = encode(setup)
    return _encoded.setdefault(id(setup), EncodedSetup(setup, raw, digest(raw)))


def call_fingerprint(step: Step, model: object) -> str:
    """A hash of the request, the model's name and the model's own parameters."""
    return digest(encode((step.identity, model_name(model), getattr(model, "params", None))))
