"""The services that moot knows, as rows of data."""

import re
from typing import Any, Literal
from urllib.parse import SplitResult, urlsplit

import msgspec

from moot.core._errors import InputError

#: The key in a reply's `extra` that holds each tool call's `extra_content`, by call id. Gemini puts the signature of
#: its reasoning there.
CALL_EXTRAS = "call_extras"


class Provider(msgspec.Struct, frozen=True, kw_only=True):
    """A model service: its address, its key variable, and how its API differs from OpenAI's.

    Pass a `Provider` to `register_provider` to give a service a prefix. Most services need only `base_url` and
    `key_variable`, since the defaults describe a plain Chat Completions server.
    """

    dialect: str = "chat"
    base_url: str = ""
    key_variable: str = ""
    #: A pattern for the vendor's own hosts. Only these hosts get the key in `key_variable`, and list prices apply only
    #: there.
    hosts: str = ""
    #: In place of `hosts`: the one scheme, host and port that are the vendor's.
    origin: str = ""
    key_hint: str = ""
    #: The vendor's name in genai-prices.
    price_list: str = ""
    #: The vendor's name in moot's table of context windows.
    window_list: str = ""
    #: Fields to send in Chat Completions, unless the user's `params` set them.
    chat_params: dict[str, Any] = {}
    #: The best response format that the service supports.
    json_mode: Literal["json_schema", "json_object"] = "json_schema"
    #: The service can enforce a schema on the answer in a request that also offers tools.
    format_with_tools: bool = False
    #: The field that limits output tokens in Chat Completions.
    cap_field: str = "max_tokens"
    #: The service's `max_tokens` does not count reasoning, which `thinking_budget` limits instead.
    thinking_budget: bool = False
    thinks_by_default: bool = False
    #: The seed that the service uses when a request has none, so that the same request gets the same reply.
    fixed_seed: int | None = None
    #: The service refuses an earlier assistant turn that has no `reasoning_content`.
    needs_reasoning: bool = False
    #: The service refuses an earlier tool call that has no signature.
    needs_signature: bool = False
    #: The reasoning fields that the service accepts back in Chat Completions. Other reasoning fields are not sent.
    takes_back: tuple[str, ...] = ("reasoning_content", "reasoning", "reasoning_details", CALL_EXTRAS)
    #: The service refuses earlier reasoning once the instructions, the tools or an earlier turn have changed.
    binds_reasoning: bool = False
    #: The service caches a prompt only when the request asks for that.
    cache_markers: bool = False
    #: The service truncates a prompt that is too long, and reports its context window as Ollama does.
    cuts_prompts: bool = False
    #: The service makes one tool call in each turn unless the request allows parallel calls.
    serial_tools: bool = False
    #: A tool name that the service reserves for its own use.
    reserved_tool: str = ""
    #: A pattern for errors that mean the account cannot pay, even if they look like a rate limit.
    billing: str = "insufficient_quota"
    #: Changes to this row for the models whose names match a pattern.
    variants: tuple[tuple[str, dict[str, Any]], ...] = ()

    @property
    def quirks(self) -> tuple[object, ...]:
        """The settings that change how a message is encoded."""
        return self.needs_reasoning, self.needs_signature, self.takes_back, self.reserved_tool

    def for_model(self, name: str, dialect: str | None) -> "Provider":
        """This provider with the changes that `variants` lists for one model, in the chosen dialect."""
        changes = {
            key: value for pattern, row in self.variants if re.match(pattern, name) for key, value in row.items()
        }
        changes["dialect"] = dialect or self.dialect
        if changes["dialect"] == "messages":  # these apply to every service that speaks Messages
            changes |= {"cache_markers": True, "binds_reasoning": True}
        return msgspec.structs.replace(self, **changes)

    def owns(self, url: SplitResult) -> bool:
        """Whether an address is the vendor's own, so that the key in `key_variable` may be sent there."""
        if self.origin:
            return f"{url.scheme}://{url.netloc}" == self.origin
        return url.scheme == "https" and re.fullmatch(self.hosts, url.hostname or "") is not None


