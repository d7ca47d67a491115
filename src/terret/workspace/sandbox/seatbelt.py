"""The Seatbelt back end for macOS: a profile for sandbox-exec, in which the last rule that matches holds."""

import os
import sys
from typing import TYPE_CHECKING

from terret.core.errors import UsageError
from terret.core.sandbox import SandboxReport
from terret.workspace.sandbox.backend import HERE, Backend, Launch, supervisor_argv

if TYPE_CHECKING:
    from terret.workspace.sandbox.layout import Layout

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read*)
(allow signal process-info* (target same-sandbox))
(allow user-preference-read)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
(allow system-socket (socket-domain AF_UNIX))"""
_DEVICES = """(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx") (subpath "/dev/fd")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))"""


class Seatbelt(Backend):
    report = SandboxReport(
        backend="seatbelt",
        confines_writes=True,
        guards_paths=True,
        hides_secrets=True,
        blocks_network=True,
        binds_views=False,
        gaps=(
            "The Seatbelt back end has not been tested on a Mac.",
            "Commands can reach every port on this machine's loopback.",
            "A process that leaves its process group can outlive the run, still confined.",
        ),
    )

    def __init__(self) -> None:
        if not os.access(_PROGRAM, os.X_OK):
            raise UsageError(
                f"Seatbelt needs {_PROGRAM}, which is missing. Choose none in a throwaway machine."
            )

    def launch(self, layout: "Layout") -> Launch:
        return Launch(argv=[_PROGRAM, "-p", profile(layout), *supervisor_argv()])


def profile(layout: "Layout") -> str:
    from terret.workspace.sandbox.layout import Access, parents
    from terret.workspace.sandbox.mounts import kept_files

    own = [path for path in (HERE, os.path.realpath(sys.base_prefix)) if layout.access(path) is Access.HIDDEN]
    regions = dict.fromkeys(own, Access.READ) | layout.regions | kept_files(layout)
    rules = [_BASE]
    pinned: set[str] = set()
    passed: set[str] = set()
    for path in sorted(regions):  # a folder comes before all that it holds
        access, tree = regions[path], f"(subpath {_quote(path)})"
        if access is Access.HIDDEN:
            rules.append(f"(deny file-read* file-write* network-bind network-outbound {tree})")
        elif access is Access.READ:
            rules += [f"(allow file-read* {tree})", f"(deny file-write* {tree})"]
        else:
            rules.append(f"(allow file-read* file-write* network-bind network-outbound {tree})")
        if access is not Access.WRITE:
            pinned.update(filter(layout.may_write, parents(path)))
        if access is not Access.HIDDEN:
            passed.update(folder for folder in parents(path) if layout.access(folder) is Access.HIDDEN)
    # Rules go by name, so renaming a folder would carry the paths in it away from theirs.
    rules += [f"(deny file-write-unlink (literal {_quote(path)}))" for path in sorted(pinned)]
    rules += [f"(allow file-read-metadata (literal {_quote(path)}))" for path in sorted(passed)]
    rules += [f"(allow network-outbound (subpath {_quote(path)}))" for path in layout.sockets]
    return "\n".join([*rules, _DEVICES])


def _quote(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
