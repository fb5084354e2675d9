"""The real LiteLLM, against a local server that speaks Bedrock's Converse and Vertex's Gemini API."""

import asyncio
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
import servers
from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pydantic import BaseModel

from moot import Agent, Budget, InputError, Model, ModelError, MootError
from moot.core._usage import Usage
from moot.core.requests import Request, Setup, Turn
from moot.models._embeddings import Embedder
from moot.teamfile import load_team

# LiteLLM's own warnings are not ours to mend.
pytestmark = pytest.mark.filterwarnings("ignore")

CLAUDE = "litellm:bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0"
GEMINI = "litellm:vertex_ai/gemini-2.5-pro"
SECRET = "a-made-up-aws-secret"
PRIVATE_KEY = (
    rsa.generate_private_key(65537, 2048)
    .private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    .decode()
)


def frame(kind, payload, message_type="event"):
    """One message of AWS's event stream."""
    fields = {f":{message_type}-type": kind, ":content-type": "application/json", ":message-type": message_type}
    head = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def converse_events(blocks, stop, usage):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(blocks):
        at = {"contentBlockIndex": index}
        if use := block.get("toolUse"):
            yield frame("contentBlockStart", at | {"start": {"toolUse": {k: use[k] for k in ("toolUseId", "name")}}})
            arguments = json.dumps(use["input"])
            deltas = [{"toolUse": {"input": piece}} for piece in (arguments[:4], arguments[4:])]
        elif thought := block.get("reasoningContent", {}).get("reasoningText"):
            pieces = {"text": thought["text"][:3]}, {"text": thought["text"][3:]}, {"signature": thought["signature"]}
            deltas = [{"reasoningContent": piece} for piece in pieces]
        else:
            deltas = [{"text": piece} for piece in (block["text"][:2], block["text"][2:])]
        yield from (frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas)
        yield frame("contentBlockStop", at)
    yield frame("messageStop", {"stopReason": stop})
    yield frame("metadata", {"usage": usage, "metrics": {"latencyMs": 1}})


