"""Terret's end of a socket to a supervisor or a keeper. What arrives on it is not trusted."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import Any

from terret.workspace.sandbox.inside import wire


async def readable(fd: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(fd, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(fd)


class Channel:
    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        self._end = end
        self._unread = b""

    async def send(self, order: dict[str, Any], *fds: int) -> None:
        data = wire.encode(order)
        sent = self._end.sendmsg([data], wire.attach(list(fds)))
        if sent < len(data):
            await asyncio.get_running_loop().sock_sendall(self._end, data[sent:])

    async def handles(self) -> list[tuple[str, int]] | None:
        """The named descriptors that a supervisor sends when it is ready; None if it died first."""
        await readable(self._end.fileno())
        try:
            data, fds = wire.read(self._end, 8192)
        except OSError:
            return None
        return list(zip(data.decode().split()[1:], fds, strict=True)) if data else None

    async def reply(self) -> tuple[bytes, int]:
        """A keeper's next word and number. The word is empty once it is gone."""
        with suppress(OSError, ValueError):
            while b"\n" not in self._unread and len(self._unread) < 256:
                more = await asyncio.get_running_loop().sock_recv(self._end, 256)
                if not more:
                    break
                self._unread += more
            line, _, self._unread = self._unread.partition(b"\n")
            word, number = line.split()
            return word, int(number)
        return b"", 0

    def is_open(self) -> bool:
        """For a channel on which nothing is expected."""
        try:
            os.read(self._end.fileno(), 1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def hang_up(self) -> None:
        with suppress(OSError):
            self._end.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._end.close()
