"""What goes out: histories that no provider refuses, in bytes that only grow."""

import json
import random

import msgspec
import pytest
from msgspec.structs import replace

from support.asking import (
    GOAL,
    PROTOCOLS,
    READ,
    ask,
    closing,
    connect,
    each_protocol,
    failure,
    ignore,
    request,
    results,
)
from support.model_server import ModelServer, call, calls, cut, empty, fail, raw, raw_call, say
from support.shared import DATA, needs_shared_data
from terret.core.errors import ModelError
from terret.core.messages import Image, Message, Reply, ToolCall, ToolSpec, UserMessage
from terret.models.protocols.chat import Chat

PICTURE = Image("image/png", "iVBORw0KGgo=")
THOUGHTFUL = calls(call("read", path="a"), call("read", path="b"), text="Reading.", reasoning="Private plan.")
THINKERS = {
    "chat": "deepseek/deepseek-v4-pro",
    "responses": "openai/gpt-6-sol",
    "anthropic": "anthropic/claude-haiku-4-5",
    "gemini": "gemini/gemini-3.8-flash",
}


def stored(messages):
    return msgspec.json.decode(msgspec.json.encode(messages), type=list[Message])


async def second_body(server, **options):
    """The request that follows the first reply, from a new process's point of view."""
    reply = await ask(server, **options)
    await ask(server, request(*stored([GOAL, reply, *results(reply)])), **options)
    return server.requests[-1]


@each_protocol
async def test_each_request_extends_the_last_byte_for_byte_across_restarts(protocol):
    options, history = {"name": THINKERS[protocol], "effort": "high"}, [GOAL]
    with ModelServer(lambda body: THOUGHTFUL, protocol) as server:
        async with closing(connect(server, **options)) as model:
            for step in range(4):
                reply = await model.complete(request(*history, cache_key="run"), ignore)
                history += [reply, *results(reply, images=(PICTURE,)), *[UserMessage("Note.")] * step]
        await ask(server, request(*stored(history), cache_key="run"), **options)
    for before, after in zip(server.bodies, server.bodies[1:], strict=False):
        assert after.startswith(before[:-2])


async def test_a_message_is_encoded_once_even_around_a_summary(monkeypatch):
    encoded, encode = [], Chat.user
    monkeypatch.setattr(Chat, "user", lambda self, message: encoded.append(message) or encode(self, message))
    summary = UserMessage("Summarise.")
    with ModelServer(lambda body: THOUGHTFUL) as server:
        async with closing(connect(server)) as model:
            reply = await model.complete(request(GOAL), ignore)
            await model.complete(request(summary, tools=()), ignore)
            await model.complete(request(GOAL, reply, *results(reply)), ignore)
    assert encoded == [GOAL, summary]


@pytest.mark.parametrize(
    ("protocol", "data"),
    [
        ("chat", b'"reasoning_content":"Private plan."'),
        ("responses", b'"encrypted_content":"'),
        ("anthropic", b'"thinking":"Private plan."'),
        ("gemini", b'"thoughtSignature":"'),
    ],
)
async def test_reasoning_data_goes_back_after_a_resume(protocol, data):
    with ModelServer(lambda body: THOUGHTFUL, protocol) as server:
        await second_body(server)
    assert data in server.bodies[1]
    assert b"skip_thought" not in server.bodies[1]


@pytest.mark.parametrize("protocol", ["responses", "anthropic", "gemini"])
async def test_reasoning_data_goes_to_no_other_model(protocol):
    with ModelServer(lambda body: THOUGHTFUL, protocol) as server:
        reply = await ask(server)
        await ask(server, request(GOAL, reply, *results(reply)), name=server.model + "-2")
    assert b"Private plan" not in server.bodies[1]
    assert not server.refusals