class Cloud:
    """Gives the scripted replies in order, and repeats the last. It is also the proxy for every other host."""

    def __init__(self):
        self.script, self.bodies, self.headers, self.elsewhere = ["你好，世界"], [], [], []
        self.usage = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}
        self.stop, self.ending, self.dropped = None, None, asyncio.Event()

    def bedrock(self, name=CLAUDE, params=(), **options):
        return Model(name, params=self.aws | dict(params), **{"backoff": 0} | options)

    @property
    def aws(self):
        return {
            "aws_access_key_id": "AKIAMADEUPMADEUP",
            "aws_secret_access_key": SECRET,
            "aws_region_name": "us-east-1",
            "aws_bedrock_runtime_endpoint": self.url,
        }

    def vertex(self, name=GEMINI, **options):
        account = {"type": "service_account", "client_email": "a@example.invalid", "private_key": PRIVATE_KEY}
        account |= {"token_uri": f"{self.url}/token", "project_id": "shop"}
        params = {"vertex_credentials": json.dumps(account), "vertex_project": "shop", "vertex_location": "us-east1"}
        return Model(name, base_url=self.url, params=params, **{"backoff": 0} | options)

    async def handle(self, request):
        if request.method == "CONNECT" or not request.host.startswith("127.0.0.1"):
            self.elsewhere.append(request.host)
            return web.Response(status=403)
        if request.path == "/token":
            return web.json_response({"access_token": "a-made-up-google-token", "expires_in": 3600})
        self.bodies.append(await request.json())
        self.headers.append(request.headers)
        reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if request.path.endswith("/invoke"):
            return web.json_response({"embedding": [3, 4], "inputTextTokenCount": 1})
        is_bedrock = "converse" in request.path
        if isinstance(reply, tuple):
            status, message = reply
            body = {"message": message} if is_bedrock else {"error": {"code": status, "message": message}}
            return web.json_response(body, status=status, headers={"Retry-After": "0.01"})
        parts = [{"text": reply}] if isinstance(reply, str) else reply
        whole, pieces = self.converse(parts) if is_bedrock else self.gemini(parts)
        if "stream" not in request.path.lower():
            return web.json_response(whole)
        kind = "application/vnd.amazon.eventstream" if is_bedrock else "text/event-stream"
        await (response := web.StreamResponse(headers={"Content-Type": kind})).prepare(request)
        if self.ending is not None:
            pieces = [*pieces[: 2 if is_bedrock else 1], *([] if self.ending == "hang" else self.ending)]
        for piece in pieces:
            await response.write(piece)
        if self.ending == "hang":
            try:
                await asyncio.Future()
            finally:
                self.dropped.set()
        return response

    def converse(self, blocks):
        stop = self.stop or ("tool_use" if "toolUse" in blocks[-1] else "end_turn")
        whole = {"output": {"message": {"role": "assistant", "content": blocks}}, "stopReason": stop}
        return whole | {"usage": self.usage}, [*converse_events(blocks, stop, self.usage)]

    def gemini(self, parts):
        usage = {"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}}

        def chunk(parts, **more):
            return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

        halves = [{"text": half} for part in parts if "text" in part for half in (part["text"][:2], part["text"][2:])]
        *early, last = halves or parts
        end = {"finishReason": self.stop or "STOP"}
        events = [*(chunk([part]) for part in early), chunk([last], **end) | usage]
        return chunk(parts, **end) | usage, [f"data: {json.dumps(event)}\r\n\r\n".encode() for event in events]


@pytest.fixture
async def cloud(monkeypatch):
    cloud = Cloud()
    runner = web.ServerRunner(web.Server(cloud.handle, handler_cancellation=True), shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    cloud.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith(("AWS_", "LITE"))]:
        monkeypatch.delenv(name)
    proxies = {"HTTP_PROXY": cloud.url, "HTTPS_PROXY": cloud.url, "NO_PROXY": "127.0.0.1"}
    for name, value in (proxies | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}).items():
        monkeypatch.setenv(name, value)
    yield cloud
    await runner.cleanup()
    assert cloud.elsewhere == []


both_services = pytest.mark.parametrize("service", ["bedrock", "vertex"])
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def ask(model, on_text=lambda text: None):
    return model.complete(Request(Setup(), Turn(None, "user", "hi"), on_text=on_text))


async def failure(model):
    with pytest.raises(ModelError) as caught:
        await ask(model)
    return caught.value


def weather(city: str) -> str:
    """Look up the weather."""
    return f"sunny in {city}"


class Forecast(BaseModel):
    degrees: int


USE_WEATHER = {"toolUse": {"toolUseId": "tooluse_1", "name": "weather", "input": {"city": "杭州"}}}


@both_services
@streamed_or_not
async def test_a_reply_has_its_text_and_usage(cloud, service, stream):
    pieces = []
    reply = await ask(getattr(cloud, service)(stream=stream), pieces.append)
    assert pieces == (["你好", "，世界"] if stream else ["你好，世界"])
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("你好，世界", 100, 20)


async def test_options_reach_the_service(cloud):
    await ask(cloud.bedrock(temperature=0.5, max_tokens=77, stop=["END"], headers={"X-Team": "shop"}))
    assert cloud.bodies[0]["inferenceConfig"] == {"temperature": 0.5, "maxTokens": 77, "stopSequences": ["END"]}
    assert cloud.headers[0]["X-Team"] == "shop"
    assert "Credential=AKIAMADEUPMADEUP/" in cloud.headers[0]["Authorization"]


