import asyncio
import json
import subprocess
import sys

import jsonschema_rs
import pytest
from models.embedded import tiny
from msgspec.structs import replace

from terret.core.errors import Fault, MachineError, ModelError, UsageError
from terret.core.messages import (
    DeltaKind,
    EditForm,
    Finish,
    Profile,
    Request,
    ToolMessage,
    ToolSpec,
    UserMessage,
)
from terret.models.embedded import open_embedded

needs_extra = pytest.mark.usefixtures("extra")

READ = ToolSpec(
    "read", "Show.", {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
)
ASK = Request(system="Be brief.", messages=[UserMessage("Go.")], tools=(READ,))
CALLS = ["<tool_call>", tiny.HEAD, "<|im_end|>", '"']


def open_tiny(tmp_path, window=None, **options):
    return open_embedded(str(tiny.build(tmp_path / "my 模型", **options)), context_window=window)


def ignore(_):
    pass


def test_without_the_extra_the_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(UsageError, match=r'uvw run --extra local terret.*pip install "\.\[local\]"'):
        open_embedded(None)


def test_importing_loads_no_library_of_the_extra_and_turns_their_telemetry_off():
    code = (
        "import os, sys; from terret.models.embedded.model import EXTRA; "
        "print(set(EXTRA) & set(sys.modules), os.environ['ORT_DISABLE_TELEMETRY'], "
        "os.environ['HF_HUB_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "set() 1 1\n"


@needs_extra
def test_the_profile_follows_the_size(tmp_path):
    info = open_tiny(tmp_path).info
    assert (info.name, info.endpoint, info.remote) == (f"local/{tmp_path}/my 模型", "", False)
    assert info.profile == Profile(small=True, edit_form=EditForm.WHOLE_FILE)
    assert not open_tiny(tmp_path, hidden_size=8192, intermediate_size=200_000).info.profile.small
    assert open_embedded(None).info.profile.small
    assert not open_embedded("Qwen/Qwen3-14B").info.profile.small


@needs_extra
def test_the_window_never_exceeds_what_the_model_can_do(tmp_path):
    assert open_tiny(tmp_path, 1000).info.context_window == 1000
    assert open_tiny(tmp_path, 100_000).info.context_window == 4096
    assert open_tiny(tmp_path, family="mistral").info.context_window == 512


@needs_extra
def test_a_name_that_leads_to_no_model_is_refused_at_once(tmp_path):
    folder = tiny.build(tmp_path / "model")
    (folder / "model.safetensors").unlink()
    for name, cause in [
        (tmp_path, "config.json is missing"),
        (folder, "model.safetensors is missing"),
        (folder / "config.json", "is a file"),
        (tmp_path / "absent", "neither a folder nor a hub id"),
        ("qwen3", "neither a folder nor a hub id"),
    ]:
        with pytest.raises(UsageError, match=cause):
            open_embedded(str(name))


@needs_extra
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model_type": "mamba"}, "architecture is mamba"),
        ({"quantization_config": {"bits": 4}}, "already quantised"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "yarn"),
        ({"hidden_size": "wide"}, "config.json is damaged"),
        ({"num_attention_heads": 0, "head_dim": None}, "config.json is damaged"),
        ({"num_hidden_layers": 3}, "weights lack model.layers.2"),
        ({"hidden_size": 32}, "do not fit"),
        ({"template": None}, "no chat template"),
        ({"template": "{% if %}"}, "template is damaged"),
        ({"template": "{{ raise_exception('no system role') }}"}, "no system role"),
    ],
)
async def test_a_model_that_cannot_run_says_why(tmp_path, options, cause):
    with pytest.raises(ModelError, match=cause) as caught:
        await open_tiny(tmp_path, **options).complete(ASK, ignore)
    assert caught.value.fault is Fault.REQUEST


@needs_extra
@pytest.mark.parametrize("file", ["model.safetensors", "tokenizer.json", "config.json"])
async def test_a_cut_off_file_is_called_damaged(tmp_path, file):
    path = tiny.build(tmp_path / "model") / file
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ModelError, match="damaged"):
        await open_embedded(str(path.parent)).complete(ASK, ignore)


@needs_extra
async def test_files_saved_with_a_byte_order_mark_load(tmp_path):
    folder = tiny.build(tmp_path / "model", likes=CALLS)
    for path in folder.glob("*.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig")
    assert (await open_embedded(str(folder)).complete(ASK, ignore)).calls


@needs_extra
async def test_a_cache_that_cannot_be_written_is_the_machines_fault(tmp_path):
    (tmp_path / "assets").write_text("a file in the way")
    with pytest.raises(MachineError, match="HF_HOME"):
        await open_tiny(tmp_path).complete(ASK, ignore)


@needs_extra
@pytest.mark.parametrize("form", tiny.TEMPLATES)
async def test_a_call_comes_back_and_the_next_request_reuses_its_prefix(tmp_path, form, capfd):
    model = open_tiny(tmp_path, template=tiny.TEMPLATES[form], likes=CALLS)
    first = await model.complete(ASK, ignore)
    (call,) = first.calls
    assert (call.name, call.arguments, first.text, first.finish) == (
        "read",
        '{"path": ""}',
        "",
        Finish.COMPLETE,
    )
    assert (first.usage.cached_tokens, first.usage.cost_usd) == (0, 0.0)
    result = ToolMessage(call_id=call.id, name="read", text="nothing")
    second = await model.complete(replace(ASK, messages=[*ASK.messages, first, result]), ignore)
    assert first.usage.input_tokens <= second.usage.cached_tokens < second.usage.input_tokens
    assert capfd.readouterr() == ("", "")


