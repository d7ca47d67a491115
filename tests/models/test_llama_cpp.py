"""Against a real llama.cpp server. The model is tiny, so this tests plumbing, not skill."""

import json
import shutil

import pytest

from support.asking import closing, ignore, request, results
from support.llama_cpp import llama_server
from terret.core.errors import Fault, ModelError
from terret.core.messages import DeltaKind, Finish, Reply, ToolCall, UserMessage
from terret.models.catalog import ProviderSettings, open_model
from terret.models.discovery import choose_model

pytestmark = [
    pytest.mark.services,
    pytest.mark.weights,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH"),
]

QUESTION = UserMessage("What is the capital of France?")
# The model's own template knows no tools. This one does, so the server parses calls itself.
TOOL_TEMPLATE = """\
{%- for message in messages %}
{{- '<|im_start|>' + ('user' if message.role == 'tool' else message.role) + '\\n' }}
{%- if message.content %}{{ message.content }}{% endif %}
{%- if loop.first and tools %}
{%- for tool in tools %}{{ '\\n' }}{{ tool.function | tojson }}{% endfor %}
{%- endif %}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
{{- call.function.arguments | tojson }}{{ '}\\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama") / "log", "--ctx-size", "1024") as url:
        yield url


def shown_examples():
    """Calls to imitate, the first of them cut off: in a history, that makes llama.cpp answer 500."""
    history = []
    for name in ("", "a.txt", "b.txt", "c.txt"):
        arguments = json.dumps({"path": name}) if name else '{"path": "z.'
        reply = Reply(calls=(ToolCall("1", "read", arguments),))
        history += [UserMessage(f"Read {name or 'it'}"), reply, *results(reply), Reply(text="Done.")]
    return request(*history, UserMessage("Read d.txt"), max_output_tokens=40)


async def test_it_is_discovered_answers_and_reuses_the_prefix(url):
    providers = {name: ProviderSettings(base_url=url + "/none") for name in ("ollama", "lmstudio", "vllm")}
    providers["llamacpp"] = ProviderSettings(base_url=url)
    choice = await choose_model(providers=providers, environ={})
    assert choice.name == "llamacpp/smol"
    async with closing(open_model(choice.name, providers=providers, environ={})) as model:
        first = await model.complete(request(QUESTION, tools=(), max_output_tokens=20), ignore)
        history = (QUESTION, first, UserMessage("Tell a long story."))
        second = await model.complete(request(*history, tools=(), max_output_tokens=3), ignore)
        assert model.info.context_window == 1024
    assert "Paris" in first.text
    assert (first.usage.estimated, first.usage.cost_usd) == (False, 0)
    assert second.finish is Finish.LENGTH
    assert second.usage.cached_tokens >= first.usage.input_tokens


async def test_a_template_without_tools_is_noticed_and_calls_travel_in_the_text(url):
    deltas = []
    async with closing(open_model("llamacpp/smol", base_url=url, environ={})) as model:
        reply = await model.complete(shown_examples(), deltas.append)
    assert any(delta.kind is DeltaKind.NOTICE and "drops tools" in delta.text for delta in deltas)
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("read", {"path": "d.txt"})]


async def test_native_calls_work_even_after_a_cut_off_one(tmp_path):
    (tmp_path / "template").write_text(TOOL_TEMPLATE)
    with llama_server(
        tmp_path / "log", "--ctx-size", "1024", "--chat-template-file", tmp_path / "template"
    ) as url:
        async with closing(open_model("llamacpp/smol", base_url=url, environ={})) as model:
            reply = await model.complete(shown_examples(), ignore)
            assert not model.info.profile.text_calls
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [("read", {"path": "d.txt"})]


async def test_an_answer_keeps_to_its_schema(url):
    city = {"enum": ["Paris", "Rome"]}
    schema = {
        "type": "object",
        "properties": {"city": city},
        "required": ["city"],
        "additionalProperties": False,
    }
    asked = request(QUESTION, tools=(), answer_schema=schema, max_output_tokens=60)
    async with closing(open_model("compatible/smol", base_url=url, environ={})) as model:
        assert json.loads((await model.complete(asked, ignore)).text)["city"] in city["enum"]


async def test_a_prompt_that_is_too_long_is_an_overflow(url):
    async with closing(open_model("llamacpp/smol", base_url=url, environ={})) as model:
        with pytest.raises(ModelError) as caught:
            await model.complete(request(UserMessage("word " * 2000)), ignore)
    assert caught.value.fault is Fault.OVERFLOW