async def test_a_signature_is_left_out_once_what_it_covers_has_changed():
    with ModelServer(lambda body: THOUGHTFUL, "anthropic") as server:
        reply = await ask(server, effort="low")
        await ask(server, request(UserMessage("A summary."), reply, *results(reply)), effort="low")
    assert "thinking" in server.requests[0]
    assert b"thinking" not in server.bodies[1]


@needs_shared_data
@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("anthropic/thinking-then-tool.sse", "signature"),
        ("anthropic/redacted-thinking.sse", "data"),
        ("gemini/tool-no-args-signature.sse", "thoughtSignature"),
        ("openai-responses/commentary-phase-tool.sse", "phase"),
        ("openai-responses/reasoning-encrypted-tool.sse", "encrypted_content"),
        ("openai-chat/openrouter-reasoning-details-tool.sse", "signature"),
        ("openai-chat/ollama-reasoning-tool.sse", "reasoning"),
    ],
)
async def test_recorded_reasoning_data_goes_back_verbatim(name, field):
    data, values = (DATA / "recorded" / name).read_bytes(), []
    with ModelServer([raw(data), say("ok")], name.partition("/")[0].removeprefix("openai-")) as server:
        reply = await ask(server)
        try:
            await ask(server, request(GOAL, reply, *results(reply), GOAL))
        except ModelError:
            assert server.refusals  # The scripted server did not make these signatures.
    json.loads(server.bodies[1], object_hook=lambda item: values.append(item.get(field)) or item)
    value = next(filter(None, values))
    assert value == reply.reasoning or (len(value) > 9 and json.dumps(value).encode() in data)


async def test_minimax_gets_its_reasoning_back_between_tags():
    with ModelServer([calls(call("read"), text="<think>Hmm.</think>Reading."), say("ok")]) as server:
        body = await second_body(server, name="minimax/MiniMax-M2.7")
    assert body["messages"][2]["content"] == "<think>Hmm.</think>Reading."


async def test_a_request_with_no_tools_tells_of_calls_in_words():
    with ModelServer([THOUGHTFUL, say("A summary.")], "anthropic") as server:
        reply = await ask(server)
        await ask(server, request(GOAL, reply, *results(reply, "print(1)"), GOAL, tools=()))
    assert b"print(1)" in server.bodies[1]
    assert b"tool_use" not in server.bodies[1]


@each_protocol
@pytest.mark.parametrize("sees", [True, False])
async def test_images_reach_only_a_model_that_can_see(protocol, sees):
    reply = Reply(calls=(ToolCall("a", "read", "{}"),))
    asked = request(UserMessage("", (PICTURE,)), reply, *results(reply, images=(PICTURE,)))
    with ModelServer([say("ok")], protocol) as server:
        await ask(server, asked, settings={"images": sees})
    assert server.bodies[0].count(PICTURE.base64.encode()) == 2 * sees
    assert server.bodies[0].count(b"cannot see images") == 2 * (not sees)


@each_protocol
async def test_odd_tool_names_are_adapted_and_restored(protocol):
    names = ["3d.render", "3d_render", "读取", "写入", "mcp__" + "long" * 30, "mcp__" + "long" * 31]

    def call_each(body):
        tools = body["tools"][0].get("functionDeclarations", body["tools"])
        return calls(*(call(tool.get("function", tool)["name"]) for tool in tools))

    tools = tuple(ToolSpec(name, "A tool.", {}) for name in names)
    with ModelServer(call_each, protocol) as server:
        reply = await ask(server, request(tools=tools))
        await ask(server, request(GOAL, reply, *results(reply), tools=tools))
    assert [one.name for one in reply.calls] == names


