"""The one way that a run's state changes: store the event, then fold it, then show it."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from terret.core.events import Event
from terret.core.journal import RunJournal
from terret.engine.parts import Observer
from terret.kernel.fold import fold
from terret.kernel.state import State

T = TypeVar("T")


class Recorder:
    def __init__(self, journal: RunJournal, state: State, observer: Observer) -> None:
        self._journal = journal
        self.state = state
        self.observer = observer

    def record(self, *events: Event, durable: bool = False) -> None:
        stamped = [_stamped(event) for event in events]
        self._journal.append(stamped, durable=durable)
        for event in stamped:
            self._apply(event)

    def record_unless_mail(self, event: Event) -> None:
        event = _stamped(event)
        if self._journal.append_unless_mail(event):
            self._apply(event)

    def record_in_memory(self, event: Event) -> None:
        """For the stop that reports a journal that cannot be written."""
        self._apply(_stamped(event))

    def collect_mail(self) -> None:
        for event in self._journal.collect_mail(time.time()):
            self._apply(event)

    def _apply(self, event: Event) -> None:
        fold(self.state, event)
        self.observer.on_event(event, self.state)


def _stamped(event: Event) -> Event:
    return msgspec.structs.replace(event, at=time.time())


def redacted(value: T, redact: Callable[[str], str]) -> T:
    """`value` with `redact` applied to all its text, which is also made valid Unicode."""
    return _walk(value, redact)  # type: ignore[no-any-return]


def _walk(value: Any, redact: Callable[[str], str]) -> Any:
    if type(value) is str:
        return redact(value if value.isascii() else value.encode(errors="replace").decode())
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        return type(value)(**{name: _walk(part, redact) for name, part in fields.items()})
    if isinstance(value, tuple | list):
        return type(value)(_walk(part, redact) for part in value)
    if isinstance(value, dict):
        return {name: _walk(part, redact) for name, part in value.items()}
    return value
