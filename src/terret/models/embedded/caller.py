"""A worker thread's line to the coroutine that awaits it."""

import asyncio
import threading
from collections.abc import Callable

from terret.core.messages import Delta, DeltaKind


class AbandonedError(Exception):
    """Nobody waits for this work any more."""


class Caller:
    def __init__(self, on_delta: Callable[[Delta], None]) -> None:
        self._on_delta = on_delta
        self._loop = asyncio.get_running_loop()
        self._gone = threading.Event()

    def leave(self) -> None:
        self._gone.set()

    def check(self) -> None:
        if self._gone.is_set():
            raise AbandonedError

    def send(self, kind: DeltaKind, text: str) -> None:
        self.check()
        if text:
            self._loop.call_soon_threadsafe(self._deliver, Delta(kind, text))

    def _deliver(self, delta: Delta) -> None:
        if not self._gone.is_set():
            self._on_delta(delta)
