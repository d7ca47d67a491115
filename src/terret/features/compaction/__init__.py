"""Makes a new epoch fit: first old results move out to files, then the old exchanges are summarised.

What must survive is rebuilt from the run's state, word for word. It is never left to the summary.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from terret.core.errors import ContextFullError, ModelError
from terret.core.events import EpochCause, EpochOpened
from terret.core.memos import Slice
from terret.core.messages import Message, Reply, Request, UserMessage
from terret.core.ports import Checkpoints
from terret.core.setup import Role
from terret.core.tokens import BYTES_PER_TOKEN, message_tokens, prefix_tokens, text_tokens
from terret.engine.slots import Consult, Feature
from terret.features.compaction.archive import Archive, clip, transcript
from terret.kernel.conversation import compaction_threshold, token_ratio, usable_window
from terret.kernel.state import State

# Shares of the room that the prefix leaves under the threshold.
_RECENT = 0.15  # the latest exchanges, kept as they are
_ENOUGH = 0.45  # if moving results out gets this low, nothing is summarised
_RECORD = 0.4  # what the summarising model is shown
_SUMMARY = 0.15
_MOST_SUMMARY_TOKENS = 2500
_MOST_FILES = 200
_LAST_SUMMARY = Slice("compaction.summary", str)
_HEADING = "[harness] Earlier messages were summarised to save room."


class Compactor:
    def __init__(self, features: Sequence[Feature], checkpoints: Checkpoints, folder: Path) -> None:
        self._features = features
        self._checkpoints = checkpoints
        self._archive = Archive(folder)

    async def __call__(self, state: State, draft: EpochOpened, consult: Consult) -> EpochOpened:
        fixed = prefix_tokens(draft.system, draft.tools) + sum(map(text_tokens, state.unsent))
        room = int(compaction_threshold(state) / token_ratio(state)) - fixed
        forced = draft.cause in (EpochCause.COMPACTION, EpochCause.OVERFLOW)
        epoch = draft
        if draft.window and (forced or _size(draft.window) > room):
            epoch = await self._shrink(state, draft, max(room, 0), consult)
        no_smaller = draft.cause is EpochCause.OVERFLOW and _size(epoch.window) >= _size(draft.window)
        if no_smaller or fixed + _size(epoch.window) > usable_window(state):
            raise ContextFullError(_what_fills(state, epoch))
        return epoch

    async def _shrink(self, state: State, draft: EpochOpened, room: int, consult: Consult) -> EpochOpened:
        old, recent = _split(draft.window, int(room * _RECENT))
        if _size(recent) > room * _ENOUGH:
            results = max(1, len(recent) - 1)
            recent = [self._archive.move_out(message, int(room * _ENOUGH) // results) for message in recent]
        window = [*map(self._archive.move_out, old), *recent]
        has_old_work = any(isinstance(message, Reply) for message in old)
        if _size(window) <= room * _ENOUGH or (not has_old_work and _size(window) <= room):
            return msgspec.structs.replace(
                draft, window=tuple(window), detail="moved old results out to files"
            )
        if _size(recent) > room * (1 - _ENOUGH):
            old, recent = list(draft.window), []
        summary = await self._summarise(state, old, room, consult)
        opening = await self._opening(state, summary, self._archive.store(transcript(old)))
        return msgspec.structs.replace(
            draft,
            window=(UserMessage(opening), *recent),
            memos=(_LAST_SUMMARY.put(summary),),
            detail=f"summarised {len(old)} messages",
        )

    async def _summarise(self, state: State, old: Sequence[Message], room: int, consult: Consult) -> str:
        tokens = max(100, min(_MOST_SUMMARY_TOKENS, int(room * _SUMMARY)))
        record = _record(old, max(500, int(room * _RECORD)))
        earlier = _LAST_SUMMARY.get(state.memos)
        text = f"# The task\n{clip(state.contract.goal, 2000)}\n"
        text += (f"# Earlier summary\n{earlier}\n" if earlier else "") + f"# Record\n{record}"
        system = Path(__file__).with_name("summary.md").read_text("utf-8").format(words=tokens // 2)
        try:
            summary = await consult(Role.SUMMARY, Request(system=system, messages=[UserMessage(text)]))
        except ModelError:
            summary = ""
        # With no summary the work can still go on, from the end of the record and the file that has it all.
        return clip(
            summary.strip() or f"{earlier or ''}\n{_record(old, tokens)}", _characters(record, tokens)
        )

    async def _opening(self, state: State, summary: str, record: Path) -> str:
        said = [text for text in state.user_messages if text not in state.unsent]
        parts = [f"{_HEADING} They are whole in {record}"]
        parts += [
            f"# The user's {'later message' if index else 'task'}\n{text}" for index, text in enumerate(said)
        ]
        parts += [feature.keep(state) for feature in self._features]
        parts += ["# Decided by the user\n" + "\n".join(state.approvals)] if state.approvals else []
        if state.verdict and state.verdict.feedback:
            parts.append(f"# Why the last claim of done was sent back\n{clip(state.verdict.feedback, 1500)}")
        parts += [await self._changed_files(state), f"# Summary of your work so far\n{summary}"]
        return "\n\n".join(filter(None, parts))

    async def _changed_files(self, state: State) -> str:
        if state.base is None:
            return ""
        changes = await self._checkpoints.changes(state.base.start, await self._checkpoints.take())
        lines = [f"{change.kind} {change.path}" for change in changes]
        if len(lines) > _MOST_FILES:
            lines[_MOST_FILES:] = [f"The whole list is in {self._archive.store(chr(10).join(lines))}"]
        return "\n".join(["# Files changed so far", *lines]) if lines else ""


def _size(messages: Sequence[Message]) -> int:
    return sum(map(message_tokens, messages))


def _characters(sample: str, tokens: int) -> int:
    """How many characters like those of `sample` make so many tokens."""
    return tokens * BYTES_PER_TOKEN * len(sample) // max(1, len(sample.encode()))


def _split(window: Sequence[Message], tokens: int) -> tuple[list[Message], list[Message]]:
    """Cut before a reply, so that no call is parted from its result. The last exchange is always recent."""
    cut, size = len(window), 0
    for index in range(len(window) - 1, 0, -1):
        size += message_tokens(window[index])
        if size > tokens and cut < len(window):
            break
        if isinstance(window[index], Reply):
            cut = index
    return list(window[:cut]), list(window[cut:])


def _record(messages: Sequence[Message], tokens: int) -> str:
    """A transcript of about this size. Long parts are cut first, then the oldest."""
    messages = [message for message in messages if not message.text.startswith(_HEADING)]
    most = 4000
    while text_tokens(text := transcript(messages, most)) > tokens and most > 150:
        most = most * 3 // 4
    return text[-_characters(text, tokens) :]


def _what_fills(state: State, epoch: EpochOpened) -> str:
    assert state.model is not None
    parts = {
        "instructions and project rules": text_tokens(epoch.system),
        "tool descriptions": prefix_tokens("", epoch.tools),
        "the goal, your messages and other text that must be kept": _size(epoch.window)
        + sum(map(text_tokens, state.unsent)),
    }
    listed = "; ".join(f"{name}: {size:,}" for name, size in sorted(parts.items(), key=lambda part: -part[1]))
    limit = (
        "was refused as too long"
        if epoch.cause is EpochCause.OVERFLOW
        else f"does not fit a window of {usable_window(state):,} tokens"
    )
    return (
        f"The context {limit}, and compaction cannot shrink it further. In tokens, about: {listed}. "
        "Shorten the largest, or resume with a larger --context-window or another --model."
    )
