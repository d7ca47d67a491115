"""Says what the sandbox refused, and which grant would help.

Output only raises a suspicion. Each hint is checked against the confinement and this machine, so that
an ordinary failure gets none.
"""

import os
import re
import signal
import stat
from collections.abc import Iterator, Mapping

from msgspec import Struct

from terret.core.sandbox import SandboxReport
from terret.workspace.sandbox import machine
from terret.workspace.sandbox.hosts import matches
from terret.workspace.sandbox.layout import Access, Layout, parents, within

_MOST_HINTS = 6
_DENIAL = re.compile(
    r"(read-only file ?system|EROFS)|(resource busy|EBUSY)|EACCES"
    r"|(?:[:\]] |\()(?:permission denied|operation not permitted)",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""(?<!\w)['"`‘]([^'"`’\n]+)['"`’]""")
_BARE = re.compile(r"([^\s'\"`‘’:]+)(?=: (?i:read-only file|permission denied|operation not|device or res))")
_ABSOLUTE = re.compile(r"(?<![\w/.:])/[\w.@+/-]*\w")
_NO_CONNECTION = re.compile(r"refused|(n't|not|failed to|unable to) connect|connection.*fail", re.IGNORECASE)
_ABOUT_NETWORK = re.compile(
    r"403|forbidden|proxy|tunnel|connect|network|fetch|download|http|resol|no matching distribution",
    re.IGNORECASE,
)
_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1\]?|\bport|-p)\W{1,4}(?:port\W)?(\d{2,5})\b", re.IGNORECASE)
_NO_ROUTE = re.compile(
    r"Temporary failure in name resolution|Network is unreachable|\bEAI_AGAIN\b|\bENETUNREACH\b",
    re.IGNORECASE,
)
_NO_MEMORY = re.compile(
    r"MemoryError|out of memory|cannot allocate|bad_alloc|allocation.*failed", re.IGNORECASE
)
_INSTALLERS = {
    "uv": r"\buvx?\b",
    "pip": r"(?<!uv )\bpip3? +(install|download|wheel)\b",
    "npm": r"\bnpm +(install|i|ci|add|update|view|exec)\b|\bnpx\b",
    "cargo": r"\bcargo\b",
}


class Evidence(Struct, frozen=True, kw_only=True):
    script: str
    output: str
    code: int | None
    refused: list[str]  # the addresses that the sandbox turned away meanwhile


def explain(
    evidence: Evidence, layout: Layout, report: SandboxReport, environ: Mapping[str, str]
) -> tuple[str, ...]:
    hints = [*_hosts(evidence, layout), *_limits(evidence, layout)]
    if report.confines_writes:
        hints += _paths(evidence, layout, report)
    if report.blocks_network and evidence.code != 0:
        hints += _connections(evidence, layout)
    if evidence.code != 0:
        hints += _variables(evidence, layout, environ)
    if report.binds_views and evidence.code != 0 and "No such file" in evidence.output:
        hints += _unseen(evidence, layout)
    return tuple(dict.fromkeys(hints))[:_MOST_HINTS]


def _hosts(evidence: Evidence, layout: Layout) -> Iterator[str]:
    confinement = layout.confinement
    for address in evidence.refused:
        host, _, port = address.rpartition(":") if re.search(r":\d+$", address) else (address, "", "443")
        said = evidence.output
        if evidence.code and said.strip() and host not in said and not _ABOUT_NETWORK.search(said):
            continue  # such as telemetry, from a command that failed for reasons of its own
        if any(matches(pattern, host.strip("[]"), int(port)) for pattern in confinement.denied_hosts):
            yield f"The sandbox refused {address}, which a rule of this run bars."
            continue
        if host in ("localhost", "127.0.0.1", "[::1]"):
            yield _port_hint(int(port))
            continue
        tools = [tool for tool, use in _INSTALLERS.items() if re.search(use, evidence.script)]
        tools = [tool for tool in tools if tool not in confinement.installers]
        grant = f"install({tools[0]}), or net({address})," if tools else f"net({address})"
        yield f"The sandbox refused a connection to {address}. The grant {grant} would allow it."


def _port_hint(port: int) -> str:
    return (
        f"Port {port} of this machine is outside the sandbox. The grant net(127.0.0.1:{port}) would open it."
    )