@streamed_or_not
async def test_bedrock_calls_tools_and_gets_its_signed_reasoning_back(cloud, stream):
    thought = {"reasoningContent": {"reasoningText": {"text": "I should look.", "signature": "c2lnbmVk"}}}
    cloud.script = [[thought, USE_WEATHER], "Sunny."]
    model = cloud.bedrock(stream=stream, params={"thinking": {"type": "enabled", "budget_tokens": 1024}})
    assert (await Agent("a", model=model, tools=[weather]).run("杭州?")).output == "Sunny."
    _, said, result = cloud.bodies[1]["messages"]
    assert said["content"] == [thought, USE_WEATHER]
    assert result["content"][0]["toolResult"]["content"] == [{"text": "sunny in 杭州"}]


@streamed_or_not
async def test_gemini_calls_tools_and_gets_its_signature_back(cloud, stream):
    cloud.script = [
        [{"functionCall": {"name": "weather", "args": {"city": "杭州"}}, "thoughtSignature": "c2ln"}],
        "Sun",
    ]
    model = cloud.vertex("litellm:vertex_ai/gemini-3.8-flash", stream=stream)
    assert (await Agent("a", model=model, tools=[weather]).run("杭州?")).output == "Sun"
    _, said, result = cloud.bodies[1]["contents"]
    assert said["parts"][0]["thoughtSignature"] == "c2ln"
    assert "sunny in 杭州" in json.dumps(result, ensure_ascii=False)


@both_services
async def test_typed_output_is_enforced_by_the_service(cloud, service):
    cloud.script = ['{"degrees": 21}']
    result = await Agent("a", model=getattr(cloud, service)(), output=Forecast, think_first=False).run("杭州?")
    assert result.output == Forecast(degrees=21)
    prompt = ("messages", "system", "contents", "system_instruction")
    assert "degrees" in json.dumps({key: value for key, value in cloud.bodies[-1].items() if key not in prompt})


@pytest.mark.parametrize("name", [CLAUDE, "litellm:bedrock/us.amazon.nova-pro-v1:0"])
async def test_typed_output_can_follow_a_tool_call(cloud, name):
    cloud.script = [[USE_WEATHER], "It is warm.", '{"degrees": 21}']
    result = await Agent("a", model=cloud.bedrock(name), tools=[weather], output=Forecast).run("杭州?")
    assert result.output == Forecast(degrees=21)


async def test_cache_reads_and_writes_are_priced_from_the_table(cloud):
    cloud.usage |= {"cacheReadInputTokens": 1000, "cacheWriteInputTokens": 200, "totalTokens": 1320}
    usage = (await Agent("a", model=cloud.bedrock()).run("hi", budget=Budget(cost=1))).usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (1300, 1000, 20)
    assert usage.cost == pytest.approx((100 * 3.3 + 1000 * 0.33 + 200 * 4.125 + 20 * 16.5) / 1e6)


@pytest.mark.parametrize("stream", [True, False])
async def test_a_cache_write_that_is_kept_for_an_hour_has_the_higher_rate(cloud, stream):
    kept = [{"ttl": "1h", "inputTokens": 150}, {"ttl": "5m", "inputTokens": 50}]
    cloud.usage |= {"cacheWriteInputTokens": 200, "totalTokens": 320, "cacheDetails": kept}
    usage = (await Agent("a", model=cloud.bedrock(stream=stream)).run("hi")).usage
    assert usage.cost == pytest.approx((100 * 3.3 + 150 * 6.6 + 50 * 4.125 + 20 * 16.5) / 1e6)


def test_a_long_prompt_has_the_higher_rate():
    assert Model(GEMINI).price.cost(Usage(input_tokens=400_000)) == pytest.approx(1)


def test_the_table_holds_only_at_the_vendors_address():
    assert Model(CLAUDE).window == 200_000
    for model in Model(CLAUDE, base_url="http://127.0.0.1:1"), Model("litellm:groq/gemini-2.5-pro"):
        assert (model.price, model.window) == (None, None)


@both_services
@streamed_or_not
@pytest.mark.parametrize(
    ("status", "kind"), [(429, "retry"), (500, "retry"), (503, "retry"), (400, "final"), (403, "final"), (404, "final")]
)
async def test_an_error_is_sorted_after_one_request(cloud, service, stream, status, kind):
    cloud.script = [(status, "It went wrong.")]
    error = await failure(getattr(cloud, service)(stream=stream))
    assert (error.kind, len(cloud.bodies)) == (kind, 1)
    assert "It went wrong." in error.cause


