"""The conversation, in a form that belongs to no provider."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from msgspec import Struct


class Image(Struct, frozen=True):
    media_type: str
    base64: str


class ToolCall(Struct, frozen=True):
    id: str  # never empty, and unique within its reply
    name: str
    arguments: str  # as the model sent them, which may not be JSON


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    input_tokens: int = 0  # the whole prompt, cache reads and writes included
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    cost_usd: float | None = None
    estimated: bool = False  # the provider sent no counts


class Finish(StrEnum):
    COMPLETE = "complete"
    LENGTH = "length"  # cut off by the output limit: no call of this reply runs
    REFUSAL = "refusal"


class Native(Struct, frozen=True):
    """Reasoning data that must go back verbatim, to the model that made it and to no other."""

    model: str
    json: str


class UserMessage(Struct, frozen=True, omit_defaults=True, tag="user", tag_field="role"):
    text: str
    images: tuple[Image, ...] = ()


class Reply(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="assistant", tag_field="role"):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    native: Native | None = None
    finish: Finish = Finish.COMPLETE
    usage: Usage = Usage()


class ToolMessage(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="tool", tag_field="role"):
    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | Reply | ToolMessage


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class Request(Struct, frozen=True, kw_only=True):
    """One request. It starts with a UserMessage, and a reply's results follow it at once, in order.

    A message stays the same object from one request to the next, so its encoding can be reused.
    """

    system: str
    messages: Sequence[Message]
    tools: tuple[ToolSpec, ...] = ()
    answer_schema: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    cache_key: str = ""


class DeltaKind(StrEnum):
    TEXT = "text"
    REASONING = "reasoning"
    NOTICE = "notice"  # for the user, such as a sign that the server dropped the tools


class Delta(Struct, frozen=True):
    kind: DeltaKind
    text: str


class EditForm(StrEnum):
    REPLACE = "replace"
    PATCH = "patch"
    WHOLE_FILE = "whole_file"


class Profile(Struct, frozen=True, kw_only=True):
    """How a model is best addressed."""

    small: bool = False  # a short prompt and few tools
    edit_form: EditForm = EditForm.REPLACE
    text_calls: bool = False  # no native tool support: calls travel in the text
    images: bool = False


class ModelInfo(Struct, frozen=True, kw_only=True):
    name: str  # PROVIDER/NAME
    endpoint: str  # with no credentials; empty for a model inside this process
    remote: bool  # whether data leaves this machine
    context_window: int
    profile: Profile = Profile()