@pytest.mark.parametrize(
    ("name", "protocol", "effort", "fields"),
    [
        ("compatible/x", "chat", "low", {"reasoning_effort": "low"}),
        ("deepseek/x", "chat", "medium", {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}),
        ("kimi/x", "chat", "none", {"thinking": {"type": "disabled"}, "reasoning_effort": None}),
        ("qwen/x", "chat", "high", {"enable_thinking": True}),
        ("qwen/x", "chat", None, {"preserve_thinking": True, "enable_thinking": None}),
        ("glm/x", "chat", None, {"thinking": {"type": "enabled", "clear_thinking": False}}),
        ("glm/x", "chat", "none", {"thinking": {"type": "disabled"}}),
        ("openrouter/x/y", "chat", "high", {"reasoning": {"effort": "high"}, "cache_control": None}),
        ("openrouter/anthropic/claude-opus-5", "chat", None, {"cache_control": {"type": "ephemeral"}}),
        ("openai/gpt-6-sol", "responses", "max", {"reasoning": {"effort": "max", "summary": "auto"}}),
        ("openai/gpt-4o", "responses", None, {"reasoning": None, "include": None, "store": False}),
        ("anthropic/claude-opus-4-7", "anthropic", "max", {"output_config": {"effort": "max"}}),
        ("anthropic/claude-haiku-4-5", "anthropic", None, {"cache_control": {"type": "ephemeral"}}),
        (
            "anthropic/claude-opus-4-20250514",
            "anthropic",
            "low",
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
    ],
)
async def test_effort_and_caching_are_asked_for_in_each_providers_words(name, protocol, effort, fields):
    with ModelServer([say("ok")], protocol) as server:
        await ask(server, name=name, effort=effort)
    assert {key: server.requests[0].get(key) for key in fields} == fields


@pytest.mark.parametrize(
    ("field", "refusal"),
    [
        (b"stream_options", "Unrecognized request argument supplied: stream_options"),
        (b"reasoning_content", "messages.2: property 'reasoning_content' is unsupported"),
        (b'"max_tokens"', "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
    ],
)
async def test_a_field_that_a_server_refuses_is_left_out_from_then_on(field, refusal):
    reply = Reply(calls=(ToolCall("a", "read", "{}"),), reasoning="Hmm.")
    asked = request(GOAL, reply, *results(reply), max_output_tokens=99)
    with ModelServer([fail(400, refusal), say("one"), say("two")]) as server:
        async with closing(connect(server)) as model:
            assert [(await model.complete(asked, ignore)).text for _ in range(2)] == ["one", "two"]
    assert [field in body for body in server.bodies] == [True, False, False]


async def test_gpt_is_asked_not_to_reason_where_it_cannot_do_so_with_tools():
    refusal = "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions."
    with ModelServer([fail(400, refusal), say("ok")]) as server:
        await ask(server, name="compatible/gpt-5.6")
    assert [body.get("reasoning_effort") for body in server.requests] == [None, "none"]


async def test_gemini_behind_chat_completions_gets_a_signature_for_another_models_call():
    reply = Reply(text="\n\n", calls=(ToolCall("a", "read", "{}"),))
    with ModelServer([fail(400, "Function call is missing a thought_signature."), say("ok")]) as server:
        await ask(server, request(GOAL, reply, *results(reply)))
    message = server.requests[1]["messages"][2]
    assert message["tool_calls"][0]["extra_content"]["google"]["thought_signature"].startswith("skip_")
    assert message["content"] is None


@each_protocol
@pytest.mark.parametrize("refusals", [1, 2])
async def test_an_image_that_the_provider_refuses_does_not_block_the_run(protocol, refusals):
    broken, reply = Image("image/png", "QlJPS0VO"), Reply(calls=(ToolCall("a", "read", "{}"),))
    asked = request(UserMessage("Look.", (PICTURE,)), reply, *results(reply, images=(broken,)))
    with ModelServer([*[fail(400, "Could not process image")] * refusals, say("ok")], protocol) as server:
        await ask(server, asked, settings={"images": True})
    sent = server.bodies[-1].decode()
    assert (PICTURE.base64 in sent, broken.base64 in sent) == (refusals == 1, False)
    assert sent.count("the provider refused them") == refusals


async def test_a_refusal_that_teaches_nothing_new_is_an_error():
    with ModelServer(lambda body: fail(400, "The reasoning_content must be passed back.")) as server:
        assert "must be passed back" in str(await failure(server))
    assert len(server.requests) == 2


def random_step(chance):
    made = [
        chance.choice(
            [
                call("read", path="a"),
                call("no such.tool"),
                raw_call("read", '{"path": '),
                raw_call("read", "[]"),
            ]
        )
        for _ in range(chance.randint(1, 3))
    ]
    options = {
        "reasoning": chance.choice(["", "Hmm."]),
        "finish": chance.choice([None, None, None, "length"]),
    }
    ids = tuple(chance.choice(["0", "functions.read:0", "x" * 70]) for _ in made) * chance.randint(0, 1)
    step = calls(*made, text=chance.choice(["", "\n", "Look."]), ids=ids, **options)
    return chance.choice(
        [step, step, step, step, say("Done.", **options), say(" ", **options), empty(), cut(step)]
    )


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(2, 12))]
)
async def test_no_history_is_refused_over_interrupts_compactions_and_changes_of_model(seed):
    chance, history, replies = random.Random(seed), [GOAL], 0
    a, b, c, d = (ModelServer(lambda body: random_step(chance), protocol) for protocol in PROTOCOLS)
    with a, b, c, d:
        servers = [a, b, c, d]
        models = [connect(server, THINKERS[server.protocol], effort="high") for server in servers]
        models += [connect(server) for server in servers]
        models += [connect(a, "vllm/kimi"), connect(a, settings={"text_calls": True})]
        model = chance.choice(models)
        for _ in range(120):
            try:
                tools = chance.choice([(READ,)] * 9 + [()])
                reply = await model.complete(request(*history, tools=tools), ignore)
            except ModelError:
                history.append(UserMessage("Go on."))
                continue
            replies += 1
            text, images = chance.choice(["ok", "", "\udc80"]), chance.choice([(), (PICTURE,)])
            history += [reply, *results(reply, text, images=images, is_error=chance.random() < 0.2)]
            history += [UserMessage(chance.choice(["Note.", ""]))] * chance.randint(
                0 if reply.calls else 1, 2
            )
            if chance.random() < 0.15:
                model = chance.choice(models)
            if chance.random() < 0.15:
                start = chance.choice([n for n, one in enumerate(history) if isinstance(one, Reply)])
                history = [UserMessage("A summary."), *history[start:]]
                if chance.random() < 0.5:
                    history = [
                        replace(one, native=None) if isinstance(one, Reply) else one for one in history
                    ]
        for model in models:
            await model.close()
    assert [refusal for server in servers for refusal in server.refusals] == []
    assert replies > 60


