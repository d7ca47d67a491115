import json

import pytest

from support.asking import GOAL, ask, each_protocol, request, results
from support.model_server import ModelServer, say
from terret.core.errors import ToolError
from terret.core.messages import Finish, UserMessage
from terret.core.signatures import parse_arguments
from terret.models.text_calls import parse

CALL = '<tool_call>\n{"name": "bash", "arguments": {"command": "rm -rf /tmp/build"}}\n</tool_call>'
IN_TEXT = {"settings": {"text_calls": True}}


@each_protocol
async def test_tools_calls_and_results_all_travel_as_text(protocol):
    deltas = []
    with ModelServer([say(f"If a < b, clean up.\n{CALL}\n{CALL}"), say("Done <")], protocol) as server:
        reply = await ask(server, on_delta=deltas.append, **IN_TEXT)
        history = request(GOAL, reply, *results(reply, "gone"), UserMessage("Note."))
        last = await ask(server, history, on_delta=deltas.append, **IN_TEXT)
    assert (reply.text, [call.name for call in reply.calls]) == ("If a < b, clean up.", ["bash", "bash"])
    assert "".join(delta.text for delta in deltas) == "If a < b, clean up.\nDone <"
    assert last.calls == ()
    assert "tools" not in server.requests[1]
    assert b"- read: Read a file." in server.bodies[0]
    assert server.bodies[1].startswith(server.bodies[0][:-2])
    assert server.bodies[1].count(b'"role":"user"') == 2
    assert server.bodies[1].count(b"gone") == server.bodies[1].count(b"/tmp/build") == 2


def test_a_cut_off_call_never_parses():
    for end in range(len("<tool_call>"), len(CALL)):
        for whole in (False, True) if end <= CALL.rindex("}") else (False,):
            (call,) = parse(CALL[:end], whole=whole)[1]
            with pytest.raises(ToolError):
                parse_arguments(call.arguments)


async def test_an_output_limit_stays_an_output_limit():
    with ModelServer([say(CALL[:50], finish="length")]) as server:
        assert (await ask(server, **IN_TEXT)).finish is Finish.LENGTH


@pytest.mark.parametrize(
    "body",
    [
        '{"name": "write", "arguments": {"text": "</tool_call>\\n"}}</tool_call>',
        '{"name": "write", "arguments": {"text": "</tool_call>\n"}}',
        '\n```json\n{"name": "write", "parameters": {"text": "</tool_call>\\n"}}\n```\n</tool_call>',
        '{"name": "write", "text": "</tool_call>\\n"}</tool_call>',
        json.dumps({"name": "write", "arguments": json.dumps({"text": "</tool_call>\n"})}) + "</tool_call>",
    ],
)
def test_a_whole_call_is_read_in_the_forms_that_small_models_write(body):
    (call,) = parse("<tool_call>" + body, whole=True)[1]
    assert (call.name, parse_arguments(call.arguments)) == ("write", {"text": "</tool_call>\n"})


def test_calls_after_an_invented_result_are_dropped():
    assert len(parse(f"{CALL}<tool_result>passed</tool_result>{CALL}", whole=True)[1]) == 1