PROVIDERS = {
    "dashscope": Provider(
        base_url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        # Not all of aliyuncs.com: anyone can rent a name there.
        hosts=r"(dashscope(-intl|-us)?|[\w-]+\.dashscope|[\w-]+\.[\w-]+\.maas)\.aliyuncs\.com",
        key_hint="a key works only in its own region; outside Beijing use dashscope-intl:, dashscope-us: or base_url",
        window_list="alibaba",
        json_mode="json_object",
        cap_field="max_completion_tokens",
        thinking_budget=True,
        thinks_by_default=True,
        fixed_seed=1234,
        takes_back=("reasoning_content",),
        serial_tools=True,
        reserved_tool="search",
        # Here `insufficient_quota` is a limit on tokens a minute.
        billing=r"free.{0,20}quota|FreeTierOnly|CommodityNotPurchased|BillOverdue|Arrearage",
        variants=(
            # These models are older than `max_completion_tokens`. If another model ignores that field, moot detects it
            # from the usage that the model reports.
            (r"qwen([12]|3?-|3\.[56]-(?!plus|flash))|q[wv]q", {"cap_field": "max_tokens"}),
            (r"qwen([12]|-|3-(?![.\d]+b)|3-.*instruct)(?!.*thinking)", {"thinks_by_default": False}),
            (r"qwen(3\.[7-9]|[4-9])", {"json_mode": "json_schema"}),
        ),
    ),
    "deepseek": Provider(
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        hosts=r"api\.deepseek\.com",
        price_list="deepseek",
        window_list="deepseek",
        json_mode="json_object",
        needs_reasoning=True,
        takes_back=("reasoning_content",),
    ),
    "openai": Provider(
        dialect="responses",
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        hosts=r"(\w+\.)?api\.openai\.com",
        price_list="openai",
        window_list="openai",
        format_with_tools=True,
        cap_field="max_completion_tokens",
        takes_back=(),
    ),
    "anthropic": Provider(
        dialect="messages",
        base_url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        hosts=r"api\.anthropic\.com",
        price_list="anthropic",
        window_list="anthropic",
        format_with_tools=True,
    ),
    "gemini": Provider(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        hosts=r"generativelanguage\.googleapis\.com",
        price_list="google",
        window_list="google",
        needs_signature=True,
        takes_back=(CALL_EXTRAS,),
        billing=r"PerDay|credits are depleted|spending cap",
    ),
    "openrouter": Provider(
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        hosts=r"openrouter\.ai",
        price_list="openrouter",
        variants=((r"~?anthropic/", {"cache_markers": True, "binds_reasoning": True}),),
    ),
    "zhipu": Provider(
        base_url="https://open.bigmodel.cn/api/paas/v4",
        key_variable="ZAI_API_KEY",
        hosts=r"open\.bigmodel\.cn",
        key_hint="a key from z.ai needs zhipu-intl:, and one from bigmodel.cn needs zhipu:",
        window_list="zhipu",
        json_mode="json_object",
        takes_back=("reasoning_content",),
    ),
    "moonshot": Provider(
        base_url="https://api.moonshot.cn/v1",
        key_variable="MOONSHOT_API_KEY",
        hosts=r"api\.moonshot\.cn",
        key_hint="a key from platform.kimi.ai needs moonshot-intl:, and one from platform.kimi.com needs moonshot:",
        window_list="moonshot",
        json_mode="json_object",
        takes_back=("reasoning_content",),
        variants=((r"kimi-", {"needs_reasoning": True}),),
    ),
    "ark": Provider(
        base_url="https://ark.cn-beijing.volces.com/api/v3",
        key_variable="ARK_API_KEY",
        hosts=r"ark\.cn-beijing\.volces\.com",
        key_hint="a key from BytePlus needs ark-intl:, and one from Volcengine needs ark:",
        # Its `max_tokens` leaves reasoning out.
        cap_field="max_completion_tokens",
        takes_back=("reasoning_content",),
        # These are older than `max_completion_tokens`.
        variants=((r"doubao-(1[-.]5|pro|lite)", {"cap_field": "max_tokens"}),),
    ),
    "siliconflow": Provider(
        base_url="https://api.siliconflow.cn/v1",
        key_variable="SILICONFLOW_API_KEY",
        hosts=r"api\.siliconflow\.cn",
        key_hint="a key from siliconflow.com needs siliconflow-intl:, and one from siliconflow.cn needs siliconflow:",
        thinking_budget=True,
        takes_back=("reasoning_content",),
    ),
    "minimax": Provider(
        base_url="https://api.minimaxi.com/v1",
        key_variable="MINIMAX_API_KEY",
        hosts=r"api\.minimaxi\.com",
        key_hint="a key from minimax.io needs minimax-intl:, and one from minimaxi.com needs minimax:",
        window_list="minimax",
        # Otherwise reasoning comes inside the text of the answer.
        chat_params={"reasoning_split": True},
        takes_back=("reasoning_content", "reasoning_details"),
    ),
    "ollama": Provider(base_url="http://localhost:11434/v1", cuts_prompts=True),
    "vllm": Provider(base_url="http://localhost:8000/v1"),
    "llamacpp": Provider(base_url="http://localhost:8080/v1"),
}
PROVIDERS["dashscope-intl"] = msgspec.structs.replace(
    PROVIDERS["dashscope"], base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
)
PROVIDERS["dashscope-us"] = msgspec.structs.replace(
    PROVIDERS["dashscope"], base_url="https://dashscope-us.aliyuncs.com/compatible-mode/v1"
)
# Only these vendors' international sites have list prices in USD.
PROVIDERS |= {
    f"{name}-intl": msgspec.structs.replace(
        PROVIDERS[name], base_url=f"https://{host}{path}", hosts=re.escape(host), price_list=price_list
    )
    for name, host, path, price_list in (
        ("zhipu", "api.z.ai", "/api/paas/v4", "zai"),
        ("moonshot", "api.moonshot.ai", "/v1", "moonshotai"),
        ("ark", "ark.ap-southeast.bytepluses.com", "/api/v3", ""),
        ("siliconflow", "api.siliconflow.com", "/v1", ""),
        ("minimax", "api.minimax.io", "/v1", "minimax"),
    )
}
# Each resource has its own address, and a deployment's name says nothing of its price or window.
PROVIDERS["azure"] = msgspec.structs.replace(
    PROVIDERS["openai"],
    base_url="",
    key_variable="AZURE_OPENAI_API_KEY",
    hosts=r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com",
    price_list="",
    window_list="",
)


def provider_at(url: SplitResult, named: Provider | None = None) -> Provider:
    """Return the provider for an address.

    A `named` provider applies at any address. But if the address is another site of the same vendor, that site's
    provider is returned.
    """
    known = (provider for provider in PROVIDERS.values() if provider.owns(url))
    if named:
        return next((site for site in known if site.key_variable == named.key_variable), named)
    return next(known, PROVIDERS["ollama"] if url.port == 11434 else Provider())


def register_provider(name: str, provider: Provider) -> None:
    """Make `"NAME:model"` work wherever a model is named: in Python, in team files and in the command."""
    if not re.fullmatch(r"[\w-]+", name) or name == "local":
        raise InputError(f"a provider's name must be one word other than 'local', not {name!r}")
    if not (isinstance(provider, Provider) and (url := urlsplit(provider.base_url)).hostname):
        raise InputError(f"provider {name!r} must be a Provider with a base_url")
    PROVIDERS[name] = (
        provider if provider.hosts else msgspec.structs.replace(provider, origin=f"{url.scheme}://{url.netloc}")
    )
