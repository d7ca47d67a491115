"""A tool is a typed function with an effect and a footprint."""

from collections.abc import Awaitable, Callable
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import Struct

from terret.core.access import Footprint
from terret.core.changes import FileWrite
from terret.core.contract import Grants
from terret.core.memos import Memo, Memos
from terret.core.messages import Image, Profile, ToolSpec
from terret.core.ports import Checkpoints, Policy, Sandbox
from terret.core.sandbox import Command, Outcome
from terret.core.signatures import Signature
from terret.core.status import Status


class Effect(StrEnum):
    """Decides what recovery does with a call that started and has no outcome."""

    READ = "read"  # run it again
    IDEMPOTENT = "idempotent"  # run it again
    WRITE = "write"  # the tool only plans; the engine writes, and settles a crash by hash
    ONCE = "once"  # stop as unknown


class ToolResult(Struct, frozen=True, omit_defaults=True):
    text: str  # what the model reads
    is_error: bool = False
    summary: str = ""  # a few words for the screen, such as "+3 -1"
    images: tuple[Image, ...] = ()
    memos: tuple[Memo, ...] = ()
    progressed: bool = False  # work moved on, even if the text is the same as last time
    stop: Status | None = None  # stops the run, with `summary` as the reason


class PlannedWrite(Struct, frozen=True, kw_only=True):
    writes: tuple[FileWrite, ...]
    result: ToolResult  # once the writes are made
    diff: str = ""  # for an approval


class CallContext(Struct, frozen=True, kw_only=True):
    root: Path
    grants: Grants  # the contract's, with any approved for this call
    memos: Memos
    profile: Profile
    policy: Policy
    sandbox: Sandbox
    checkpoints: Checkpoints

    async def run(self, command: Command) -> Outcome:
        return await self.sandbox.run(command, self.policy.confinement(self.grants))

    def may_show(self, path: str) -> bool:
        return self.policy.may_show(path, self.grants)


ToolFunction = Callable[..., Awaitable[ToolResult | PlannedWrite]]


def _touches_nothing(**_: Any) -> Footprint:
    return Footprint()


class Tool:
    def __init__(
        self, function: ToolFunction, effect: Effect, footprint: Callable[..., Footprint], keywords: str
    ) -> None:
        self.name = function.__name__
        self.function = function
        self.effect = effect
        self.footprint = footprint
        self.keywords = keywords
        self.signature = Signature(function)

    @cached_property
    def spec(self) -> ToolSpec:
        description = " ".join((self.function.__doc__ or "").split())
        return ToolSpec(self.name, description, self.signature.schema())


def tool(
    effect: Effect = Effect.ONCE,
    footprint: Callable[..., Footprint] = _touches_nothing,
    keywords: str = "",
) -> Callable[[ToolFunction], Tool]:
    """Make a tool of `async def name(context: CallContext, ...)`. Its docstring is its description.

    `footprint` takes the same arguments by name, defaults filled in. `keywords` help to find a deferred tool.
    """
    return lambda function: Tool(function, effect, footprint, keywords)
