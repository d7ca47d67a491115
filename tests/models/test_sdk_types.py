"""Requests are valid by the types of the vendors' own SDKs, with no field that those do not know."""

import collections.abc
import functools
import json
import types
import typing

import pytest
import typing_extensions

from support.asking import GOAL, READ, closing, connect, ignore, request, results
from support.model_server import ModelServer, call, calls, say
from terret.core.messages import Image, Reply, ToolCall, UserMessage
from terret.features.deferral import tool_call
from terret.features.plan import todo

pytestmark = pytest.mark.exhaustive  # The SDKs take many seconds to import.

PICTURE = Image("image/png", "iVBORw0KGgo=")
SCHEMA = {"type": "object", "properties": {"met": {"type": "boolean"}}, "required": ["met"]}
WRAPPERS = (typing_extensions.Required, typing_extensions.NotRequired, typing.Annotated)


@functools.cache
def fields_of(kind):
    return typing.get_type_hints(kind, include_extras=True)


def conforms(value, kind):
    """Stricter than pydantic, which checks an Iterable only when it is read, and coerces."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in WRAPPERS:
        return conforms(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        fields = fields_of(kind)
        required = {
            name for name, one in fields.items() if typing.get_origin(one) is typing_extensions.Required
        }
        fits = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return fits and all(conforms(item, fields[name]) for name, item in value.items())
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict) and all(conforms(item, arguments[1]) for item in value.values())
    if origin is not None:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return isinstance(value, kind)


async def bodies(protocol, name, reasoning="Hmm."):
    step = calls(call("read", path="a"), call("read", path="b"), text="Reading.", reasoning=reasoning)
    foreign = Reply(text="Earlier.", calls=(ToolCall("functions.read:0", "read", "{"),))
    history = [
        UserMessage("Look.", (PICTURE,)),
        foreign,
        *results(foreign, is_error=True),
        Reply(text="Hi."),
        GOAL,
    ]
    tools = (READ, todo.spec, tool_call.spec)
    with ModelServer([step, say("{}"), say("{}")], protocol) as server:
        async with closing(connect(server, name, effort="high")) as model:
            reply = await model.complete(request(*history, tools=tools, cache_key="run"), ignore)
            history += [reply, *results(reply, images=(PICTURE,)), GOAL]
            await model.complete(request(*history, tools=tools, max_output_tokens=4000), ignore)
            await model.complete(request(*history, tools=(), answer_schema=SCHEMA), ignore)
    return server.requests


def check(sent, kind, history):
    assert all(conforms(body, kind) for body in sent)
    sent[1][history][-1]["surprise"] = 1
    assert not conforms(sent[1], kind)


async def test_chat_requests_fit_the_openai_sdk():
    sdk = pytest.importorskip("openai.types.chat.completion_create_params")
    sent = await bodies("chat", "compatible/gpt-5.1", reasoning="")
    assert sent[2]["response_format"]["json_schema"]["schema"] == SCHEMA
    check(sent, sdk.CompletionCreateParamsStreaming, "messages")


async def test_responses_requests_fit_the_openai_sdk():
    sdk = pytest.importorskip("openai.types.responses.response_create_params")
    sent = await bodies("responses", "openai/gpt-6-sol")
    assert sent[2]["text"]["format"]["schema"] == SCHEMA
    check(sent, sdk.ResponseCreateParamsStreaming, "input")


@pytest.mark.parametrize("name", ["claude-haiku-4-5", "claude-sonnet-5-5"])
async def test_anthropic_requests_fit_its_sdk(name):
    sdk = pytest.importorskip("anthropic.types.message_create_params")
    sent = await bodies("anthropic", f"anthropic/{name}")
    assert sent[2]["output_config"]["format"]["schema"] == SCHEMA | {"additionalProperties": False}
    check(sent, sdk.MessageCreateParamsStreaming, "messages")


@pytest.mark.filterwarnings("error::UserWarning")  # The SDK only warns of an unknown enum value.
@pytest.mark.parametrize("name", ["gemini-2.5-flash", "gemini-3.8-flash"])
async def test_gemini_requests_fit_its_sdk(name):
    sdk = pytest.importorskip("google.genai.types")
    sent = await bodies("gemini", f"gemini/{name}")
    assert sent[2]["generationConfig"]["responseJsonSchema"] == SCHEMA
    for body in sent:
        for content in [*body.pop("contents"), body.pop("systemInstruction")]:
            sdk.Content.model_validate_json(json.dumps(content))
        for tool in body.pop("tools", ()):
            sdk.Tool.model_validate_json(json.dumps(tool))
        sdk.GenerationConfig.model_validate_json(json.dumps(body.pop("generationConfig")))
        assert body == {}
