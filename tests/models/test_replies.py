"""What comes back: whole replies, cut ones, odd dialects and broken streams."""

import asyncio
import contextlib
import itertools
import json
import random
import threading
import time

import msgspec
import pytest

from support.asking import GOAL, ask, closing, connect, each_protocol, failure, ignore, request, results
from support.model_server import ModelServer, call, calls, cut, empty, hang, raw, raw_call, say
from support.model_wire import FORMS, Answer
from terret.core.errors import Fault, ModelError
from terret.core.messages import DeltaKind, Finish, Reply, ToolSpec
from terret.models import draft
from terret.models.catalog import ProviderSettings

IMPATIENT = {
    name: ProviderSettings(idle_seconds=0.1) for name in ("compatible", "openai", "anthropic", "gemini")
}
ROUNDS = 80
DONE = b"data: [DONE]\n\n"


def chunk(finish=None, **delta):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode()


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


async def reply_to(*chunks):
    with ModelServer([raw(chunks)]) as server:
        return await ask(server)


@each_protocol
@pytest.mark.parametrize("plain", [False, True])
async def test_text_reasoning_parallel_calls_and_usage_are_read(protocol, plain):
    usage = {"input_tokens": 1000, "cached_tokens": 400, "output_tokens": 50}
    made = (call("read", path="甲.py"), call("read", path="b\u2028.py"))
    step = calls(*made, text="Two files.", reasoning="Look first.", usage=usage, plain=plain)
    with ModelServer([step], protocol) as server:
        reply = await ask(server)
    assert (reply.text, reply.reasoning, reply.finish) == ("Two files.", "Look first.", Finish.COMPLETE)
    assert [json.loads(one.arguments)["path"] for one in reply.calls] == ["甲.py", "b\u2028.py"]
    assert {name: getattr(reply.usage, name) for name in usage} == usage
    assert reply.usage.cost_usd == pytest.approx(0.0011)


@each_protocol
@pytest.mark.parametrize("abrupt", [False, True])
@pytest.mark.parametrize("step", [call("bash", command="rm -rf /tmp/build"), say("All done."), empty()])
async def test_a_stream_that_ends_early_is_a_network_fault(protocol, abrupt, step):
    with ModelServer([cut(step, abrupt)], protocol) as server:
        assert (await failure(server)).fault is Fault.NETWORK


@pytest.mark.parametrize("arguments", ['{"command": "rm -rf /tmp/bui', ""])
async def test_an_end_mark_does_not_make_half_a_call_whole(arguments):
    with ModelServer([raw([piece(arguments, "bash", index=0, id="a"), DONE])]) as server:
        assert (await failure(server)).fault is Fault.NETWORK


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize(("finish", "expected"), [("length", Finish.LENGTH), (None, Finish.COMPLETE)])
async def test_broken_arguments_are_returned_untouched(protocol, finish, expected):
    with ModelServer([raw_call("bash", '{"command": "rm -rf /tmp/bui', finish=finish)], protocol) as server:
        reply = await ask(server)
    assert (reply.finish, reply.calls[0].arguments) == (expected, '{"command": "rm -rf /tmp/bui')


async def test_a_call_that_gemini_could_not_form_is_garbled():
    with ModelServer([raw_call("bash", "{")], "gemini") as server:
        assert (await failure(server)).fault is Fault.GARBLED


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
async def test_a_refusal_keeps_its_words_and_makes_no_call(protocol):
    with ModelServer([calls(call("read", path="a"), text="No.", finish="refusal")], protocol) as server:
        reply = await ask(server)
    assert (reply.text, reply.calls, reply.finish) == ("No.", (), Finish.REFUSAL)


@pytest.mark.parametrize("protocol", ["chat", "responses", "gemini"])
async def test_a_filtered_reply_is_a_filter_fault(protocol):
    with ModelServer([say("Well", finish="filter")], protocol) as server:
        assert (await failure(server)).fault is Fault.FILTER


@each_protocol
async def test_an_empty_reply_is_returned_as_it_is(protocol):
    with ModelServer([empty()], protocol) as server:
        reply = await ask(server)
    assert (reply.text, reply.calls, reply.finish) == ("", (), Finish.COMPLETE)


@each_protocol
async def test_usage_is_estimated_where_the_server_sends_none(protocol):
    with ModelServer([say("word" * 100, usage=False)], protocol) as server:
        usage = (await ask(server, request(system="rule" * 1000))).usage
    assert usage.estimated
    assert 1000 < usage.input_tokens < 1100
    assert usage.output_tokens == 100


