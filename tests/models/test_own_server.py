import pytest

from support.asking import closing, connect, request
from support.model_server import ModelServer, say
from terret.core.messages import DeltaKind, UserMessage

PROPS = {"default_generation_settings": {"n_ctx": 65536}, "chat_template_caps": {"supports_tools": False}}


async def use(server, name, **options):
    """The model's info and the notices, after two requests."""
    deltas = []
    async with closing(connect(server, name, **options)) as model:
        for _ in range(2):
            await model.complete(request(UserMessage("One."), UserMessage("Two.")), deltas.append)
    return model.info, [delta.text for delta in deltas if delta.kind is DeltaKind.NOTICE]


async def test_ollamas_small_window_is_learned_once_the_model_has_loaded():
    def load(body):
        server.pages["/api/ps"] = {"models": [{"name": "x:latest", "context_length": 4096}]}
        return say("ok")

    with ModelServer(load, pages={"/api/ps": {"models": []}}) as server:
        info, notices = await use(server, "ollama/x")
    assert info.context_window == 4096
    assert len(notices) == 1
    assert "OLLAMA_CONTEXT_LENGTH" in notices[0]


@pytest.mark.parametrize(
    ("name", "pages", "window"),
    [
        ("vllm/a/b", {"/v1/models": {"data": [{"id": "a/b", "max_model_len": 50_000}]}}, 50_000),
        ("lmstudio/x", {"/api/v0/models": {"data": [{"id": "x", "loaded_context_length": 60_000}]}}, 60_000),
        ("llamacpp/x", {"/props": {"default_generation_settings": []}}, 32_768),
    ],
)
async def test_the_window_is_what_the_server_tells(name, pages, window):
    with ModelServer(lambda body: say("ok"), pages=pages) as server:
        info, notices = await use(server, name)
    assert (info.context_window, notices) == (window, [])
    assert [message["content"] for message in server.requests[0]["messages"][1:]] == ["One.\n\nTwo."]


async def test_a_template_without_tools_gets_calls_in_text():
    with ModelServer(lambda body: say("ok"), pages={"/props": PROPS}) as server:
        info, notices = await use(server, "llamacpp/x")
    assert info.profile.text_calls
    assert len(notices) == 1
    assert "tools" not in server.requests[0]


async def test_settings_outrank_the_server_and_the_conflict_is_said():
    with ModelServer(lambda body: say("ok"), pages={"/props": PROPS}) as server:
        info, notices = await use(server, "llamacpp/x", settings={"text_calls": False}, context_window=99_000)
    assert (info.context_window, info.profile.text_calls) == (99_000, False)
    assert "only 65,536 tokens" in notices[0]
    assert "drops tools" in notices[1]