@needs_extra
@pytest.mark.parametrize(("form", "names"), [("text", ["path"]), ("tagged", ["path", "mode"])])
async def test_a_tiny_model_without_tool_support_is_offered_no_optional_arguments(tmp_path, form, names):
    properties = {"path": {"const": "a"}, "mode": {"const": "b"}}
    tool = replace(READ, parameters=READ.parameters | {"properties": properties})
    model = open_tiny(tmp_path, template=tiny.TEMPLATES[form], likes=[*CALLS, ","])
    (call,) = (await model.complete(replace(ASK, tools=(tool,)), ignore)).calls
    assert list(json.loads(call.arguments)) == names


@needs_extra
async def test_text_streams_and_its_tokens_are_counted(tmp_path):
    deltas = []
    request = Request(system="", messages=[UserMessage("Go.")], max_output_tokens=5)
    reply = await open_tiny(tmp_path, likes=["a"]).complete(request, deltas.append)
    assert [delta.text for delta in deltas if delta.kind is DeltaKind.TEXT] == ["a"] * 5
    assert (reply.text, reply.finish, reply.usage.output_tokens) == ("aaaaa", Finish.LENGTH, 5)
    assert reply.usage.input_tokens == len("^user\nGo.$\n^assistant\n")


@needs_extra
async def test_a_call_cut_off_at_any_token_is_never_returned(tmp_path):
    model = open_tiny(tmp_path, likes=CALLS)
    whole = await model.complete(ASK, ignore)
    assert whole.calls
    for limit in range(1, whole.usage.output_tokens):
        reply = await model.complete(replace(ASK, max_output_tokens=limit), ignore)
        assert (reply.finish, reply.calls, reply.text) == (Finish.LENGTH, (), "")


@needs_extra
async def test_a_reply_that_goes_round_in_circles_is_cut_off_early(tmp_path):
    reply = await open_tiny(tmp_path, likes=["a"]).complete(ASK, ignore)
    assert (reply.finish, reply.usage.output_tokens) == (Finish.LENGTH, 256)


@needs_extra
async def test_a_reply_stops_at_the_end_of_the_window_and_a_longer_prompt_overflows(tmp_path):
    model = open_tiny(tmp_path, 100, likes=["a"])
    reply = await model.complete(Request(system="", messages=[UserMessage("Go.")]), ignore)
    assert (reply.finish, reply.usage.input_tokens + reply.usage.output_tokens) == (Finish.LENGTH, 100)
    with pytest.raises(ModelError, match="window of 100") as caught:
        await model.complete(Request(system="", messages=[UserMessage("x" * 100)]), ignore)
    assert caught.value.fault is Fault.OVERFLOW


@needs_extra
async def test_even_random_weights_answer_in_the_schema(tmp_path):
    schema = {
        "type": "object",
        "properties": {"met": {"type": "boolean"}, "why": {"type": "string", "maxLength": 8}},
        "required": ["met", "why"],
        "additionalProperties": False,
    }
    model = open_tiny(tmp_path)
    reply = await model.complete(replace(ASK, tools=(), answer_schema=schema), ignore)
    jsonschema_rs.validate(schema, json.loads(reply.text))
    with pytest.raises(ModelError, match="Schema cannot be enforced"):
        await model.complete(replace(ASK, answer_schema={"$ref": "#/nowhere"}), ignore)


@needs_extra
async def test_a_cancelled_request_stops_and_leaves_the_model_usable(tmp_path, monkeypatch):
    # With no other end in reach, the second request gets its turn only if the first has stopped.
    monkeypatch.setattr("terret.models.embedded.runtime._LOOP", 0)
    model = open_tiny(tmp_path, 1_000_000, likes=["a"], max_position_embeddings=1_000_000)
    endless = replace(ASK, max_output_tokens=999_000)
    task = asyncio.create_task(model.complete(endless, lambda delta: delta.text == "a" and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    reply = await asyncio.wait_for(model.complete(replace(ASK, max_output_tokens=3), ignore), 60)
    assert reply.text == "aaa"


@needs_extra
async def test_requests_made_together_do_not_mix(tmp_path):
    model = open_tiny(tmp_path)
    requests = [Request(system="", messages=[UserMessage(text * 40)], max_output_tokens=20) for text in "xyz"]
    apart = [(await model.complete(request, ignore)).text for request in requests]
    together = await asyncio.gather(*(model.complete(request, ignore) for request in requests))
    assert [reply.text for reply in together] == apart
    assert len(set(apart)) == 3


@needs_extra
async def test_weights_are_converted_once_and_again_when_they_change_or_the_copy_is_damaged(tmp_path):
    folder = tiny.build(tmp_path / "model", likes=["a"])

    async def run():
        deltas = []
        reply = await open_embedded(str(folder)).complete(replace(ASK, max_output_tokens=1), deltas.append)
        return reply.text, any("Converting" in delta.text for delta in deltas)

    assert [await run(), await run()] == [("a", True), ("a", False)]
    tiny.build(folder, likes=["b"])
    assert await run() == ("b", True)
    for data in (tmp_path / "assets").rglob("model.data"):
        data.write_bytes(b"")
    with pytest.raises(ModelError, match="damaged"):
        await run()
    assert await run() == ("b", True)