def _connections(evidence: Evidence, layout: Layout) -> Iterator[str]:
    output = evidence.output
    if _NO_CONNECTION.search(output):
        named = {int(port) for port in _PORT.findall(f"{evidence.script}\n{output}")} - set(layout.ports)
        yield from map(_port_hint, sorted(named & set(machine.tcp_listeners() if named else ())))
    if re.search("connect|socket", output, re.IGNORECASE):
        for path in dict.fromkeys(_ABSOLUTE.findall(f"{evidence.script}\n{output}")[:200]):
            if _is_socket(path) and not any(within(os.path.realpath(path), each) for each in layout.sockets):
                yield f"The socket {path} is outside the sandbox. The grant socket({path}) would open it."
    if _NO_ROUTE.search(output) and not evidence.refused:
        yield (
            "The sandbox has no direct network. A program reaches a host only through the proxy in "
            "HTTPS_PROXY, and with the grant net(HOST)."
        )


def _paths(evidence: Evidence, layout: Layout, report: SandboxReport) -> Iterator[str]:
    if evidence.code == 126 or not _DENIAL.search(evidence.output):  # 126: a file that cannot be run
        return
    denials = [(line, found) for line in evidence.output.split("\n") if (found := _DENIAL.search(line))]
    for line, denial in denials[:20]:
        line = line[max(denial.start() - 500, 0) : denial.end() + 500]
        for name in _QUOTED.findall(line) or _BARE.findall(line) or _ABSOLUTE.findall(line):
            path = os.path.realpath(os.path.join(layout.root, name))
            access, shown = layout.access(path), _short(path, layout)
            if access is Access.HIDDEN and os.path.lexists(path) and evidence.code != 0:
                yield f"{shown} is hidden from commands in this run."
            elif _is_write_refused(path, denial, layout, report):
                glob = _short(os.path.join(path, "**"), layout) if os.path.isdir(path) else shown
                if re.search(r"/\.git/(config|hooks)\b", path):
                    yield f"{shown} is read-only: no grant opens git's config or hooks."
                elif os.path.dirname(path) in ("/tmp", "/private/tmp") and not report.binds_views:
                    yield "/tmp is read-only in this sandbox. Use $TMPDIR, or the grant write(/tmp/**)."
                elif os.path.lexists(path):
                    yield f"The sandbox keeps {shown} read-only. The grant write({glob}) would open it."
                else:  # a rule can only bind to a folder, until the file exists
                    folder = path if re.search("mkdir|directory", line) else os.path.dirname(path)
                    glob = _short(os.path.join(folder, "**"), layout)
                    yield f"The sandbox cannot create {shown}. The grant write({glob}) would allow it."


def _unseen(evidence: Evidence, layout: Layout) -> Iterator[str]:
    lines = "\n".join(line for line in evidence.output.split("\n") if "No such file" in line)
    for path in dict.fromkeys(_ABSOLUTE.findall(lines)[:200]):
        region = next(each for each in (path, *parents(path)) if each in layout.regions)
        if region == "/" and path.startswith(("/tmp/", "/var/tmp/")) and os.path.exists(path):
            yield f"{path} is outside the sandbox's own temp folder. The grant read({path}) would show it."


def _is_write_refused(path: str, denial: re.Match[str], layout: Layout, report: SandboxReport) -> bool:
    access, source = layout.access(path), layout.source(path)
    if access is Access.WRITE or _is_socket(path) or within(path, "/proc") or within(path, "/dev"):
        return False
    if access is Access.CREATE and not os.path.lexists(source):
        return False
    if report.binds_views:  # mounts have errors of their own
        return bool(denial[1] or denial[2])
    # "Permission denied" is the sandbox's doing only where the user could have written.
    nearest = next(each for each in (source, *parents(source)) if os.path.lexists(each))
    return os.access(nearest, os.W_OK)


def _limits(evidence: Evidence, layout: Layout) -> Iterator[str]:
    limits, output, code = layout.confinement.limits, evidence.output, evidence.code
    if limits.cpu_seconds and (code == 128 + signal.SIGXCPU or "CPU time limit exceeded" in output):
        yield f"A process reached the limit of {limits.cpu_seconds} s of CPU time. Raise cpu_seconds."
    too_large = re.search("File too large|File size limit exceeded|EFBIG", output)
    if limits.file_mb and (code == 128 + signal.SIGXFSZ or too_large):
        yield f"A file reached the limit of {limits.file_mb} MB. Raise file_mb."
    if limits.memory_mb and code != 0 and _NO_MEMORY.search(output):
        yield f"A process reached the limit of {limits.memory_mb} MB of memory. Raise memory_mb."


def _variables(evidence: Evidence, layout: Layout, environ: Mapping[str, str]) -> Iterator[str]:
    for name in sorted(environ.keys() - layout.environ.keys()):
        word = re.escape(name)
        if re.search(rf"\b{word}\b", evidence.output) or re.search(rf"\$\{{?{word}\b", evidence.script):
            yield f"{name} looks like a secret, so it is withheld. The grant env({name}) would pass it on."


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def _short(path: str, layout: Layout) -> str:
    return os.path.relpath(path, layout.root) if within(path, layout.root) else path
