"""Token counts by estimate, for use where no provider has counted yet."""

from collections.abc import Sequence

import msgspec

from terret.core.messages import Message, Reply, ToolSpec

BYTES_PER_TOKEN = 4
_PER_MESSAGE = 6
_PER_IMAGE = 1500


def text_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def prefix_tokens(system: str, tools: Sequence[ToolSpec]) -> int:
    return text_tokens(system) + len(msgspec.json.encode(tools)) // BYTES_PER_TOKEN


def message_tokens(message: Message) -> int:
    tokens = _PER_MESSAGE + text_tokens(message.text)
    if isinstance(message, Reply):
        tokens += text_tokens(message.reasoning)
        return tokens + sum(_PER_MESSAGE + text_tokens(call.name + call.arguments) for call in message.calls)
    return tokens + _PER_IMAGE * len(message.images)
