"""Changes to files: those planned by a tool, and those found between two checkpoints."""

from enum import StrEnum

from msgspec import Struct


class ChangeKind(StrEnum):
    ADDED = "added"
    MODIFIED = "modified"
    DELETED = "deleted"


class Change(Struct, frozen=True):
    path: str  # relative, with forward slashes
    kind: ChangeKind


class FileWrite(Struct, frozen=True, kw_only=True):
    path: str  # absolute, with links resolved
    before: str | None  # the SHA-256 that the file must still have; None if it must not exist
    content: bytes | None  # None deletes


class Restoration(Struct, frozen=True, kw_only=True):
    restored: tuple[str, ...]
    left: tuple[str, ...]  # edited since in a way that going back would lose
