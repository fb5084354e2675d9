"""Search by meaning, against a service that misbehaves as real ones do."""

import asyncio
import random
import struct
from base64 import b64encode
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from moot import Agent, InputError, Knowledge, Model, ModelError, Redact, load_team
from moot.testing import MockService, ScriptedModel, call

MEANINGS = [("holiday", "vacation", "年假"), ("train", "rail"), ("note",)]
KEY = "sk-a-made-up-key-1234"


def meaning(text):
    return [3.0 * any(word in text.lower() for word in words) for words in MEANINGS]


def refuse(status, message, **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


class Service:
    """`change` gets a request's texts and the items of a right reply, and gives other items or a whole response."""

    def __init__(self):
        self.requests, self.embedded, self.change = [], [], lambda texts, items: items

    async def handle(self, request):
        self.requests.append(body := await request.json() | {"key": request.headers.get("Authorization")})
        items = [{"index": n, "embedding": meaning(text)} for n, text in enumerate(body["input"])]
        if isinstance(reply := self.change(body["input"], items), web.Response):
            return reply
        self.embedded += body["input"]
        return web.json_response({"data": reply})

    def knowledge(self, name="embedder", **options):
        model = Model(name, base_url=self.url, api_key=KEY, backoff=0, **{"retries": 2} | options)
        return Knowledge("docs", embedding_model=model)


@pytest.fixture
async def service():
    Path("docs").mkdir()
    notes = {f"note{n}.txt": f"Note {n}, on nothing much." for n in range(40)}
    for name, text in (notes | {"leave.md": "Holiday: 25 days.", "travel.md": "Take the train, form T-77."}).items():
        Path("docs", name).write_text(text)
    service, app = Service(), web.Application()
    app.router.add_post("/v1/embeddings", service.handle)
    async with Server(app, host="127.0.0.1") as server:
        service.url = str(server.make_url("/v1"))
        yield service


async def best(knowledge, query="vacation", limit=1):
    return [each.source for each in await knowledge.search(query, limit)]


async def test_it_finds_by_meaning_and_by_words(service):
    knowledge = service.knowledge(params={"dimensions": 3})
    assert await best(knowledge, "年假") == ["leave.md"]
    assert sorted(await best(knowledge, "vacation 77", 2)) == ["leave.md", "travel.md"]
    assert "leave.md" in await best(knowledge, "nothing much vacation", 2)
    sent = {"model": "embedder", "input": ["年假"], "encoding_format": "float", "dimensions": 3, "key": f"Bearer {KEY}"}
    assert service.requests[0] == sent


async def test_a_text_is_embedded_once_for_each_model(service):
    await asyncio.gather(service.knowledge().refresh(), service.knowledge().refresh())
    assert len(service.embedded) == 42
    Path("docs/leave.md").rename("docs/renamed.md")
    Path("docs/travel.md").write_text("By rail.")
    assert await best(service.knowledge()) == ["renamed.md"]
    assert service.embedded[42:] == ["vacation", "By rail."]
    await service.knowledge("another").refresh()
    assert len(service.embedded) == 44 + 42


async def test_dashscope_gets_ten_texts_at_a_time(service):
    await service.knowledge("dashscope:text-embedding-v4").refresh()
    assert sorted(len(each["input"]) for each in service.requests) == [2, 10, 10, 10, 10]


def in_base64(item):
    return item | {"embedding": b64encode(struct.pack("<3f", *item["embedding"])).decode()}


@pytest.mark.parametrize(
    "change",
    [
        lambda texts, items: items[::-1],
        lambda texts, items: [{"embedding": each["embedding"]} for each in items],
        lambda texts, items: [each | {"index": 0} for each in items],
        lambda texts, items: [*map(in_base64, items)],
        lambda texts, items: items[:1],
        lambda texts, items: refuse(400, "batch size is invalid") if len(texts) > 3 else items,
        lambda texts, items: refuse(413, "input batch size > maximum allowed") if len(texts) > 7 else items,
        lambda texts, items: refuse(400, "data_inspection_failed") if "Note 7," in str(texts) else items,
    ],
)
async def test_a_services_habits_are_borne(service, change):
    service.change = change
    assert await best(service.knowledge()) == ["leave.md"]


async def test_a_text_that_is_too_long_for_the_model_is_cut(service):
    Path("docs/leave.md").write_text("Holiday. " + "More words. " * 80)
    too_long = "input is too large to process. increase the physical batch size"
    service.change = lambda texts, items: refuse(500, too_long) if max(map(len, texts)) > 300 else items
    assert await best(service.knowledge()) == ["leave.md"]


FAULTS = [
    lambda items: refuse(429, "slow down", **{"Retry-After": "0"}),
    lambda items: refuse(503, "busy"),
    lambda items: refuse(200, "overloaded"),
    lambda items: web.Response(text="<html>Bad gateway</html>"),
    lambda items: web.Response(text='{"data": [{"embedding": [0.1,'),
    lambda items: web.Response(),
    lambda items: [],
    lambda items: [each | {"embedding": [float("nan")] * 3} for each in items],
    lambda items: [each | {"embedding": []} for each in items],
    lambda items: [each | {"embedding": None} for each in items],
    lambda items: [each | {"index": 5} for each in items],
]


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_bad_reply_is_tried_again_and_never_used(service, fault):
    service.change = lambda texts, items: fault(items) if len(service.requests) == 1 else items
    assert await best(service.knowledge()) == ["leave.md"]
    service.change = lambda texts, items: fault(items)
    with pytest.raises(ModelError, match="embedder at"):
        await service.knowledge(retries=0).search("vacation")


async def test_what_was_embedded_before_a_failure_is_kept_and_the_error_hides_the_key(service):
    service.change = lambda texts, items: refuse(401, f"bad key {KEY}") if len(service.requests) > 1 else items
    knowledge = service.knowledge(max_parallel=1)
    with pytest.raises(ModelError, match=r"bad key \*\*\*.*check the key"):
        await knowledge.refresh()
    service.change = lambda texts, items: items
    await knowledge.refresh()
    assert len(service.embedded) == 42


async def test_vectors_of_another_size_are_made_again(service):
    await service.knowledge().refresh()
    service.change = lambda texts, items: [each | {"embedding": [0.0, *each["embedding"]]} for each in items]
    assert await best(service.knowledge()) == ["leave.md"]


async def test_an_agent_falls_back_on_words_and_is_told(service):
    service.change = lambda texts, items: refuse(503, "down")
    model = ScriptedModel(call("search_documents", query="holiday"), "25.")
    kinds = [event.kind async for event in Agent("a", tools=[service.knowledge()], model=model).run("Go.")]
    assert "fallback" in kinds and all(each in model.requests[1].last.text for each in ("25 days", "not available"))


async def test_what_is_redacted_does_not_reach_the_embedding_model(service):
    model = ScriptedModel(call("search_documents", query="rail"), "Done.")
    await Agent("a", tools=[service.knowledge()], model=model).run("Go.", middleware=[Redact([r"T-\d+"])])
    assert "Take the train" in str(service.embedded) and "T-77" not in str(service.embedded)


async def test_a_missing_variable_ends_the_run_before_any_call(service):
    Path("team.yaml").write_text(
        f"models: {{vectors: {{name: e, base_url: '{service.url}', api_key: '${{MOOT_NO_KEY}}'}}}}\n"
        "agents: {a: {tools: [{knowledge: docs, embedding_model: vectors}]}}\nteam: a"
    )
    member, model = load_team("team.yaml").member, ScriptedModel("Done.")
    with pytest.raises(InputError, match="MOOT_NO_KEY"):
        await member.run("Go.", model=model)
    assert model.requests == []


async def test_the_nearest_of_many_passages_is_found():
    def scattered(text):
        """ "q7" is near "p7 ...", and far from the rest."""
        own, noise = random.Random(text.split()[0][1:]), random.Random(text)
        return [own.gauss() + noise.gauss() / 2 for _ in range(96)]

    Path("docs").mkdir()
    Path("docs/a.txt").write_text("\n\n".join(f"p{n} {'x' * 700}" for n in range(1000)))
    with MockService(embed=scattered) as mock:
        knowledge = Knowledge("docs", embedding_model=mock.model())
        assert [(await knowledge.search(f"q{n}"))[0].text.split()[0] for n in (0, 500, 999)] == ["p0", "p500", "p999"]