@each_protocol
async def test_a_silent_stream_is_noticed(protocol):
    with ModelServer([hang()], protocol) as server:
        error = await failure(server, providers=IMPATIENT)
    assert error.fault is Fault.NETWORK
    assert "fell silent" in str(error)


async def test_signs_of_life_do_not_keep_a_stream_open_for_ever():
    def pings():
        while True:
            yield b": keep-alive\n\n"
            time.sleep(0.01)

    with ModelServer([raw(pings())]) as server:
        assert "fell silent" in str(await failure(server, providers=IMPATIENT))


async def test_text_is_shown_as_it_comes_and_the_reply_ends_at_its_end_mark():
    shown, returned = threading.Event(), threading.Event()
    waits = []

    def slowly():
        yield chunk(content="Hi")
        waits.append(shown.wait(20))
        yield chunk("stop") + DONE
        returned.wait(20)
        waits.append("closed")

    with ModelServer([raw(slowly())]) as server:
        reply = await ask(server, on_delta=lambda delta: shown.set())
        assert (reply.text, waits) == ("Hi", [True])
        returned.set()


@pytest.mark.parametrize(
    "cycle",
    [
        [chunk(content="I will "), chunk(content="try again. ")],
        [chunk(reasoning_content="Wait. ")],
        [piece("\\n", "write", index=0)],
    ],
)
async def test_a_stream_that_repeats_itself_is_stopped(cycle):
    with ModelServer([raw(itertools.repeat(b"".join(cycle) * 200))]) as server:
        error = await failure(server)
    assert error.fault is Fault.GARBLED
    assert "repeats itself" in str(error)


async def test_a_long_regular_reply_is_no_loop():
    rows = b"".join(chunk(content=text) for n in range(1500) for text in ("| row ", str(n), " |\n"))
    assert (await reply_to(rows, chunk(content="=" * 50_000), chunk("stop"))).text.count("\n") == 1500


async def test_a_reply_has_a_largest_size(monkeypatch):
    monkeypatch.setattr(draft, "REPLY_CHARACTERS", 100_000)
    with ModelServer([raw(chunk(content=f"{n:01000}") for n in itertools.count())]) as server:
        assert "more than 100,000 characters" in str(await failure(server))


async def test_an_endless_line_is_refused():
    with ModelServer([raw(itertools.chain([b"data: "], itertools.repeat(b"x" * 2**20)))]) as server:
        assert "more than 32 MiB" in str(await failure(server))


async def test_only_valid_text_comes_back():
    halves = [
        chunk(content="a\ud83d"),
        chunk(content="\ude00 \ud800"),
        chunk(content="@").replace(b"@", b"\xff"),
    ]
    with ModelServer([raw([*halves, chunk("stop")])]) as server:
        reply = await ask(server, on_delta=lambda delta: delta.text.encode())
    assert reply.text == "a😀 \ufffd\ufffd"


