"""Moves text out of the window into files that the model can read back."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from terret.core.errors import MachineError
from terret.core.messages import Message, Reply, ToolMessage

_MOVED = "[Moved out:"


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def store(self, text: str) -> Path:
        """Named by content, so that doing it again after a crash changes nothing."""
        data = text.encode()
        path = self._folder / f"{hashlib.sha256(data).hexdigest()[:10]}.txt"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        except OSError as error:
            raise MachineError(f"Cannot write {path} ({error.strerror}). Free some disk space.") from error
        return path

    def move_out(self, message: Message, keep: int = 0) -> Message:
        """A long result gives way to its file's path, and `keep` characters of its head and tail."""
        if not isinstance(message, ToolMessage) or message.text.startswith(_MOVED):
            return message
        if len(message.text) <= keep + 400:
            gone = " [The image was moved out. Read its file to see it again.]" if message.images else ""
            return msgspec.structs.replace(message, text=message.text + gone, images=())
        pointer = f"{_MOVED} {len(message.text):,} characters. Read {self.store(message.text)}]"
        text = f"{pointer}\n{clip(message.text, keep)}" if keep else pointer
        return msgspec.structs.replace(message, text=text, images=())


def clip(text: str, most: int | None) -> str:
    if most is None or len(text) <= most:
        return text
    head = most * 2 // 3
    return f"{text[:head]} [...] {text[len(text) - (most - head) :]}"


def transcript(messages: Sequence[Message], most: int | None = None) -> str:
    """The messages as plain text, each part cut to `most` characters."""
    lines = []
    for message in messages:
        if isinstance(message, Reply):
            lines += [f"## Agent\n{clip(message.text, most)}"] if message.text else []
            lines += [f"## Call: {call.name}\n{clip(call.arguments, most)}" for call in message.calls]
        elif isinstance(message, ToolMessage):
            lines.append(f"## Result\n{clip(message.text, most)}")
        else:
            lines.append(f"## User or harness\n{clip(message.text, most)}")
    return "\n".join(lines)
