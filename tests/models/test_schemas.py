import copy

import jsonschema_rs

from support.asking import READ, ask, each_protocol, request
from support.model_server import ModelServer, say
from terret.core.messages import DeltaKind, ToolSpec
from terret.models.schemas import closed, portable, typed

UNION = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "anyOf": [
        {"$ref": "#/$defs/ById"},
        {"properties": {"kind": {"const": "tags"}, "tags": {"type": "array"}}, "required": ["kind", "tags"]},
    ],
    "$defs": {
        "ById": {
            "properties": {"kind": {"const": "id"}, "id": {"type": "integer"}},
            "required": ["kind", "id"],
        }
    },
}


def test_a_union_at_the_root_becomes_one_object_that_takes_the_same_arguments():
    original = copy.deepcopy(UNION)
    schema = portable(original)
    assert original == UNION
    assert (schema["type"], schema["required"]) == ("object", ["kind"])
    assert schema["properties"]["tags"] == {"type": "array", "items": {}}
    assert jsonschema_rs.is_valid(schema, {"kind": "id", "id": 1})
    assert jsonschema_rs.is_valid(schema, {"kind": "tags", "tags": ["a"]})
    assert not jsonschema_rs.is_valid(schema, {"kind": "id", "id": "one"})


def test_kimi_gets_a_type_on_every_property():
    either = {"type": "string", "anyOf": [{"format": "date"}, {"const": "now"}]}
    assert typed({"properties": {"n": {"enum": [1, 2]}, "type": {}, "at": either}})["properties"] == {
        "n": {"type": "integer", "enum": [1, 2]},
        "type": {"type": "string"},
        "at": {"anyOf": [{"type": "string", "format": "date"}, {"type": "string", "const": "now"}]},
    }


def test_a_schema_is_closed_only_where_that_keeps_its_meaning():
    score = {"type": "object", "properties": {"minimum": {"type": "integer", "minimum": 0}}}
    expected = {
        "type": "object",
        "properties": {"minimum": {"type": "integer"}},
        "additionalProperties": False,
    }
    assert closed(score) == expected
    assert closed({"type": "object", "properties": {"anything": {"type": "object"}}}) is None


@each_protocol
async def test_a_tool_that_cannot_be_adapted_is_set_aside_alone(protocol):
    deep, deltas = {}, []
    for _ in range(40):
        deep = {"properties": {"inner": deep}}
    tools = (
        ToolSpec("deep", "", deep),
        ToolSpec("odd", "", {"properties": 7}),
        ToolSpec("find", "", UNION),
        READ,
    )
    with ModelServer([say("")], protocol) as server:
        await ask(server, request(tools=tools), on_delta=deltas.append)
    assert [delta.text.split()[2] for delta in deltas if delta.kind is DeltaKind.NOTICE] == ["deep", "odd"]
    assert server.bodies[0].count(b'"name":') == 2


async def test_tools_past_the_providers_limit_are_set_aside():
    deltas = []
    with ModelServer([say("")]) as server:
        await ask(server, request(tools=tuple(ToolSpec(f"t{n}", "", {}) for n in range(130))), deltas.append)
    assert "last 2 are set aside" in deltas[0].text


async def test_a_provider_without_schemas_gets_json_mode_and_the_schema_in_its_prompt():
    with ModelServer([say("{}")]) as server:
        await ask(server, request(tools=(), answer_schema=READ.parameters), name="deepseek/x")
    assert server.requests[0]["response_format"] == {"type": "json_object"}
    assert '"required":["path"]' in server.requests[0]["messages"][0]["content"]


def test_an_object_of_any_keys_says_so():
    schema = portable({"properties": {"arguments": {"type": "object"}}})
    assert schema["properties"]["arguments"] == {"type": "object", "additionalProperties": True}
    assert "additionalProperties" not in portable({})
