import pytest

from support.model_server import ModelServer
from terret.core.errors import UsageError
from terret.models.catalog import ProviderSettings
from terret.models.discovery import Choice, choose_model, list_models
from terret.models.presets import PRESETS


def aimed(server, **pages):
    """Every local preset at its own path on the test's server, and never at its default address."""
    server.pages = {f"/v1/{name}/models": page for name, page in pages.items()}
    local = [name for name, preset in PRESETS.items() if preset.server]
    return {name: ProviderSettings(base_url=f"{server.url}/{name}") for name in local}


def having(*names):
    return {"data": [{"id": name} for name in names]}


async def test_a_key_comes_before_a_local_server_and_nothing_is_contacted():
    with ModelServer() as server:
        environ = {"OPENAI_API_KEY": "", "DEEPSEEK_API_KEY": "k"}
        choice = await choose_model(providers=aimed(server, ollama=having("x")), environ=environ)
    assert choice == Choice("deepseek/deepseek-v4-pro", None, "DEEPSEEK_API_KEY is set")
    assert not server.connections


async def test_a_table_in_the_settings_says_which_region_a_key_is_for():
    with ModelServer() as server:
        providers = aimed(server) | {"kimi-cn": ProviderSettings(default_model="kimi-k2.6")}
        choice = await choose_model(providers=providers, environ={"KIMI_API_KEY": "k"})
    assert choice.name == "kimi-cn/kimi-k2.6"


async def test_a_local_server_with_a_model_for_chat_is_found():
    with ModelServer() as server:
        pages = {
            "ollama": having("nomic-embed-text"),
            "lmstudio": {"data": "?"},
            "vllm": having("Qwen/Qwen3-32B"),
        }
        choice = await choose_model(providers=aimed(server, **pages), environ={})
    assert choice == Choice("vllm/Qwen/Qwen3-32B", None, "vLLM is running")


async def test_a_model_on_this_machine_comes_before_one_that_ollama_relays():
    with ModelServer() as server:
        choice = await choose_model(providers=aimed(server, ollama=having("big:cloud", "small")), environ={})
    assert choice.name == "ollama/small"


async def test_with_nothing_found_the_three_ways_are_shown():
    with ModelServer() as server, pytest.raises(UsageError, match=r"(?s)API_KEY.*Ollama.*--model local"):
        await choose_model(providers=aimed(server), environ={})


async def test_the_list_says_what_is_usable_and_what_the_rest_needs():
    with ModelServer() as server:
        providers = aimed(server, ollama=having("a", "b"), vllm={"data": None})
        environ = {"GOOGLE_API_KEY": "hunter2", "ZAI_API_KEY": "hunter2 x"}
        listings = await list_models(providers=providers, environ=environ)
    usable = [(one.name, one.remote) for one in listings if one.usable]
    assert usable == [("gemini/gemini-3.8-flash", True), ("ollama/a", False), ("ollama/b", False)]
    notes = {one.provider: one.note for one in listings}
    assert notes["openai"] == "set OPENAI_API_KEY"
    assert notes["lmstudio"] == "it is not running"
    assert "no model" in notes["vllm"]
    assert "Copy the key again" in notes["glm"]
    assert "hunter2" not in repr(listings)
