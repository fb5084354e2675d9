"""Calls that share the real embedded model's context, which is made small here."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from tiny_model import TINY

from moot import Model
from moot.core._errors import ModelError
from moot.core.requests import Reply, Request, Setup, ToolSpec, Turn
from moot.models._local import LocalModel
from moot.models._local.server import serve
from moot.models._local.weights import fetch


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A copy of the tiny model, which so has a server of its own, with a context of 512 tokens."""
    path = shutil.copy(fetch(TINY), tmp_path_factory.mktemp("weights") / "small.gguf").resolve()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("moot.models._local.server.CONTEXT_TOKENS", 512)
        asyncio.run(serve(path))
    return str(path)


def prompt(word, count=1, cap=4, **setup):
    return Request(Setup(**setup), Turn(None, "user", " ".join([word] * count)), cap)


class Held:
    """Takes the place of the HTTP call, and ends each call when the test says so."""

    def __init__(self, path, **options):
        self.model, self.started, self.calls, self.endings = LocalModel(path, **options), [], {}, {}

    async def send(self, request, *_):
        self.started.append(name := request.last.text.split()[0])
        await self.endings[name].wait()
        return Reply("ok")

    async def add(self, request):
        name = request.last.text.split()[0]
        self.endings[name] = asyncio.Event()
        self.calls[name] = asyncio.create_task(self.model.complete(request, self.send))
        await asyncio.wait([self.calls[name]], timeout=0.2)

    async def until(self, count):
        async with asyncio.timeout(20):
            while len(self.started) < count:
                await asyncio.sleep(0.01)
        return self.started

    async def end(self):
        for ending in self.endings.values():
            ending.set()
        await asyncio.wait(self.calls.values())


@pytest.fixture
async def held(small):
    held = Held(small, max_tokens=400)
    yield held
    await held.end()


@pytest.mark.slow
def test_prompts_that_do_not_fit_together_all_succeed_from_several_threads(small):
    def ask(word):
        model = Model(f"local:{small}", params={"ignore_eos": True})
        return asyncio.run(model.complete(prompt(word, 250, cap=24))).usage.output_tokens

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(ask, ["cat", "dog", "tree"])) == [24, 24, 24]


async def test_a_prompt_longer_than_the_context_overflows_without_waiting(small, held):
    await held.add(prompt("cat", 400))
    with pytest.raises(ModelError, match="context of 512 tokens") as caught:
        await Model(f"local:{small}").complete(prompt("dog", 600))
    assert caught.value.kind == "overflow"


async def test_four_small_prompts_run_together(held):
    for word in ("a", "b", "c", "d", "e"):
        await held.add(prompt(word))
    assert await held.until(4) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    "options", [{"cap": 400}, {"cap": 10**6}, {"cap": None}, {"cap": None, "params": {"max_tokens": -1}}]
)
async def test_the_cap_of_a_reply_takes_room(held, options):
    await held.add(prompt("cat", **options))
    await held.until(1)
    await held.add(prompt("dog"))
    assert held.started == ["cat"]


async def test_a_call_with_no_cap_takes_the_room_of_the_models_own_cap(small, held):
    held.model = Model(f"local:{small}", max_tokens=8)._local
    for word in ("cat", "dog"):
        await held.add(prompt(word, cap=None))
    assert await held.until(2) == ["cat", "dog"]


async def test_a_small_call_does_not_overtake_a_large_call(held):
    for request in (prompt("cat", 100), prompt("dog", 400), prompt("ant")):
        await held.add(request)
    await held.end()
    assert held.started == ["cat", "dog", "ant"]


@pytest.mark.parametrize("tools", [(), (ToolSpec("ping", "Ping.", {"type": "object"}),)])
async def test_a_call_that_is_cancelled_in_the_queue_was_not_sent_and_makes_way(held, tools):
    for request in (prompt("cat", 100), queued := prompt("dog", 300, tools=tools), prompt("ant")):
        await held.add(request)
    held.calls["dog"].cancel()
    assert await held.until(2) == ["cat", "ant"]
    assert not queued.sent


async def test_a_call_that_is_cancelled_in_progress_was_sent_and_gives_its_room_back(held):
    await held.add(running := prompt("cat", 400))
    await held.until(1)
    await held.add(prompt("dog", 400))
    held.calls["cat"].cancel()
    assert await held.until(2) == ["cat", "dog"]
    assert running.sent
