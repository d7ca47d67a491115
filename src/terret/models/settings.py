"""The `[providers.NAME]` and `[models."PROVIDER/NAME"]` tables of a user's settings."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from terret.core.messages import EditForm

Tokens = Annotated[int, Meta(gt=0)]
Dollars = Annotated[float, Meta(ge=0)]


class Protocol(StrEnum):
    CHAT = "chat"
    RESPONSES = "responses"
    ANTHROPIC = "anthropic"
    GEMINI = "gemini"


class Effort(StrEnum):
    NONE = "none"
    MINIMAL = "minimal"
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    XHIGH = "xhigh"
    MAX = "max"


class ProviderSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A new provider, or changes to the preset of the same name."""

    base_url: str | None = None
    protocol: Protocol | None = None
    like: str | None = None  # the preset whose protocol and quirks it shares
    key_variable: str | None = None
    key_header: str | None = None  # carries the bare key, in place of the protocol's own header
    headers: dict[str, str] = {}
    default_model: str | None = None
    idle_seconds: Annotated[float, Meta(gt=0)] | None = None


class Prices(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSettings(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    context_window: Tokens | None = None
    max_output_tokens: Tokens | None = None
    prices: Prices | None = None
    effort: Effort | None = None
    small: bool | None = None
    edit_form: EditForm | None = None
    text_calls: bool | None = None
    images: bool | None = None
