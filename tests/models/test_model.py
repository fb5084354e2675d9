"""Names, addresses, keys and prices."""

import json
import traceback
from contextlib import suppress

import pytest

from moot import Agent
from moot.core._errors import InputError, ModelError
from moot.core._usage import Price, Usage
from moot.core.requests import Request, Setup, Turn
from moot.models import _transport as transport
from moot.models._model import Model
from moot.models._providers import PROVIDERS

KEY = "sk-0123456789abcdef"
VARIABLES = {provider.key_variable for provider in PROVIDERS.values()} - {""}
HI = Request(Setup(), Turn(None, "user", "hi"))


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def addresses(raw, monkeypatch):
    """Every call goes to the test's own server. This lists where each was meant to go."""
    meant, post = [], transport.post

    def divert(address, *rest):
        meant.append(address)
        return post(raw.url, *rest)

    monkeypatch.setattr(transport, "post", divert)
    return meant


@pytest.mark.parametrize(
    ("name", "base_url", "address", "wire_name"),
    [
        (
            "dashscope:qwen-plus",
            None,
            "https://dashscope.aliyuncs.com/compatible-mode/v1/chat/completions",
            "qwen-plus",
        ),
        ("deepseek:deepseek-flash", None, "https://api.deepseek.com/chat/completions", "deepseek-flash"),
        ("ollama:qwen3:8b", None, "http://localhost:11434/v1/chat/completions", "qwen3:8b"),
        ("vllm:Qwen/Qwen3-8B", None, "http://localhost:8000/v1/chat/completions", "Qwen/Qwen3-8B"),
        ("llamacpp:any", None, "http://localhost:8080/v1/chat/completions", "any"),
        ("dashscope-intl:q", None, "https://dashscope-intl.aliyuncs.com/compatible-mode/v1/chat/completions", "q"),
        ("openai:gpt", None, "https://api.openai.com/v1/responses", "gpt"),
        ("gpt", "https://api.openai.com/v1", "https://api.openai.com/v1/responses", "gpt"),
        (
            "azure:mine",
            "https://r.openai.azure.com/openai/v1/",
            "https://r.openai.azure.com/openai/v1/responses",
            "mine",
        ),
        ("anthropic:claude", None, "https://api.anthropic.com/v1/messages", "claude"),
        ("gemini:g", None, "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "g"),
        ("openrouter:a/b:free", None, "https://openrouter.ai/api/v1/chat/completions", "a/b:free"),
        ("qwen3:8b", "http://a.invalid/v1/", "http://a.invalid/v1/chat/completions", "qwen3:8b"),
        ("local", "http://a.invalid/v1/chat/completions", "http://a.invalid/v1/chat/completions", "local"),
        ("deepseek", "http://a.invalid/v1?v=1", "http://a.invalid/v1/chat/completions?v=1", "deepseek"),
    ],
)
async def test_a_name_says_where_the_call_goes(raw, addresses, name, base_url, address, wire_name):
    with suppress(ModelError):  # the server answers in one dialect only
        await Model(name, base_url=base_url, api_key=KEY).complete(HI)
    assert (addresses[-1], raw.bodies[-1]["model"]) == (address, wire_name)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("dashscope:qwen-plus", "set DASHSCOPE_API_KEY"),
        ("deepseek:deepseek-flash", "set DEEPSEEK_API_KEY"),
        ("anthropic:claude", "set ANTHROPIC_API_KEY"),
        ("azure:mine", "^The model 'azure:mine' has no address: give it a base_url"),
        ("qwen-plus", "base_url"),
        ("models.py:mine", "only a team file can load. List it under `models`"),
        ("MODELS.PY:mine", "only a team file can load. List it under `models`"),
        ("dashscop:qwen-plus", "did you mean 'dashscope'"),
    ],
)
async def test_a_missing_key_or_address_is_reported_before_any_call(addresses, name, words):
    model = Model(name)
    with pytest.raises(InputError, match=words):
        model.check()
    with pytest.raises(InputError, match=words):
        await model.complete(HI)
    assert addresses == []


@pytest.mark.parametrize("name", ["dashscope:qwen-plus", "qwen-plus"])
@pytest.mark.parametrize(
    ("base_url", "gets_key"),
    [
        ("https://dashscope.aliyuncs.com/compatible-mode/v1", True),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", True),
        ("https://ws-1.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", True),
        ("http://dashscope.aliyuncs.com/compatible-mode/v1", False),
        ("https://bucket.oss-cn-beijing.aliyuncs.com/v1", False),
        ("https://dashscope.aliyuncs.com.invalid/v1", False),
        ("https://gateway.invalid/dashscope.aliyuncs.com", False),
    ],
)
async def test_a_vendors_key_goes_only_to_that_vendor(raw, addresses, monkeypatch, name, base_url, gets_key):
    model = Model(name, base_url=base_url)
    monkeypatch.setenv("DASHSCOPE_API_KEY", f" {KEY}\n")
    await model.complete(HI)
    assert (f"Authorization: Bearer {KEY}\r\n" in raw.heads[0]) == (KEY in raw.heads[0]) == gets_key


