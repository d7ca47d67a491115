"""The loopback that a run's sandboxes share, and the ports of this machine that are let into it."""

import asyncio
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from terret.workspace.sandbox.layout import Layout
from terret.workspace.sandbox.proxy import Proxy
from terret.workspace.sandbox.relay import Doorway, splice


class Loopback:
    def __init__(self) -> None:
        self.namespace: int | None = None
        self._doors: dict[int, Doorway] = {}
        self._holders: Counter[int] = Counter()
        self._own_listeners: set[str] = set()

    def missing(self, ports: Iterable[int]) -> list[int]:
        """The ports on which a new sandbox has to listen."""
        return [port for port in ports if self.namespace is None or port not in self._doors]

    def adopt(self, handles: list[tuple[str, int]], layout: Layout, proxy: Proxy) -> Callable[[], None]:
        """Serve what a new sandbox handed out. Returns what to call when that sandbox closes."""
        broker = None
        for name, fd in handles:
            if name == "network":
                self.forget()
                self.namespace = fd
            elif name == "questions":
                from terret.workspace.sandbox.broker import Broker

                broker = Broker(fd, layout, {proxy.port, *layout.ports}, self._own_listeners, proxy.refuse)
            elif port := int(name.removeprefix("port:")):
                self._doors.setdefault(port, Doorway(_forward)).listen(socket.socket(fileno=fd))
            else:
                proxy.listen(socket.socket(fileno=fd))
        self._holders.update(layout.ports)

        def leave() -> None:
            if broker:
                broker.close()
            self._holders -= Counter(layout.ports)
            for port in [port for port in self._doors if not self._holders[port]]:
                self._doors.pop(port).close()

        return leave

    def forget(self) -> bool:
        """Let the next sandbox have a new loopback. False if it would have anyway."""
        if self.namespace is None:
            return False
        os.close(self.namespace)
        self.namespace = None
        return True


async def _forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    port = writer.get_extra_info("sockname")[1]
    for host in ("127.0.0.1", "::1"):
        with suppress(OSError):
            return await splice(reader, writer, *await asyncio.open_connection(host, port))
    return None
