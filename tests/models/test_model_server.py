"""The scripted server refuses bad histories: otherwise its silence would prove nothing."""

import http.client
import json

import pytest

from support.asking import GOAL, ask, failure, request, results
from support.model_server import ModelServer, call, calls

STEP = calls(call("read", path="a"), text="Reading.", reasoning="Hmm.")


@pytest.mark.parametrize(
    ("protocol", "place", "value", "words"),
    [
        ("chat", "messages.3", {"role": "user", "content": "Hi"}, "must be followed by tool messages"),
        ("chat", "messages.2", {"role": "user", "content": "Hi"}, "must answer a preceding"),
        ("chat", "messages.1.content", "", "must not be empty"),
        ("chat", "messages.2.tool_calls.0.function.arguments", "{", "valid JSON"),
        ("chat", "messages.2.tool_calls.0.id", "x" * 41, "wrong length"),
        ("chat", "messages.2.reasoning_content", None, "must be passed back"),
        ("chat", "tools.0.function.name", "a.b", "Invalid tool name"),
        ("responses", "input.4", None, "No tool output found"),
        ("responses", "input.1.encrypted_content", "partial", "invalid_encrypted_content"),
        ("responses", "input.2.id", None, "required following item"),
        ("anthropic", "messages.0.content.0.text", "Another goal.", "different conversation"),
        ("anthropic", "messages.1.content.0", None, "Expected `thinking`"),
        ("anthropic", "messages.1.content.1.text", " ", "non-whitespace"),
        ("anthropic", "messages.1.content.2.id", "functions.read:0", "should match pattern"),
        ("anthropic", "messages.2.content", "Hi", "needs its tool_result"),
        ("anthropic", "tools.0.input_schema.anyOf", [], "top level"),
        ("gemini", "contents.1.parts.1.thoughtSignature", None, "missing a thought_signature"),
        ("gemini", "contents.2.parts", [{"text": "Hi"}], "number of function response parts"),
    ],
)
async def test_a_damaged_request_is_refused(protocol, place, value, words):
    with ModelServer(lambda body: STEP, protocol) as server:
        options = {"name": server.model + "-deepseek", "effort": "low"}
        reply = await ask(server, **options)
        await ask(server, request(GOAL, reply, *results(reply)), **options)
        holder = body = server.requests[1]
        *path, last = [int(key) if key.isdigit() else key for key in place.split(".")]
        for key in path:
            holder = holder[key]
        if value is None:
            del holder[last]
        else:
            holder[last] = value
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", server.paths[1], json.dumps(body))
        assert connection.getresponse().status == 400
        connection.close()
    assert len(server.refusals) == 1
    assert words in server.refusals[0]


async def test_an_exhausted_script_says_so():
    with ModelServer() as server:
        assert "script is exhausted" in str(await failure(server))