@both_services
async def test_a_rate_limit_keeps_its_status_and_pause(cloud, service):
    cloud.script = [(429, "Too many requests.")]
    error = await failure(getattr(cloud, service)())
    assert (error.status, error.retry_after) == (429, 0.01)


@pytest.mark.parametrize(
    ("service", "message"),
    [
        ("bedrock", "Input is too long for requested model."),
        ("vertex", "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    ],
)
async def test_a_long_prompt_is_an_overflow(cloud, service, message):
    cloud.script = [(400, message)]
    assert (await failure(getattr(cloud, service)())).kind == "overflow"


@pytest.mark.parametrize(("service", "stop"), [("bedrock", "guardrail_intervened"), ("vertex", "SAFETY")])
async def test_moderation_is_final(cloud, service, stop):
    cloud.stop = stop
    assert (await failure(getattr(cloud, service)())).reason_code == "refused"


@streamed_or_not
@pytest.mark.parametrize(
    ("service", "stop"),
    [
        ("bedrock", "malformed_tool_use"),
        ("bedrock", "malformed_model_output"),
        ("vertex", "MALFORMED_FUNCTION_CALL"),
        ("vertex", "UNEXPECTED_TOOL_CALL"),
    ],
)
async def test_a_reply_that_ended_in_failure_is_no_answer(cloud, service, stop, stream):
    model, cloud.stop = getattr(cloud, service)(stream=stream), stop
    error = await failure(model)
    assert (error.kind, stop in str(error)) == ("retry", True)
    cloud.stop = None
    assert (await ask(model)).text == "你好，世界"


async def test_a_services_own_word_for_success_is_accepted(cloud):
    cloud.stop = "FINISH"
    assert (await ask(cloud.bedrock())).text == "你好，世界"


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
async def test_a_quota_that_is_used_up_is_final(cloud, raw, route):
    raw.answers('{"error": {"message": "Check your plan.", "code": "insufficient_quota"}}', status=429)
    assert (await failure(Model(f"litellm:{route}/some-model", base_url=raw.url, api_key="a-key"))).kind == "final"


@both_services
async def test_a_stream_that_breaks_off_is_no_answer(cloud, service):
    cloud.ending = []
    assert (await failure(getattr(cloud, service)())).kind == "retry"


async def test_throttling_inside_a_stream_is_retried(cloud):
    cloud.ending = [frame("throttlingException", {"message": "Slow down."}, "exception")]
    error = await failure(cloud.bedrock())
    assert (error.kind, error.status) == ("retry", 429)


async def test_silence_times_out_and_closes_the_connection(cloud):
    await ask(cloud.bedrock())
    cloud.ending = "hang"
    assert (await failure(cloud.bedrock(timeout=0.5))).reason_code == "timeout"
    await cloud.dropped.wait()


async def test_only_moot_retries(cloud):
    cloud.script = [(503, "Busy."), (503, "Busy."), "Done."]
    result = await Agent("a", model=cloud.bedrock()).run("hi")
    assert (result.usage.retries, len(cloud.bodies)) == (2, 3)


async def test_credentials_reach_neither_errors_nor_the_journal(cloud):
    cloud.script = [(403, f"{SECRET} is wrong.")]
    with pytest.raises(MootError, match=r"\*\*\* is wrong"):
        await Agent("a", model=cloud.bedrock()).run("hi")
    recorded = b"".join(file.read_bytes() for file in Path(".moot").glob("runs.db*") if file.is_file())
    assert b"us-east-1" in recorded and SECRET.encode() not in recorded


async def test_bad_credentials_are_final(cloud):
    model = Model(GEMINI, base_url=cloud.url, params={"vertex_credentials": "{}", "vertex_project": "shop"})
    assert (await failure(model)).kind == "final"


async def test_a_service_that_is_down_is_retried(cloud):
    model = cloud.bedrock(params={"aws_bedrock_runtime_endpoint": f"http://127.0.0.1:{servers.free_port()}"})
    assert (await failure(model)).kind == "retry"


async def test_a_vendors_key_in_the_environment_is_not_sent_to_another_address(cloud, raw, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-the-vendor")
    await ask(Model("litellm:openai/some-model", base_url=raw.url))
    assert (len(raw.heads), "only-for-the-vendor" in str(raw.heads)) == (1, False)


async def test_a_service_with_openais_api_gets_one_request(cloud, raw):
    raw.answers('{"error": {"message": "Busy."}}', status=503)
    error = await failure(Model("litellm:openai/some-model", base_url=raw.url, api_key="a-key"))
    assert (error.kind, len(raw.bodies)) == ("retry", 1)


async def test_an_unknown_service_is_final(cloud):
    assert (await failure(Model("litellm:nowhere/model", base_url=cloud.url))).kind == "final"


async def test_a_key_function_is_asked_again_after_a_401(cloud):
    cloud.script, tokens = [(401, "Expired."), "Done."], iter(["old-token", "new-token"])
    await ask(cloud.bedrock(api_key=lambda: next(tokens)))
    assert [headers["Authorization"] for headers in cloud.headers] == ["Bearer old-token", "Bearer new-token"]


async def test_embeddings(cloud):
    assert await Embedder(cloud.bedrock("litellm:bedrock/amazon.titan-embed-text-v2:0")).embed(["hi"]) == [[0.6, 0.8]]


async def test_a_team_file_names_a_model(cloud):
    model = json.dumps({"name": CLAUDE, "params": cloud.aws})
    Path("team.yaml").write_text(f"models: {{default: {model}}}\nagents: {{a: Help.}}\nteam: a")
    loaded = load_team("team.yaml")
    assert (await loaded.member.run("hi", model=loaded.model)).output == "你好，世界"


async def test_a_bare_name_takes_its_credentials_from_the_environment(cloud, monkeypatch):
    for name, value in cloud.aws.items():
        monkeypatch.setenv(name.upper(), value)
    assert (await Agent("a").run("hi", model=CLAUDE)).output == "你好，世界"


@pytest.mark.parametrize("options", [{"dialect": "messages"}, {"params": {"num_retries": 3}}])
def test_options_that_cannot_hold_are_refused(options):
    with pytest.raises(InputError):
        Model(CLAUDE, **options)


FRESH_PROCESS = """
import json, logging, os, sys, threading, warnings
from moot import Agent, Model, MootError

def settings():
    filters = [logging.getLogger(name).filters[:] for name in ("asyncio", "httpx", "uvicorn.access")]
    hidden = [each for each in warnings.filters if each[1] and each[2] is Warning and "ReadOnly" not in each[1].pattern]
    return dict(os.environ), filters, hidden, logging.root.handlers[:], sys.excepthook

class Watcher:
    def find_spec(self, name, path, target):
        if name.startswith("litellm."):
            threads.add(threading.current_thread().name)

threads, before = set(), settings()
sys.meta_path.insert(0, Watcher())
agent = Agent("a", model=Model(sys.argv[1], params=json.loads(sys.argv[2]), backoff=0))
assert "litellm" not in sys.modules
print(agent.run("hi").wait().output)
assert settings() == before, (settings()[1:], os.environ.keys() ^ before[0].keys())
assert "moot-litellm" in threads and not threads & {"moot", "MainThread"}, threads
"""


@pytest.mark.slow
async def test_the_import_leaves_the_process_as_it_was(cloud):
    Path(".env").write_text("LEAKED=1")
    cloud.script = [(503, "Busy."), "Done."]
    command = [sys.executable, "-c", FRESH_PROCESS, CLAUDE, json.dumps(cloud.aws)]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Done.\n", ""), done.stderr
