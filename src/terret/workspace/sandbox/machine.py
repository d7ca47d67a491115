"""What Linux says about this machine. Elsewhere, the answers are empty."""

import os


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def namespaces_look_free() -> bool:
    """True if nothing that is known to forbid user namespaces is in force. Otherwise only a trial tells."""
    limit = _read("/proc/sys/user/max_user_namespaces").strip()
    return (
        limit not in ("", "0")
        and _read("/proc/sys/kernel/unprivileged_userns_clone").strip() != "0"
        and _read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").strip() != "1"
        and "Seccomp:\t0\n" in (status := _read("/proc/self/status"))
        and "NoNewPrivs:\t0\n" in status
        and _read("/proc/self/uid_map").split() == ["0", "0", "4294967295"]
        and " /proc/sys " not in (mounts := _read("/proc/self/mounts"))
        and " / " in mounts  # a chroot has no such line
    )


def tcp_listeners() -> dict[int, set[str]]:
    """The inodes of the sockets that listen, by port."""
    found: dict[int, set[str]] = {}
    for table in ("tcp", "tcp6"):
        for line in _read(f"/proc/net/{table}").splitlines()[1:]:
            fields = line.split()
            if fields[3] == "0A":
                found.setdefault(int(fields[1].rpartition(":")[2], 16), set()).add(fields[9])
    return found


def unix_sockets() -> dict[str, set[str]]:
    """The inodes of the sockets that have a name, by name. An abstract name starts with @."""
    found: dict[str, set[str]] = {}
    for line in _read("/proc/net/unix").split("\n")[1:]:
        if len(fields := line.split(None, 7)) == 8:
            found.setdefault(fields[7], set()).add(fields[6])
    return found
