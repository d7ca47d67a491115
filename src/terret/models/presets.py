"""The providers that Terret knows, and how each departs from its protocol."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from terret.models.settings import Effort, Protocol

COMPATIBLE = "compatible"
INLINE = "<think>"  # in place of a field's name: reasoning travels in the text, between tags


class JsonMode(Enum):
    SCHEMA = auto()
    OBJECT = auto()  # valid JSON, with no schema
    NONE = auto()


class Server(Enum):
    """A program that people run themselves. It costs nothing, and can be asked what it has loaded."""

    OLLAMA = auto()
    LM_STUDIO = auto()
    LLAMA_CPP = auto()
    VLLM = auto()


Efforts = Mapping[Effort, dict[str, Any]]


class Quirks(Struct, frozen=True, kw_only=True):
    fields: Mapping[str, Any] = {}  # sent with every request, unless an effort replaces them
    efforts: Efforts = {}  # the fields that ask for each effort; a level left out is `reasoning_effort`
    reasoning_field: str | None = None  # must be on every reply that is sent back, even when empty
    json_mode: JsonMode = JsonMode.SCHEMA
    cache_key: bool = False  # takes `prompt_cache_key`
    cache_markers: bool = False  # passes `cache_control` on to models that need it
    typed_schemas: bool = False  # every property needs a `type`
    alternates: bool = False  # chat templates may refuse two user messages in a row
    quota_clears: bool = False  # `insufficient_quota` is a throttle here, not an empty account


class Provider(Struct, frozen=True, kw_only=True):
    label: str
    base_url: str
    protocol: Protocol = Protocol.CHAT
    key_variables: tuple[str, ...] = ()
    key_optional: bool = False
    default_model: str | None = None
    price_list: str | None = None  # its id in genai-prices
    server: Server | None = None
    other_url: str | None = None  # where else discovery looks for it
    quirks: Quirks = Quirks()


def _switch(on: dict[str, Any], off: dict[str, Any]) -> Efforts:
    return {effort: off if effort is Effort.NONE else on for effort in Effort}


_THINKING = _switch({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}})
_DEEPSEEK_LEVELS = dict.fromkeys((Effort.MINIMAL, Effort.LOW), "low") | {Effort.MAX: "max"}
_DEEPSEEK_EFFORTS = {
    effort: fields
    if effort is Effort.NONE
    else fields | {"reasoning_effort": _DEEPSEEK_LEVELS.get(effort, "high")}
    for effort, fields in _THINKING.items()
}
_TEMPLATE = Quirks(
    efforts=_switch(
        {"chat_template_kwargs": {"enable_thinking": True}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ),
    alternates=True,
)

_QWEN = Provider(
    label="Qwen",
    base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    key_variables=("DASHSCOPE_API_KEY",),
    default_model="qwen3-coder-plus",
    quirks=Quirks(
        fields={"preserve_thinking": True},
        efforts=_switch({"enable_thinking": True}, {"enable_thinking": False}),
        json_mode=JsonMode.OBJECT,
        quota_clears=True,
    ),
)
_KIMI = Provider(
    label="Kimi",
    base_url="https://api.moonshot.ai/v1",
    key_variables=("MOONSHOT_API_KEY", "KIMI_API_KEY"),
    default_model="kimi-k3",
    price_list="moonshotai",
    quirks=Quirks(
        efforts=_THINKING,
        reasoning_field="reasoning_content",
        json_mode=JsonMode.OBJECT,
        cache_key=True,
        typed_schemas=True,
    ),
)
_GLM = Provider(
    label="GLM",
    base_url="https://api.z.ai/api/paas/v4",
    key_variables=("ZAI_API_KEY", "ZHIPUAI_API_KEY"),
    default_model="glm-5.3",
    price_list="zai",
    quirks=Quirks(
        fields={"thinking": {"type": "enabled", "clear_thinking": False}},
        efforts=_switch({}, _THINKING[Effort.NONE]),
        json_mode=JsonMode.OBJECT,
    ),
)
_MINIMAX = Provider(
    label="MiniMax",
    base_url="https://api.minimax.io/v1",
    key_variables=("MINIMAX_API_KEY",),
    default_model="MiniMax-M2.7",
    price_list="minimax",
    quirks=Quirks(efforts=_switch({}, {}), reasoning_field=INLINE, json_mode=JsonMode.NONE),
)
_HUNYUAN = Provider(
    label="Hunyuan",
    base_url="https://api.hunyuan.cloud.tencent.com/v1",
    key_variables=("HUNYUAN_API_KEY",),
    default_model="hunyuan-turbos-latest",
    quirks=Quirks(efforts=_THINKING, json_mode=JsonMode.NONE),
)

# With no model set, the first of these that is usable is chosen.
PRESETS: Mapping[str, Provider] = {
    "anthropic": Provider(
        label="Anthropic",
        base_url="https://api.anthropic.com",
        protocol=Protocol.ANTHROPIC,
        key_variables=("ANTHROPIC_API_KEY",),
        default_model="claude-sonnet-5-5",
        price_list="anthropic",
    ),
    "openai": Provider(
        label="OpenAI",
        base_url="https://api.openai.com/v1",
        protocol=Protocol.RESPONSES,
        key_variables=("OPENAI_API_KEY",),
        default_model="gpt-6.1-sol",
        price_list="openai",
        quirks=Quirks(cache_key=True),
    ),
    "gemini": Provider(
        label="Gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta",
        protocol=Protocol.GEMINI,
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        default_model="gemini-3.8-flash",
        price_list="google",
    ),
    "deepseek": Provider(
        label="DeepSeek",
        base_url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        default_model="deepseek-v4-pro",
        price_list="deepseek",
        quirks=Quirks(
            efforts=_DEEPSEEK_EFFORTS, reasoning_field="reasoning_content", json_mode=JsonMode.OBJECT
        ),
    ),
    "qwen": _QWEN,
    "qwen-cn": replace(_QWEN, base_url="https://dashscope.aliyuncs.com/compatible-mode/v1"),
    "kimi": _KIMI,
    "kimi-cn": replace(_KIMI, base_url="https://api.moonshot.cn/v1"),
    "glm": _GLM,
    "glm-cn": replace(_GLM, base_url="https://open.bigmodel.cn/api/paas/v4", price_list="zhipuai"),
    "minimax": _MINIMAX,
    "minimax-cn": replace(_MINIMAX, base_url="https://api.minimaxi.com/v1"),
    "hunyuan": _HUNYUAN,
    "tokenhub": replace(
        _HUNYUAN,
        label="TokenHub",
        base_url="https://tokenhub.tencentmaas.com/v1",
        key_variables=("TOKENHUB_API_KEY",),
        default_model="hy3",
    ),
    "openrouter": Provider(
        label="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        default_model="anthropic/claude-sonnet-5.5",
        price_list="openrouter",
        quirks=Quirks(
            efforts={effort: {"reasoning": {"effort": effort}} for effort in Effort}, cache_markers=True
        ),
    ),
    "ollama-cloud": Provider(
        label="Ollama Cloud",
        base_url="https://ollama.com/v1",
        key_variables=("OLLAMA_API_KEY",),
        default_model="gpt-oss:120b",
    ),
    "ollama": Provider(label="Ollama", base_url="http://localhost:11434/v1", server=Server.OLLAMA),
    "lmstudio": Provider(
        label="LM Studio",
        base_url="http://localhost:1234/v1",
        server=Server.LM_STUDIO,
        quirks=Quirks(alternates=True),
    ),
    "llamacpp": Provider(
        label="llama.cpp",
        base_url="http://127.0.0.1:9931/v1",
        other_url="http://127.0.0.1:8080/v1",
        key_variables=("LLAMA_API_KEY",),
        key_optional=True,
        server=Server.LLAMA_CPP,
        quirks=_TEMPLATE,
    ),
    "vllm": Provider(
        label="vLLM",
        base_url="http://localhost:8000/v1",
        key_variables=("VLLM_API_KEY",),
        key_optional=True,
        server=Server.VLLM,
        quirks=_TEMPLATE,
    ),
    COMPATIBLE: Provider(label="", base_url="", key_variables=("TERRET_API_KEY",), key_optional=True),
}

ALIASES = {
    "google": "gemini",
    "dashscope": "qwen",
    "moonshot": "kimi",
    "zai": "glm",
    "zhipu": "glm-cn",
    "lm-studio": "lmstudio",
    "llama.cpp": "llamacpp",
    "llama-cpp": "llamacpp",
}
