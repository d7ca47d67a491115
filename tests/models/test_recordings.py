"""Real providers' replies give their expected values, however the network cuts them."""

import json
import random

import pytest

from support.asking import ask, failure
from support.model_server import ModelServer, raw
from support.shared import DATA, needs_shared_data
from terret.core.errors import Fault
from terret.core.messages import DeltaKind, Finish
from terret.models.events import Events

pytestmark = needs_shared_data

RECORDED = DATA / "recorded"
EXPECTED = json.loads((RECORDED / "expected.json").read_text()) if RECORDED.is_dir() else {}
FAULTS = {
    "anthropic/error-context.json": Fault.OVERFLOW,
    "gemini/error-auth.json": Fault.KEY,
    "gemini/error-rate-limit.json": Fault.RATE_LIMIT,
    "gemini/safety.json": Fault.FILTER,
    "openai-chat/error-deepseek-context.json": Fault.OVERFLOW,
    "openai-chat/error-mistral-auth.json": Fault.KEY,
    "openai-chat/error-ollama-cloud-context.json": Fault.OVERFLOW,
    "openai-chat/error-openrouter-context.json": Fault.OVERFLOW,
    "openai-chat/error-openrouter-rate-limit.json": Fault.RATE_LIMIT,
    "openai-chat/groq-error-in-stream.sse": Fault.GARBLED,
    "openai-responses/error-context.json": Fault.OVERFLOW,
    "openai-responses/error-orphan-reasoning.json": Fault.REQUEST,
    "openai-responses/error-quota-in-stream.sse": Fault.NO_CREDIT,
}


def pieces(data, largest, seed=0):
    chance, start = random.Random(seed), 0
    while start < len(data):
        size = chance.randint(1, largest)
        yield data[start : start + size]
        start += size


def replay(name):
    data, status = (RECORDED / name).read_bytes(), EXPECTED[name]["status"]
    protocol = name.partition("/")[0].removeprefix("openai-")
    return ModelServer([raw(data, status), raw(pieces(data, 200), status)], protocol)


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - FAULTS.keys()))
async def test_a_recorded_reply_gives_its_expected_values(name):
    expected = EXPECTED[name]
    with replay(name) as server:
        deltas = []
        reply = await ask(server)
        assert await ask(server, on_delta=deltas.append) == reply
    assert reply.text == expected.get("refusal", expected["text"])
    assert reply.reasoning == expected["reasoning"]
    assert "".join(delta.text for delta in deltas if delta.kind is DeltaKind.TEXT) == reply.text
    assert "".join(delta.text for delta in deltas if delta.kind is DeltaKind.REASONING) == reply.reasoning
    made = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in reply.calls]
    assert made == expected["tool_calls"]
    assert len({call.id for call in reply.calls} - {""}) == len(made)
    cut = expected["finish"] in ("length", "MAX_TOKENS")
    assert reply.finish is (
        Finish.REFUSAL if "refusal" in expected else Finish.LENGTH if cut else Finish.COMPLETE
    )
    assert reply.usage.estimated == (not expected["input_tokens"])
    if expected["input_tokens"]:
        for count in ("input_tokens", "cached_tokens", "output_tokens"):
            assert getattr(reply.usage, count) == expected[count]


@pytest.mark.parametrize("name", FAULTS)
async def test_a_recorded_failure_is_typed_and_quoted(name):
    with replay(name) as server:
        errors = [await failure(server), await failure(server)]
    for error in errors:
        assert error.fault is FAULTS[name]
        assert error.retry_after == (48 if name == "gemini/error-rate-limit.json" else None)
        if error.fault is not Fault.KEY:
            assert EXPECTED[name].get("error_message", "SAFETY")[:80] in str(error)


@pytest.mark.parametrize("name", sorted(EXPECTED))
def test_the_events_are_the_same_wherever_the_bytes_are_cut(name):
    def events(chunks):
        reader = Events()
        return [event for chunk in chunks for event in reader.feed(chunk)] + reader.finish()

    data = (RECORDED / name).read_bytes()
    whole = events([data])
    assert whole
    assert events(pieces(data, 1)) == whole
    assert events(pieces(data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"), 9)) == whole