async def test_reasoning_data_that_was_altered_in_storage_is_not_sent():
    with ModelServer(lambda body: THOUGHTFUL, "anthropic") as server:
        reply = await ask(server)
        reply = replace(
            reply, native=replace(reply.native, json=reply.native.json.replace("Private", "[secret]"))
        )
        await ask(server, request(GOAL, reply, *results(reply)))
    assert not server.refusals


@pytest.mark.parametrize(
    ("protocol", "refusal"),
    [
        ("responses", "The encrypted content for item rs_1 could not be verified."),
        ("responses", "Item 'fc_1' was provided without its required 'reasoning' item."),
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
    ],
)
async def test_a_run_goes_on_without_reasoning_data_that_its_provider_no_longer_reads(protocol, refusal):
    fresh = calls(call("read", path="c"), reasoning="Second plan.")
    with ModelServer([THOUGHTFUL, fail(400, refusal), fresh, say("ok")], protocol) as server:
        history = [GOAL]
        async with closing(connect(server)) as model:
            for _ in range(3):
                reply = await model.complete(request(*history), ignore)
                history += [reply, *results(reply)]
    assert [b"Private plan" in body for body in server.bodies] == [False, True, False, False]
    assert b"Second plan" in server.bodies[3]
    assert not server.refusals
