"""The real embedded model, over real HTTP."""

import asyncio
import json
import subprocess
import sys

import aiohttp
import pytest
from pydantic import BaseModel
from tiny_model import TINY

from moot import Agent, InputError, Model
from moot.core._usage import Usage
from moot.core.requests import Reply, Request, Setup, ToolCall, ToolSpec, Turn
from moot.models._local import LocalModel
from moot.models._local.server import serve
from moot.models._local.tools import complete_with_tools
from moot.models._local.weights import fetch

NAME = f"local:{TINY.name}"
PING = ToolSpec("ping", "Ping.", {"type": "object", "properties": {}})


@pytest.fixture
def model():
    return Model(NAME, temperature=0)


async def test_it_streams_an_answer_and_counts_its_tokens(model):
    run = Agent("guide", "Answer in one short sentence.", model=model).run("What is the capital of France?")
    pieces = [event.text async for event in run if event.kind == "text"]
    result = await run
    assert "Paris" in result.text
    assert len(pieces) > 1 and "".join(pieces).strip() == result.text.strip()
    assert result.usage.output_tokens >= len(pieces) and result.usage.cost == 0


@pytest.mark.slow
async def test_tools_and_typed_output_work_together(model):
    class Sum(BaseModel):
        total: int

    added = []

    def add(a: int, b: int) -> int:
        """Add two numbers."""
        added.append((a, b))
        return a + b

    result = await Agent("clerk", "You are helpful.", model=model, tools=[add], output=Sum).run("Add 1234 and 4321.")
    assert added == [(1234, 4321)]
    assert result.output == Sum(total=5555)


async def test_an_image_is_not_dropped_when_there_are_tools():
    shown, image = [], "data:image/png;base64,AAAA"

    async def ask(request):
        shown.append([each for turn in request.last.chain() for each in turn.images])
        return Reply('{"tool": null}')

    task = Turn(None, "user", "What is this?", extra={"images": [image]})
    last = Turn(Turn(task, "assistant", "", [ToolCall("c", "ping", "{}")]), "tool", "pong", call_id="c")
    await complete_with_tools(Request(Setup(tools=(PING,)), last), ask)
    assert shown == [[image], [image]]


@pytest.mark.slow
async def test_tools_whose_nested_types_share_a_name_keep_their_own(model):
    def spec(name, description, field):
        inner = {"type": "object", "properties": {field: {"type": "string"}}, "required": [field]}
        outer = {"type": "object", "properties": {"to": {"$ref": "#/$defs/To"}}, "required": ["to"]}
        return ToolSpec(name, description, outer | {"$defs": {"To": inner}})

    fields = {"ship": "city", "phone": "number"}
    tools = (spec("ship", "Ship a parcel.", "city"), spec("phone", "Phone someone.", "number"))
    for task in ("Ship a parcel to Oslo.", "Phone the number 555-0100."):
        [call] = (await model.complete(Request(Setup(tools=tools), Turn(None, "user", task)))).calls
        assert call.name == task.split()[0].lower()
        assert list(json.loads(call.arguments)["to"]) == [fields[call.name]]


async def test_a_repeated_call_becomes_the_answer_within_the_same_cap():
    sent = []

    async def send(request, *_):
        sent.append(request)
        return Reply('{"tool": "ping", "arguments": { }}' if len(sent) == 1 else "Up.", usage=Usage(output_tokens=10))

    called = Turn(Turn(None, "user", "Is it up?"), "assistant", "", [ToolCall("1", "ping", "{}")])
    request = Request(Setup(tools=(PING,)), Turn(called, "tool", "pong", call_id="1"), max_tokens=25)
    reply = await LocalModel(TINY.name).complete(request, send)
    assert (reply.text, reply.calls, reply.usage.output_tokens) == ("Up.", (), 20)
    assert [request.max_tokens for request in sent] == [25, 15]
    assert [message["role"] for message in sent[1].messages] == ["user"]
    assert "pong" in sent[1].last.text


async def test_a_call_that_is_cut_off_is_not_made(model):
    reply = await model.complete(Request(Setup(tools=(PING,)), Turn(None, "user", "Ping."), max_tokens=3))
    assert reply.cut_off and not reply.calls


@pytest.mark.slow
async def test_a_reply_has_a_cap_that_a_request_can_raise_and_a_template_with_tools_gets_them(with_tools, monkeypatch):
    monkeypatch.setattr("moot.models._local.server.REPLY_TOKENS", 8)

    endless = Model(f"local:{with_tools}", params={"ignore_eos": True})
    for cap, tokens in ((None, 8), (12, 12)):
        reply = await endless.complete(Request(Setup(), Turn(None, "user", "Hello."), cap))
        assert reply.cut_off and reply.usage.output_tokens == tokens

    async def send(request, *_):
        return Reply(request.setup.tools[0].name)

    request = Request(Setup(tools=(PING,)), Turn(None, "user", "Ping."))
    native = await LocalModel(str(with_tools)).complete(request, send)
    assert native.text == "ping"


async def test_one_server_is_shared_and_it_refuses_strangers():
    [server] = set(await asyncio.gather(serve(TINY), serve(TINY), serve(fetch(TINY))))
    assert server.base_url.startswith("http://127.0.0.1:")
    async with aiohttp.request("POST", f"{server.base_url}/chat/completions", json={"messages": []}) as response:
        assert response.status == 401


async def test_a_file_that_is_no_model_is_named(tmp_path):
    (path := tmp_path / "page.gguf").write_text("<html>")
    with pytest.raises(InputError, match=r"could not load .*page\.gguf"):
        await Agent("guide", model=f"local:{path}").run("Hello.")


def test_a_process_that_leaves_in_the_middle_of_a_reply_exits_quietly():
    program = f"""
import asyncio, moot
async def main():
    async for event in moot.Agent("a", model=moot.Model({NAME!r}, params={{"ignore_eos": True}})).run("Hello."):
        if event.kind == "text":
            return
asyncio.run(main())
"""
    fetch(TINY)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
