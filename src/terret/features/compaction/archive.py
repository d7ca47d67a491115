"""Moves text out of the window into files that the model can read back."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from terret.core.errors import MachineError
from terret.core.messages import Message, Reply, ToolMessage
from terret.core.tokens import BYTES_PER_TOKEN, message_tokens

_POINTER = re.compile(r"\[Moved out: [\d,]+ characters\. Read .+\.txt\]")
_IN_PART = "Its start and end follow. Read or grep that file for the rest, a few lines at a time.\n"
_NO_IMAGE = "[The image was moved out for lack of room.] "
_SHORT_TOKENS = 100  # a path in its place would save too little
_GAP = " [...] "


class Archive:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def store(self, text: str) -> Path:
        """Named by content, so that doing it again after a crash changes nothing."""
        data = text.encode(errors="replace")
        path = self._folder / f"{hashlib.sha256(data).hexdigest()[:10]}.txt"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
        except OSError as error:
            raise MachineError(f"Cannot write {path} ({error.strerror}). Free some disk space.") from error
        return path

    def move_out(self, message: Message, tokens: int = 0) -> Message:
        """A longer result gives way to its file's path, and as much of its head and tail as fits."""
        most = max(tokens, _SHORT_TOKENS)
        if not isinstance(message, ToolMessage) or message_tokens(message) <= most:
            return message
        if message.images:
            return self.move_out(replace(message, text=_NO_IMAGE + message.text, images=()), tokens)
        pointer, _, text = message.text.partition("\n")
        if _POINTER.fullmatch(pointer) and text.startswith(_IN_PART):
            text = text.removeprefix(_IN_PART)
        else:
            text = message.text
            pointer = f"[Moved out: {len(text):,} characters. Read {self.store(text)}]"
        opening = f"{pointer}\n{_IN_PART}"
        spare = tokens - message_tokens(replace(message, text=opening)) - 1
        return replace(message, text=opening + clip(text, spare) if spare > len(_GAP) else pointer)

    def squeeze(self, messages: Sequence[Message], tokens: int) -> list[Message]:
        """Cut the longest results to one size, so that the messages hold about so many tokens in all."""
        sizes = sorted(message_tokens(one) for one in messages if isinstance(one, ToolMessage))
        spare = tokens - sum(map(message_tokens, messages)) + sum(sizes)
        for done, size in enumerate(sizes):
            share = spare // (len(sizes) - done)
            if size > share:
                return [self.move_out(message, share) for message in messages]
            spare -= size
        return list(messages)


def clip(text: str, tokens: int | None) -> str:
    """The head and the tail. It counts in bytes, as estimates do, so Chinese takes no more than its share."""
    data = text.encode(errors="replace")
    if tokens is None or len(data) <= tokens * BYTES_PER_TOKEN:
        return text
    most = max(0, tokens * BYTES_PER_TOKEN - len(_GAP))
    head, tail = data[: most * 2 // 3], data[len(data) - most // 3 :]
    return head.decode(errors="ignore") + _GAP + tail.decode(errors="ignore")


def transcript(messages: Sequence[Message], most: int | None = None) -> str:
    """The messages as plain text, each part cut to `most` tokens."""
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


def abridged(messages: Sequence[Message], tokens: int) -> str:
    """A transcript of at most this size. Long parts are cut first, then the oldest."""
    most, size = tokens, tokens * BYTES_PER_TOKEN
    while len(data := transcript(messages, most).encode(errors="replace")) > size and most > 40:
        most = most * 3 // 4
    return data[max(0, len(data) - size) :].decode(errors="ignore")
