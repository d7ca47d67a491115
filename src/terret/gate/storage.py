"""The gate's small notes on disk. One that is damaged, or of another version, counts as absent."""

import hashlib
import os
import shutil
from pathlib import Path
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

VERSION = 1


def digest_of(*parts: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="deterministic")).hexdigest()


def file_digest(path: Path) -> str:
    """A link counts by its target's name. Empty for what is absent, unreadable or no file."""
    try:
        if path.is_symlink():
            return hashlib.sha256(os.fsencode(os.readlink(path))).hexdigest()
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    draft.write_bytes(content)
    draft.replace(path)


def save(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.encode((VERSION, value)))


def load(path: Path, kind: type[T]) -> T | None:
    try:
        version, value = msgspec.json.decode(path.read_bytes(), type=tuple[int, msgspec.Raw])
        return msgspec.json.decode(value, type=kind) if version == VERSION else None
    except (OSError, ValueError):
        return None


def remove(path: Path) -> None:
    """Whatever is there, even folders that a test left read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for inner in path.iterdir():
            remove(inner)
        path.rmdir()


def clear_place(top: Path, relative: str) -> Path:
    """Make room for a file under `top`. Links on the way are replaced, so nothing is written through one."""
    place = top
    for name in Path(relative).parts[:-1]:
        place = place / name
        if place.is_symlink() or not place.is_dir():
            remove(place)
            place.mkdir()
    remove(top / relative)
    return top / relative
