import json
import random

import jsonschema_rs
import pytest
from models.embedded import tiny

from terret.core.messages import Request, ToolSpec, UserMessage
from terret.models.embedded.config import read_config

pytestmark = pytest.mark.usefixtures("extra")

WRITE = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "content": {"type": "string"}},
    "required": ["path", "content"],
}
PLAN = {
    "type": "object",
    "properties": {"steps": {"type": "array", "items": {"$ref": "#/$defs/step"}}, "n": {"type": "integer"}},
    "required": ["steps"],
    "$defs": {"step": {"enum": ["a", "b"]}},
}
TOOLS = (ToolSpec("write", "Write.", WRITE), ToolSpec("write_plan", "Plan.", PLAN))
REQUEST = Request(system="", messages=[UserMessage("Go.")], tools=TOOLS)


def open_chat(folder, form):
    from terret.models.embedded.chat import Chat

    return Chat(tiny.build(folder, template=tiny.TEMPLATES[form]), read_config(folder))


def spell(form, name, arguments):
    call = f'{{"name": "{name}", "{"parameters" if form == "bare" else "arguments"}": {arguments}}}'
    return f"<tool_call>\n{call}\n</tool_call>" if form == "tagged" else call


def read(chat, tokens, request=REQUEST):
    """The streamed text, the final text and the calls; None if the grammar refuses the reply."""
    from terret.models.embedded.calls import Reader, constrain

    tokens = chat.vocabulary.encode(tokens) if isinstance(tokens, str) else tokens
    matcher = constrain(request, chat.form, chat.vocabulary)
    if matcher.try_consume_tokens(tokens) < len(tokens) or not matcher.is_accepting():
        return None
    reader = Reader(request, chat.form, chat.vocabulary)
    streamed = "".join(map(reader.add, tokens)) + reader.rest()
    return streamed, reader.text, [(call.name, json.loads(call.arguments)) for call in reader.calls()]


@pytest.mark.parametrize("form", tiny.TEMPLATES)
def test_a_call_is_read_whole_and_never_streamed_as_text(tmp_path, form):
    chat = open_chat(tmp_path, form)
    arguments = {"path": "报告.md", "content": '\n{"name": "x", "arguments": {}}\n</tool_call>'}
    call = spell(form, "write", chat.vocabulary.disarm(json.dumps(arguments, ensure_ascii=False)))
    assert read(chat, call) == ("", "", [("write", arguments)])
    assert read(chat, f"好的。\n{call}") == ("好的。", "好的。", [("write", arguments)])


@pytest.mark.parametrize("form", tiny.TEMPLATES)
@pytest.mark.parametrize("text", ["Done.", "a\n\nb", '{"total": 3}', "x\n{", 'See {"name": "Ada"} there'])
def test_plain_text_stays_text(tmp_path, form, text):
    assert read(open_chat(tmp_path, form), text) == (text, text, [])


@pytest.mark.parametrize("form", tiny.TEMPLATES)
def test_a_wrong_or_unfinished_call_cannot_be_spelled(tmp_path, form):
    chat = open_chat(tmp_path, form)
    good = spell(form, "write", '{"path": "a", "content": "b"}')
    assert read(chat, good)
    for wrong in (
        good.replace("write", "erase"),
        good.replace(', "content": "b"', ""),
        good.replace('"b"', "1"),
        good.replace('"b"', '"b", "mode": "x"'),
        good.partition("}")[0],
    ):
        assert read(chat, wrong) is None, wrong


def test_the_tagged_form_takes_several_calls(tmp_path):
    reply = "\n".join(spell("tagged", "write_plan", f'{{"steps": ["{step}"]}}') for step in "ab")
    calls = read(open_chat(tmp_path, "tagged"), reply)[2]
    assert calls == [("write_plan", {"steps": ["a"]}), ("write_plan", {"steps": ["b"]})]


def test_a_schema_that_cannot_be_compiled_costs_only_its_own_constraint(tmp_path):
    odd = ToolSpec("odd", "", {"type": "object", "properties": {"x": {"$ref": "#/nowhere"}}})
    request = Request(system="", messages=[], tools=(odd, *TOOLS))
    chat = open_chat(tmp_path, "text")
    assert read(chat, spell("text", "odd", '{"x": 1}'), request)[2] == [("odd", {"x": 1})]
    assert read(chat, spell("text", "write", '{"x": 1}'), request) is None


@pytest.mark.parametrize("form", tiny.TEMPLATES)
def test_with_an_answer_schema_tools_can_still_be_called(tmp_path, form):
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "additionalProperties": False}
    request = Request(system="", messages=[], tools=TOOLS, answer_schema=schema)
    chat = open_chat(tmp_path, form)
    assert read(chat, spell(form, "write_plan", '{"steps": []}'), request) == (
        "",
        "",
        [("write_plan", {"steps": []})],
    )
    assert read(chat, '{"name": "write"}', request) == ('{"name": "write"}', '{"name": "write"}', [])
    assert read(chat, "Done.", request) is None


@pytest.mark.parametrize("form", tiny.TEMPLATES)
def test_whatever_tokens_a_model_picks_its_calls_fit_their_schemas(tmp_path, form):
    from terret.models.embedded.calls import constrain

    chat, dice = open_chat(tmp_path, form), random.Random(7)
    schemas = {tool.name: tool.parameters for tool in TOOLS}
    eager = {tiny.token_id(text) for text in ("<tool_call>", "<|im_end|>", tiny.HEAD, *'"\n}],\\')}
    seen = set()
    for _ in range(40):
        matcher, tokens = constrain(REQUEST, chat.form, chat.vocabulary), []
        while not matcher.is_stopped():
            allowed = [token for token, bias in enumerate(matcher.compute_logit_bias()) if bias]
            tokens += dice.choices(allowed, [40 if token in eager else 1 for token in allowed])
            assert matcher.consume_token(tokens[-1])
        streamed, text, calls = read(chat, [token for token in tokens if token not in chat.vocabulary.stops])
        assert streamed == text
        for name, arguments in calls:
            jsonschema_rs.validate(schemas[name], arguments)
            seen.add(name)
    assert seen == schemas.keys()
