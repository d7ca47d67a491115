"""How a run is driven. Unlike the contract, none of this grants or judges anything."""

from enum import StrEnum

from msgspec import Struct


class Role(StrEnum):
    MAIN = "main"
    SUMMARY = "summary"
    REVIEW = "review"
    SUBAGENT = "subagent"
    ROUTER = "router"


class Setup(Struct, frozen=True, kw_only=True):
    """What a run remembers between sittings. Never a key."""

    model: str
    base_url: str | None = None
    context_window: int | None = None
    effort: str | None = None
    fallbacks: tuple[str, ...] = ()
    roles: dict[Role, str] = {}
    sandbox: str = "auto"
    image: str | None = None
    notify: str | None = None
    trusted: str | None = None  # a digest of the project's settings that --trust covered
    standing: dict[str, tuple[str, ...]] = {}  # from settings: flags given again do not replace these
    ambient: dict[str, str] = {}  # the model and address that settings and environment last named
