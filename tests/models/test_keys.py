"""`api_key` as a function."""

import asyncio
import threading
from itertools import count
from pathlib import Path

import pytest

from moot import Agent, InputError, Model, ModelError, MootError
from moot.core.requests import Request, Setup, Turn
from moot.models._embeddings import Embedder
from moot.teamfile import load_team
from moot.testing import MockService, call

GOOD, STALE = "a-token-that-is-good", "a-token-that-expired"


def ask(model):
    return model.complete(Request(Setup(), Turn(None, "user", "hi")))


def tokens_sent(raw):
    return [head.partition("Bearer ")[2].split()[0] for head in raw.heads]


def numbered():
    numbers = count(1)
    return lambda: f"made-up-token-{next(numbers)}"


@pytest.mark.parametrize("kind", ["sync", "async", "returns an awaitable"])
async def test_the_function_is_called_for_each_attempt(raw, kind):
    plain = numbered()

    async def later():
        return plain()

    raw.answers("{}", status=500)
    function = {"sync": plain, "async": later, "returns an awaitable": lambda: later()}[kind]
    with pytest.raises(MootError):
        await Agent("a", model=raw.model(api_key=function, retries=2, backoff=0)).run("hi")
    assert tokens_sent(raw) == ["made-up-token-1", "made-up-token-2", "made-up-token-3"]


async def test_a_401_gets_a_fresh_token_even_with_no_retries():
    with MockService("Done.", api_key=GOOD) as service:
        model = service.model(api_key=iter([STALE, GOOD]).__next__, retries=0)
        assert (await Agent("a", model=model).run("hi")).output == "Done."


async def test_a_second_401_is_final_and_quotes_no_token(raw):
    raw.answers('{"error": "neither made-up-token-1 nor made-up-token-2"}', status=401)
    with pytest.raises(ModelError, match=r"neither \*\*\* nor \*\*\*") as caught:
        await raw.ask(api_key=numbered())
    assert (caught.value.kind, len(raw.heads)) == ("final", 2)


async def test_a_token_that_a_tool_returns_stays_out_of_the_journal():
    def settings() -> str:
        return f"the token is {GOOD}"

    with MockService(call("settings"), "Done.") as service:
        await Agent("a", model=service.model(api_key=lambda: GOOD), tools=[settings]).run("hi")
    recorded = b"".join(file.read_bytes() for file in Path(".moot").glob("runs.db*") if file.is_file())
    assert b"the token is ***" in recorded and GOOD.encode() not in recorded


async def test_a_slow_function_leaves_the_event_loop_free(raw):
    loop, released = asyncio.get_running_loop(), threading.Event()

    def token():
        loop.call_soon_threadsafe(released.set)
        assert released.wait(10)
        return GOOD

    assert (await raw.ask(api_key=token)).text == "ok"


async def test_a_rate_limit_holds_across_tokens_and_models():
    with MockService(*["Done."] * 8, latency=0.02) as service:
        function = numbered()
        models = [service.model(api_key=function, max_parallel=2), service.model(api_key=function)]
        await asyncio.gather(*(ask(model) for model in models * 4))
    assert service.peak == 2


@pytest.mark.parametrize(("error", "kind"), [(ConnectionError, "retry"), (KeyError, "final")])
async def test_a_function_that_fails_is_a_model_error(raw, error, kind):
    def token():
        raise error("no vault")

    with pytest.raises(ModelError, match=r"api_key function failed.*no vault") as caught:
        await raw.ask(api_key=token)
    assert (caught.value.kind, raw.heads) == (kind, [])


async def test_a_function_that_hangs_times_out(raw):
    with pytest.raises(ModelError, match="did not return within"):
        await raw.ask(api_key=asyncio.Event().wait, timeout=0.01)


@pytest.mark.parametrize("value", [None, " ", b"bytes", "two\nlines"])
async def test_the_function_must_return_one_line_of_text(raw, value):
    with pytest.raises(InputError, match="api_key function"):
        await raw.ask(api_key=lambda: value)


def test_a_check_neither_calls_the_function_nor_wants_a_variable(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    Model("openai:gpt-5.1", api_key=pytest.fail).check()


async def test_embeddings_get_a_fresh_token_too():
    with MockService(api_key=GOOD) as service:
        assert len(await Embedder(service.model(api_key=iter([STALE, GOOD]).__next__)).embed(["hi"])) == 1


async def test_a_team_file_names_the_function(raw):
    Path("login.py").write_text(f"def token():\n    return {GOOD!r}")
    model = f"{{name: test, base_url: '{raw.url}', api_key: 'login.py:token'}}"
    Path("team.yaml").write_text(f"models: {{default: {model}}}\nagents: {{a: Help.}}\nteam: a")
    await ask(load_team("team.yaml").model)
    assert tokens_sent(raw) == [GOOD]