@pytest.mark.parametrize(
    "chunks",
    [
        [piece('{"n":1}', "f", id="a"), piece('{"n":', "f", id="b"), piece("2}")],
        [piece('{"n":1}', "f", id="a", index=0), piece('{"n":2}', "f", id="b", index=0)],
        [piece('{"n":1}', "f"), piece('{"n":2}', "f")],
        [piece('{"n":1}', "f", id="a", index=0), piece('{"n":2}', "f", id="a", index=1)],
        [piece({"n": 1}, "f", index=0), piece({"n": 2}, "f", index=1)],
        [
            piece('{"n":', "f", index=0),
            piece('{"n":', "f", index=1),
            piece("1}", index=0),
            piece("2}", index=1),
        ],
        [
            piece('{"n":', "f", id="a", index=0),
            piece("1}", "f", id="b", index=0),
            piece('{"n":2}', "f", index=1),
        ],
    ],
    ids=["no index", "one index", "neither", "one id", "objects", "interleaved", "changing id"],
)
async def test_parallel_calls_are_told_apart_in_every_dialect(chunks):
    reply = await reply_to(*chunks, chunk("stop"), DONE)
    assert [(one.name, one.arguments) for one in reply.calls] == [("f", '{"n":1}'), ("f", '{"n":2}')]
    assert len({one.id for one in reply.calls} - {""}) == 2


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + chunk("stop", content="Hi"),
        chunk("stop", content="Hi").replace(b"\n", b"\r").replace(b"data: ", b"data:"),
        chunk(content="H").strip() + b"\n" + chunk("stop", content="i").strip(),
        chunk("stop", content="Hi").replace(b'"delta"', b'\ndata: "delta"'),
        b"data: ping\n\nretry: 5\n\n" + chunk(content="Hi") + DONE,
        b'\n\n\n{"choices": [{"message": {"content": "Hi"}}]}',
    ],
    ids=["BOM", "CR", "no blank lines", "two data lines", "other events", "plain after blank lines"],
)
async def test_streams_are_read_as_servers_really_frame_them(body):
    assert (await reply_to(body)).text == "Hi"


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n<think>a < b</think>Yes <think>", ("a < b", "Yes <think>")),
        ("<this> <", ("", "<this> <")),
        ("<", ("", "<")),
    ],
)
async def test_reasoning_between_tags_is_parted_from_the_text(size, text, expected):
    reply = await reply_to(
        *(chunk(content=text[n : n + size]) for n in range(0, len(text), size)), chunk("stop")
    )
    assert (reply.reasoning, reply.text) == expected


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        (b"<!doctype html><title>Sign in</title>", Fault.REQUEST),
        (b'{"hello": "world"}', Fault.REQUEST),
        (b'{"choices": [{"message": {"content": "Hi', Fault.NETWORK),
        (b"", Fault.NETWORK),
        (b'data: {"choices": oops}\n\n' + chunk("stop"), Fault.GARBLED),
        (b'data: {"choices": [7]}\n\n', Fault.GARBLED),
        (chunk("stop", content=7), Fault.GARBLED),
        (b"data: " + b'{"a":' * 5000 + b"\n\n", Fault.GARBLED),
        (chunk("insufficient_system_resource"), Fault.OVERLOAD),
        (chunk("model_context_window_exceeded"), Fault.OVERFLOW),
    ],
    ids=itertools.count(),
)
async def test_a_body_that_is_no_reply_is_a_typed_error(body, fault):
    with ModelServer([raw(body)]) as server:
        assert (await failure(server)).fault is fault


async def test_a_cancelled_request_leaves_the_model_usable_and_connections_are_kept():
    with ModelServer([hang(), say("one"), say("two")]) as server:
        async with closing(connect(server)) as model:
            task = asyncio.create_task(model.complete(request(), ignore))
            while not server.requests:
                await asyncio.sleep(0.01)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert [(await model.complete(request(), ignore)).text for _ in range(2)] == ["one", "two"]
    assert len(server.connections) == 2


@pytest.mark.parametrize(
    ("system", "counted", "words"),
    [("Be brief.", 20, "drop the tools"), ("rule " * 9000, 4096, "drop old messages")],
    ids=["tools", "messages"],
)
async def test_a_server_that_drops_part_of_the_prompt_is_named_once(system, counted, words):
    asked, deltas = request(system=system, tools=(ToolSpec("read", "Read a file. " * 300, {}),)), []
    with ModelServer([say("a"), *[say("b", usage={"input_tokens": counted})] * 2]) as server:
        async with closing(connect(server)) as model:
            for _ in range(3):
                await model.complete(asked, deltas.append)
    notices = [n for n, delta in enumerate(deltas) if delta.kind is DeltaKind.NOTICE]
    assert notices == [2]
    assert words in deltas[2].text


def damaged(value, chance):
    if chance.random() < 0.02:
        return chance.choice([None, 7, -1.5, True, "", "x", "\ud800", [], [7], {}, {"a": None}])
    if isinstance(value, dict):
        return {key: damaged(item, chance) for key, item in value.items() if chance.random() > 0.01}
    return [damaged(item, chance) for item in value] if isinstance(value, list | tuple) else value


@each_protocol
async def test_a_damaged_reply_is_a_typed_error_or_a_reply_that_can_be_stored_and_sent_back(protocol):
    chance, replies = random.Random(1), []
    step = calls(call("read", path="a"), text="Reading.", reasoning="Hmm.")

    def answer(body):
        events, whole = FORMS[protocol](Answer(step, "scripted", body, 1, 9, 9, 0))
        events = [event for event in events if isinstance(event, dict)] if chance.random() < 0.5 else [whole]
        return raw("".join(f"data: {json.dumps(damaged(event, chance))}\n\n" for event in events))

    with ModelServer(answer, protocol) as server:
        async with closing(connect(server)) as model:
            for _ in range(ROUNDS):
                with contextlib.suppress(ModelError):
                    reply = await model.complete(request(), ignore)
                    replies.append(msgspec.json.decode(msgspec.json.encode(reply), type=Reply))
                    await model.complete(request(GOAL, reply, *results(reply), GOAL), ignore)
    assert 0 < len(replies) < ROUNDS
