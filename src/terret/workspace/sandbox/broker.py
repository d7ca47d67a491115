"""Answers the seccomp filter: a command may connect to its run's own servers, and to what was granted."""

import asyncio
import errno
import fcntl
import ipaddress
import os
import select
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress

from terret.workspace.sandbox import machine, seccomp
from terret.workspace.sandbox.inside.linux import call
from terret.workspace.sandbox.layout import Layout, within

_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x40082102
_GO_AHEAD = 1


class Broker:
    def __init__(
        self, questions: int, layout: Layout, ports: set[int], own: set[str], refuse: Callable[[str], None]
    ) -> None:
        self._questions = questions
        self._layout = layout
        self._ports = ports
        self._own = own  # inodes of the sockets on which this run's commands listen
        self._refuse = refuse
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(questions, self._take)

    def close(self) -> None:
        self._loop.remove_reader(self._questions)
        os.close(self._questions)

    def _take(self) -> None:
        waiting = select.poll()
        waiting.register(self._questions, select.POLLIN)
        events = sum(event for _, event in waiting.poll(0))
        if events & select.POLLHUP:
            self._loop.remove_reader(self._questions)
        elif events & select.POLLIN:
            question = bytearray(80)
            with suppress(OSError):  # the caller was killed meanwhile
                fcntl.ioctl(self._questions, _RECEIVE, question)
                # A connection can block, for as long as its server's queue is full.
                arguments = (os.dup(self._questions), bytes(question))
                threading.Thread(target=self._answer, args=arguments, daemon=True).start()

    def _answer(self, questions: int, question: bytes) -> None:
        ticket, thread, number, fd, pointer, size = struct.unpack("QI4xi12xi4xQI28x", question)
        error = flags = 0
        try:
            if number == seccomp.LISTEN:
                self._own.add(str(os.stat(f"/proc/{thread}/fd/{fd}").st_ino))
                flags = _GO_AHEAD
            else:
                with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
                    address = os.pread(memory.fileno(), min(size, 128), pointer)
                fcntl.ioctl(questions, _STILL_VALID, struct.pack("Q", ticket))
                flags = self._connect(thread, fd, address)
        except OSError as failure:
            error = failure.errno or errno.EACCES
        except (ValueError, OverflowError, struct.error):
            error = errno.EINVAL
        with suppress(OSError):
            fcntl.ioctl(questions, _SEND, struct.pack("QqiI", ticket, 0, -error, flags))
        os.close(questions)

    def _connect(self, thread: int, fd: int, address: bytes) -> int:
        """Connect in the caller's place, so that it cannot swap the address after the check."""
        with ExitStack() as opened:
            family = struct.unpack_from("H", address)[0]
            if family in (socket.AF_INET, socket.AF_INET6):
                host = address[4:8] if family == socket.AF_INET else address[8:24]
                self._check_port(loopback_port(host, address[2:4]))
            elif family == socket.AF_UNIX and address[2:3] == b"\0":
                self._check_own(machine.unix_sockets().get(os.fsdecode(address[2:]).replace("\0", "@")))
            elif family == socket.AF_UNIX:
                path = os.path.join(f"/proc/{thread}/cwd", os.fsdecode(address[2:].partition(b"\0")[0]))
                target = os.open(path, os.O_PATH)
                opened.callback(os.close, target)
                self._check_path(os.readlink(f"/proc/self/fd/{target}"))
                address = address[:2] + f"/proc/self/fd/{target}\0".encode()
            elif family != socket.AF_UNSPEC:
                raise OSError(errno.EACCES, "not a TCP or Unix socket")
            with open(f"/proc/{thread}/status", "rb") as status:
                process = next(int(line[5:]) for line in status if line.startswith(b"Tgid:"))
            try:
                borrowed = seccomp.borrow(process, fd)
            except OSError:
                if seccomp.can_borrow():
                    raise
                return _GO_AHEAD  # a container's own filter forbids it; the report names the race
            opened.callback(os.close, borrowed)
            call("connect", borrowed, address, len(address))
            return 0

    def _check_port(self, port: int) -> None:
        if port not in self._ports:
            listeners = machine.tcp_listeners().get(port)
            if listeners and not listeners <= self._own:
                self._loop.call_soon_threadsafe(self._refuse, f"127.0.0.1:{port}")
                listeners = None
            self._check_own(listeners)

    def _check_path(self, path: str) -> None:
        if not any(within(path, granted) for granted in self._layout.sockets) and not (
            self._layout.may_write(path)
        ):
            raise OSError(errno.EACCES, "not granted")

    def _check_own(self, listeners: set[str] | None) -> None:
        if not listeners or not listeners & self._own:
            raise OSError(errno.ECONNREFUSED, "not this run's server")


def loopback_port(packed_host: bytes, packed_port: bytes) -> int:
    host = ipaddress.ip_address(packed_host)
    host = getattr(host, "ipv4_mapped", None) or host
    if not (host.is_loopback or host.is_unspecified):
        raise OSError(errno.ENETUNREACH, "no network")
    return int.from_bytes(packed_port)
