"""A loaded model: reads a prompt, and decodes one reply greedily under the grammar."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from llguidance import LLMatcher
from msgspec.structs import replace

from terret.core.errors import Fault, ModelError
from terret.core.messages import DeltaKind, Finish, Reply, Request, ToolSpec, Usage
from terret.models.embedded.caller import Caller
from terret.models.embedded.calls import Reader, constrain
from terret.models.embedded.chat import Chat
from terret.models.embedded.config import Config
from terret.models.embedded.network import Network
from terret.models.embedded.shelf import converted
from terret.models.embedded.weights import Floats, Weights

_BATCH = 16  # prompt tokens between two chances to cancel
_LONGEST_REPLY = 4096  # tokens, where the request sets no limit
_LEAST_ROOM = 16
_TINY = 1e9  # parameters
_LOOP = 256  # a reply whose last so many tokens are one phrase over and over will never end


class Runtime:
    def __init__(self, folder: Path, config: Config, window: int, caller: Caller) -> None:
        self._chat = Chat(folder, config)
        weights = Weights(folder)
        self._network = Network(config, weights, converted(config, weights, caller), window)
        self._window = window
        self._guesses = config.parameters < _TINY and not self._chat.form.native

    def reply(self, request: Request, caller: Caller) -> Reply:
        chat = self._chat
        if self._guesses:
            request = replace(request, tools=tuple(map(_required_only, request.tools)))
        prompt = chat.encode(request)
        room = self._window - len(prompt)
        if room < _LEAST_ROOM:
            raise ModelError(
                Fault.OVERFLOW,
                f"The prompt has {len(prompt)} tokens, too many for a window of {self._window}. "
                "Shorten it, or raise --context-window if the model allows.",
            )
        limit = min(room, request.max_output_tokens or _LONGEST_REPLY)
        matcher = constrain(request, chat.form, chat.vocabulary)
        reader = Reader(request, chat.form, chat.vocabulary)
        cached = self._network.rewind(prompt)
        output: list[int] = []
        finish = Finish.LENGTH
        for token in self._decode(prompt[cached:], matcher, caller):
            output.append(token)
            if token in chat.vocabulary.stops:
                finish = Finish.COMPLETE
                break
            caller.send(DeltaKind.TEXT, reader.add(token))
            if len(output) == limit or _loops(output):
                break
        caller.send(DeltaKind.TEXT, reader.rest())
        return Reply(
            text=reader.text,
            calls=reader.calls() if finish is Finish.COMPLETE else (),
            finish=finish,
            usage=Usage(
                input_tokens=len(prompt), cached_tokens=cached, output_tokens=len(output), cost_usd=0.0
            ),
        )

    def _decode(self, unread: list[int], matcher: LLMatcher, caller: Caller) -> Iterator[int]:
        while not matcher.is_stopped():
            # What the grammar leaves no choice in is read in one batch, not predicted token by token.
            tokens = matcher.compute_ff_tokens()
            if not tokens:
                scores, unread = self._read(unread, caller), []
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)
                tokens = [int(np.where(allowed, scores, -np.inf).argmax())]
            matcher.consume_tokens(tokens)
            if matcher.is_error():
                problem = matcher.get_error().partition("\n")[0]
                raise ModelError(Fault.GARBLED, f"The reply could not be held to its form ({problem}).")
            unread += tokens
            yield from tokens
        yield self._chat.vocabulary.stops[0]

    def _read(self, tokens: Sequence[int], caller: Caller) -> Floats:
        for start in range(0, len(tokens), _BATCH):
            caller.check()
            scores = self._network.feed(tokens[start : start + _BATCH])
        return scores


def _required_only(tool: ToolSpec) -> ToolSpec:
    """A tiny model with no training on tools fills in options at random, such as a timeout of 1 s."""
    schema = tool.parameters
    if not schema.get("required") or "properties" not in schema:
        return tool
    properties = {name: part for name, part in schema["properties"].items() if name in schema["required"]}
    return replace(tool, parameters=schema | {"properties": properties})


def _loops(output: list[int]) -> bool:
    tail = output[-_LOOP:]
    return len(tail) == _LOOP and any(tail[period:] == tail[:-period] for period in range(1, _LOOP // 4))