@pytest.mark.parametrize("name", PROVIDERS)
async def test_each_vendor_gets_its_own_key_and_a_gateway_gets_none(raw, addresses, monkeypatch, name):
    for variable in VARIABLES:
        monkeypatch.setenv(variable, f"secret-{variable}")
    own = PROVIDERS[name].base_url or "https://r.openai.azure.com/openai/v1"
    for base_url, keys in ((own, {PROVIDERS[name].key_variable} - {""}), ("https://gateway.invalid/v1", set())):
        with suppress(ModelError):
            await Model(f"{name}:m", base_url=base_url).complete(HI)
        assert {variable for variable in VARIABLES if f"secret-{variable}" in raw.heads[-1]} == keys


def test_fallbacks_are_models_and_are_checked_too():
    model = Model("ollama:a", fallbacks=["vllm:b", Model("deepseek:c")], cache=True)
    assert ([other.name for other in model.fallbacks], model.cache) == (["vllm:b", "deepseek:c"], 3600)
    with pytest.raises(InputError, match="DEEPSEEK_API_KEY"):
        Agent("a", model=model).run("x").wait()


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
@pytest.mark.parametrize("padding", [0, 770])
async def test_a_key_is_never_shown(raw, padding, dialect):
    raw.answers(json.dumps({"error": {"message": "x" * padding + f"bad key {KEY}"}}), status=401)
    model = raw.model(dialect=dialect, api_key=KEY, base_url=f"{raw.url}?key={KEY}")
    with pytest.raises(ModelError, match="check the key") as caught:
        await model.complete(HI)
    assert KEY[:4] not in f"{traceback.format_exception(caught.value)} {model!r} {model.params}"
    assert caught.value.__context__ is None


@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
async def test_extra_headers_are_sent_and_replace_ours(raw, dialect):
    with suppress(ModelError):
        await raw.ask(dialect=dialect, api_key=KEY, headers={"X-Title": "周报\n", "AUTHORIZATION": "Basic mine"})
    sent = [line for line in raw.heads[0].lower().splitlines() if line.startswith(("x-title", "authorization"))]
    assert sorted(sent) == ["authorization: basic mine", "x-title: 周报"]


async def test_a_headers_value_reaches_no_error_and_no_journal(raw, tmp_path):
    raw.answers(json.dumps({"error": {"message": f"bad token {KEY}"}}), status=403)
    agent = Agent("a", model=raw.model(headers={"X-Gateway": f"Bearer {KEY}"}))
    with pytest.raises(ModelError, match=r"bad token \*\*\*") as caught:
        await agent.run("hi", journal=tmp_path / "runs.db")
    kept = b"".join(path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())
    assert b"bad token" in kept
    assert KEY not in f"{traceback.format_exception(caught.value)} {kept}"


@pytest.mark.parametrize("key", ["sk-abc\r\nX-Other: 1", "sk-abc密钥"])
def test_a_key_that_cannot_be_a_header_is_reported(key):
    with pytest.raises(InputError, match="copy it again") as caught:
        Model("deepseek:deepseek-flash", api_key=key).check()
    assert "sk-abc" not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"name": ""}, "needs a name"),
        ({"name": "ollama:"}, "no model"),
        *(({"base_url": url}, "base_url") for url in ("localhost:8000", "ftp://a", "http://a:x", "http://a..b", " ")),
        ({"base_url": "http://me:word@a/v1"}, "no user or password"),
        ({"dialect": "response"}, "did you mean 'responses'"),
        *(({"fallbacks": wrong}, "fallbacks") for wrong in ("ollama:a", [1])),
        *(({option: -1}, option) for option in ("cache", "requests_per_minute", "tokens_per_minute", "max_parallel")),
        ({"api_key": 1}, "api_key"),
        *(({"headers": wrong}, "headers") for wrong in ("a: b", {"a b": "c"}, {"a": 1}, {"a": "b\r\nc: d"})),
        ({"price": 1.5}, "Price"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stream": "no"}, "stream"),
        ({"timeout": 0}, "timeout"),
        ({"retries": -1}, "retries"),
        ({"backoff": float("nan")}, "backoff"),
        ({"temperature": "hot"}, "temperature"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(InputError, match=words):
        Model(**{"name": "a"} | options).check()


def test_a_price_is_the_users_or_the_vendors_or_unknown():
    mine = Price(1, 2, "CNY")
    assert Model("deepseek:deepseek-flash", price=mine).price is mine
    assert Model("local").price == Model("local:some/repo").price == Price(0, 0)
    for name in ("dashscope:qwen-plus", "ollama:deepseek-r1", "deepseek:no-such-model"):
        assert Model(name).price is None
    assert Model("deepseek:deepseek-flash", base_url="http://a.invalid").price is None

    listed = Model("deepseek:deepseek-flash").price
    full = listed.cost(Usage(input_tokens=10**6))
    assert listed.currency == "USD"
    assert 0 < listed.cost(Usage(input_tokens=10**6, cached_tokens=10**6)) < full < 10
