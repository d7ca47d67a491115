"""A request as a prompt, through the model's own chat template."""

import json
import tomllib
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from terret.core.errors import ToolError
from terret.core.messages import Message, Reply, Request, ToolCall, ToolMessage, ToolSpec, UserMessage
from terret.core.signatures import parse_arguments
from terret.models.embedded.calls import CLOSE, OPEN, Form
from terret.models.embedded.config import Config, read_json
from terret.models.embedded.vocabulary import Vocabulary

Turn = dict[str, Any]
_HERE = Path(__file__).parent
_PROBE = Request(
    system="Probe.",
    messages=(
        UserMessage("Go."),
        Reply(calls=(ToolCall("1", "probe", '{"x": 1}'),)),
        ToolMessage(call_id="1", name="probe", text="probe-result"),
    ),
    tools=(ToolSpec("probe", "probe-description", {"type": "object", "properties": {}}),),
)


class Chat:
    def __init__(self, folder: Path, config: Config) -> None:
        settings = read_json(folder / "tokenizer_config.json")
        self._marks = {name: _content(settings.get(name)) for name in ("bos_token", "eos_token")}
        # A template is a stranger's program, hence the sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False} | options
        )
        # The time stands still, so that the prefix does.
        jinja.globals.update(raise_exception=_refuse, strftime_now=datetime.now().strftime)
        try:
            self._template = jinja.from_string(_template_source(folder, settings))
        except TemplateError as error:
            raise ValueError(f"its chat template is damaged ({error})") from None
        self.vocabulary = Vocabulary(folder, config, self._marks["eos_token"])
        self.form = self._find_form()

    def _find_form(self) -> Form:
        """See how the template writes a call, rather than trust the model's name."""
        try:
            sample = self._render(_PROBE, Form(native=True))
        except ValueError:
            return Form(native=False)
        if "probe-description" in sample and "probe-result" in sample:
            tags = {OPEN, CLOSE} <= self.vocabulary.controls.keys()
            if tags and f'{OPEN}\n{{"name": "probe", "arguments": {{"x": 1}}}}\n{CLOSE}' in sample:
                return Form(native=True, tagged=True)
            if '\n{"name": "probe", "parameters": {"x": 1}}' in sample:
                return Form(native=True, key="parameters")
        return Form(native=False)

    def encode(self, request: Request) -> list[int]:
        return self.vocabulary.encode(self._render(request, self.form))

    def _render(self, request: Request, form: Form) -> str:
        system = [request.system]
        turns: list[Turn]
        if form.native:
            turns = list(_native_turns(request, form))
            tools = [
                {
                    "type": "function",
                    "function": {"name": t.name, "description": t.description, "parameters": t.parameters},
                }
                for t in request.tools
            ]
        else:
            turns, tools = _text_turns(request), []
            if request.tools:
                system.append(_prompt("text_form.md").format(tools="\n".join(map(_signature, request.tools))))
        if request.answer_schema is not None:
            system.append(
                _prompt("answer.md").format(schema=json.dumps(request.answer_schema, ensure_ascii=False))
            )
        if any(system):
            turns.insert(0, {"role": "system", "content": "\n\n".join(filter(None, system))})
        given = _each_string({"messages": turns, "tools": tools or None}, self.vocabulary.disarm)
        try:
            prompt = self._template.render(
                given, add_generation_prompt=True, enable_thinking=False, **self._marks
            )
        except Exception as error:
            raise ValueError(f"its chat template failed ({error})") from None
        # Some templates start the model thinking whatever they are told.
        return prompt + "\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt


def _template_source(folder: Path, settings: dict[str, Any]) -> str:
    file = folder / "chat_template.jinja"
    source = file.read_text(encoding="utf-8-sig") if file.exists() else settings.get("chat_template")
    if isinstance(source, list):
        source = next((entry["template"] for entry in source if entry["name"] == "default"), None)
    if not isinstance(source, str):
        raise ValueError("it has no chat template, so it is not an instruction-tuned model")
    # These tags only mark tokens for training; an `if` keeps their effect on white space.
    return (
        source.replace(" endgeneration ", " endif ")
        .replace("% generation ", "% if true ")
        .replace("%- generation ", "%- if true ")
    )


def _content(token: str | dict[str, str] | None) -> str:
    return token["content"] if isinstance(token, dict) else token or ""


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _each_string(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [_each_string(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def _call(call: ToolCall) -> dict[str, Any]:
    try:
        return {"name": call.name, "arguments": parse_arguments(call.arguments)}
    except ToolError:
        return {"name": call.name, "arguments": {}}


def _one_call_a_turn(request: Request) -> Iterator[Message]:
    """Another model may have made several calls at once, which an untagged form cannot show."""
    waiting: dict[str, ToolCall] = {}
    for message in request.messages:
        if isinstance(message, Reply):
            waiting = {call.id: call for call in message.calls[1:]}
            yield Reply(text=message.text, calls=message.calls[:1])
            continue
        if isinstance(message, ToolMessage) and message.call_id in waiting:
            yield Reply(calls=(waiting[message.call_id],))
        yield message


def _native_turns(request: Request, form: Form) -> Iterator[Turn]:
    for message in request.messages if form.tagged else _one_call_a_turn(request):
        if isinstance(message, Reply):
            calls = [{"id": call.id, "type": "function", "function": _call(call)} for call in message.calls]
            yield {"role": "assistant", "content": message.text} | ({"tool_calls": calls} if calls else {})
        else:
            yield {"role": "tool" if isinstance(message, ToolMessage) else "user", "content": message.text}


def _text_turns(request: Request) -> list[Turn]:
    turns: list[Turn] = []
    for message in (*_examples(request), *_one_call_a_turn(request)):
        role, text = "user", message.text
        if isinstance(message, Reply):
            calls = [json.dumps(_call(call), ensure_ascii=False) for call in message.calls]
            role, text = "assistant", "\n".join(filter(None, [text, *calls]))
        elif isinstance(message, ToolMessage):
            text = f"Result: {text}"
        if turns and turns[-1]["role"] == role:  # many templates insist that the roles alternate
            turns[-1]["content"] += f"\n\n{text}"
        else:
            turns.append({"role": role, "content": text})
    return turns


def _examples(request: Request) -> Iterator[Message]:
    """A model that was not trained on tools copies examples far better than it follows a description."""
    offered = {tool.name for tool in request.tools}
    for example in tomllib.loads(_prompt("examples.toml"))["example"]:
        if all(step["tool"] in offered for step in example["steps"]):
            yield UserMessage(example["task"])
            for step in example["steps"]:
                yield Reply(calls=(ToolCall("", step["tool"], json.dumps(step["arguments"])),))
                yield ToolMessage(call_id="", name=step["tool"], text=step["result"])
            yield Reply(text=example["answer"])


def _signature(tool: ToolSpec) -> str:
    required = tool.parameters.get("required", ())
    names = (name + ("" if name in required else "?") for name in tool.parameters.get("properties", ()))
    return f"- {tool.name}({', '.join(names)}): {tool.description}"


@cache
def _prompt(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8").strip()
