"""The filter that stands in for a network namespace: stream sockets only, and each connection asked."""

import errno
import os
import struct

from terret.workspace.sandbox.inside.linux import call

_MACHINE = os.uname().machine
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7, "riscv64": 0xC00000F3}
_SECCOMP, _SOCKET, _SOCKETPAIR, LISTEN, _CONNECT, _SENDTO, _SENDMSG, _SENDMMSG = (
    (317, 41, 53, 50, 42, 44, 46, 307) if _MACHINE == "x86_64" else (277, 198, 199, 201, 203, 206, 211, 269)
)
_IO_URING_SETUP, _PIDFD_OPEN, _PIDFD_GETFD = 425, 434, 438
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
_UNIX, _INET, _INET6, _NETLINK, _STREAM, _DATAGRAM, _TCP, _FAST_OPEN = 1, 2, 10, 16, 1, 2, 6, 0x20000000


def network_filter() -> tuple[int, bytes]:
    """The number of the seccomp call, and the program for it."""

    def argument(index: int) -> tuple[int, int, str, str]:
        return _LOAD, 16 + 8 * index, "", ""

    # A string is a label. A step is an operation, its operand, and where to go if true and if false.
    program: list[str | tuple[int, int, str, str]] = [
        (_LOAD, 4, "", ""),
        (_IF_EQUAL, _ARCHITECTURES[_MACHINE], "", "absent"),
        (_LOAD, 0, "", ""),
        (_IF_AT_LEAST, 0x40000000, "absent", ""),  # x32 has other numbers for the same calls
        (_IF_EQUAL, _IO_URING_SETUP, "absent", ""),  # its connections would pass unseen
        (_IF_EQUAL, _CONNECT, "ask", ""),
        (_IF_EQUAL, LISTEN, "ask", ""),
        (_IF_EQUAL, _SOCKET, "socket", ""),
        (_IF_EQUAL, _SOCKETPAIR, "socket", ""),
        (_IF_EQUAL, _SENDTO, "flags last", ""),
        (_IF_EQUAL, _SENDMMSG, "flags last", ""),
        (_IF_EQUAL, _SENDMSG, "", "allow"),
        argument(2),
        (_IF_ANY_BIT, _FAST_OPEN, "refuse", "allow"),
        "flags last",
        argument(3),
        (_IF_ANY_BIT, _FAST_OPEN, "refuse", "allow"),
        "socket",
        argument(0),
        (_IF_EQUAL, _NETLINK, "allow", ""),
        (_IF_EQUAL, _INET, "internet", ""),
        (_IF_EQUAL, _INET6, "internet", ""),
        (_IF_EQUAL, _UNIX, "", "refuse"),
        argument(1),
        (_IF_ANY_BIT, _DATAGRAM, "refuse", "allow"),  # a datagram names its address without connecting
        "internet",
        argument(1),
        (_AND, 0xF, "", ""),
        (_IF_EQUAL, _STREAM, "", "refuse"),
        argument(2),
        (_IF_EQUAL, 0, "allow", ""),
        (_IF_EQUAL, _TCP, "allow", "refuse"),
        "allow",
        (_RETURN, _ALLOW, "", ""),
        "ask",
        (_RETURN, _ASK, "", ""),
        "refuse",
        (_RETURN, _FAIL | errno.EACCES, "", ""),
        "absent",
        (_RETURN, _FAIL | errno.ENOSYS, "", ""),
    ]
    steps: list[tuple[int, int, str, str]] = []
    places = {}
    for entry in program:
        if isinstance(entry, str):
            places[entry] = len(steps)
        else:
            steps.append(entry)
    code = b""
    for following, (operation, operand, *branches) in enumerate(steps, 1):
        jumps = [places[label] - following if label else 0 for label in branches]
        code += struct.pack("HBBI", operation, *jumps, operand)
    return _SECCOMP, code


def borrow(pid: int, fd: int) -> int:
    """A copy of another process's descriptor."""
    process = call("syscall", _PIDFD_OPEN, pid, 0)
    try:
        return call("syscall", _PIDFD_GETFD, process, fd, 0)
    finally:
        os.close(process)


def can_borrow() -> bool:
    with open(os.devnull) as sample:
        try:
            os.close(borrow(os.getpid(), sample.fileno()))
        except OSError:
            return False
    return True
