"""Learns where an installer gets its packages, by watching it fetch one.

The user's own copy of the tool runs in a sandbox from which the workspace is hidden, so only the
user's settings steer it. It downloads a small, well-known package and runs none of it. The hosts that
it asks for on the way are its registry's: the index, redirects and the download host alike.
"""

import asyncio
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from terret.core.errors import MachineError
from terret.core.sandbox import Command, Confinement
from terret.workspace.sandbox import environment
from terret.workspace.sandbox.backend import Backend
from terret.workspace.sandbox.cell import Cell
from terret.workspace.sandbox.folders import Folders
from terret.workspace.sandbox.hosts import matches
from terret.workspace.sandbox.job import Job
from terret.workspace.sandbox.layout import Layout, within
from terret.workspace.sandbox.loopback import Loopback
from terret.workspace.sandbox.output import Redactor
from terret.workspace.sandbox.proxy import Proxy

# Whatever a trial prints on a line of the form `registry = URL` counts as well.
_TRIALS = {
    "pip": """
        python3 -m pip --version || export PYTHONPATH=$(python3 -c 'import ensurepip, glob
print(*glob.glob(ensurepip.__path__[0] + "/_bundled/pip-*.whl"))')
        python3 -m pip download --quiet --no-cache-dir --no-deps --only-binary :all: --retries 1 iniconfig""",
    "uv": "uv pip install -q --no-cache --no-deps --no-build --no-python-downloads --target out iniconfig",
    "npm": "npm config list; npm pack --silent --ignore-scripts --fetch-retries 1 ms",
    "cargo": """
        printf '%s\\n' '[package]' 'name="a"' 'version="0.1.0"' '[lib]' 'path="a.rs"' '[workspace]' \
            '[dependencies]' 'cfg-if="1"' > Cargo.toml && touch a.rs && cargo fetch --quiet""",
}
_REGISTRY_LINE = re.compile(r'^"?(?:@[\w.-]+:)?registry"? = "?(https?)://([\w.-]+)(?::(\d+))?', re.MULTILINE)
_FETCHING = r"\b{}3?\b.*\b(install|i|add|sync|ci|download|fetch|lock|update)\b"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_TRIAL_SECONDS = 60

_Addresses = set[tuple[str, int]]


class Registries:
    def __init__(
        self, backend: Backend, folders: Folders, secrets: Sequence[str], environ: Mapping[str, str]
    ) -> None:
        self._backend = backend
        self._folders = folders
        self._secrets = secrets
        self._environ = environ
        self._trials: dict[str, asyncio.Task[None]] = {}
        self._known: dict[str, _Addresses] = {tool: set() for tool in _TRIALS}

    async def serve(self, confinement: Confinement, host: str, port: int) -> bool:
        """Whether one of the granted installers uses this address."""
        tools = [tool for tool in confinement.installers if tool in _TRIALS]
        while not any((host, port) in self._known[tool] for tool in tools):
            pending = [trial for tool in tools if not (trial := self._trial(tool, confinement)).done()]
            if not pending:
                return False
            await asyncio.wait(pending, timeout=0.02)  # the index is known before the trial ends
        return True

    async def local_ports(self, confinement: Confinement, script: str) -> list[int]:
        """The ports of mirrors on this machine. No proxy is asked for those, so they are needed up front."""
        tools = [tool for tool in confinement.installers if tool in _TRIALS]
        if needed := [
            self._trial(tool, confinement) for tool in tools if re.search(_FETCHING.format(tool), script)
        ]:
            await asyncio.wait(needed)
        return sorted({port for tool in tools for host, port in self._known[tool] if host in _LOOPBACK})

    async def close(self) -> None:
        unfinished = [self._trials.pop(tool) for tool, trial in list(self._trials.items()) if trial.cancel()]
        await asyncio.gather(*unfinished, return_exceptions=True)

    def _trial(self, tool: str, confinement: Confinement) -> asyncio.Task[None]:
        if tool not in self._trials:
            self._trials[tool] = asyncio.create_task(self._watch(tool, confinement))
        return self._trials[tool]

    async def _watch(self, tool: str, outer: Confinement) -> None:
        async def admit(host: str, port: int) -> bool | None:
            if any(matches(pattern, host, port) for pattern in outer.denied_hosts):
                return None
            self._known[tool].add((host, port))
            return True

        scratch = Path(self._folders.scratch, f"trial-{tool}")
        folders = Folders(scratch, scratch / "logs", scratch / "caches")
        loopback = Loopback()
        try:
            folders.make()
            layout = self._pristine(tool, outer, folders)
            cell = Cell(self._backend, layout, Proxy(admit, self._environ), loopback)
            await cell.start()
            try:
                output = await _run(cell, _TRIALS[tool])
            finally:
                await cell.close()
            for scheme, host, port in _REGISTRY_LINE.findall(output):
                await admit(host.lower(), int(port or (443 if scheme == "https" else 80)))
        except (MachineError, OSError):
            pass  # nothing was learned: the hosts will be refused, each with a hint that names it
        finally:
            loopback.forget()
            await asyncio.to_thread(folders.remove)

    def _pristine(self, tool: str, outer: Confinement, folders: Folders) -> Layout:
        changeable = (outer.root, *outer.writable, *outer.create_only, self._folders.caches)

        def is_safe(path: str) -> bool:
            return os.path.isabs(path) and not any(
                within(os.path.realpath(path), each) for each in changeable
            )

        env = environment.visible(self._environ, outer.variables, self._secrets)
        env["PATH"] = os.pathsep.join(filter(is_safe, env.get("PATH", os.defpath).split(os.pathsep)))
        for name in ("VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "NODE_OPTIONS", "BASH_ENV"):
            env.pop(name, None)
        os.makedirs(root := f"{folders.scratch}/work", exist_ok=True)
        hidden = (*outer.hidden, *(path for path in changeable if path != "/"))
        confinement = Confinement(root=root, writable=(root,), hidden=hidden, installers=(tool,))
        return Layout(confinement, folders, env, binds=self._backend.report.binds_views)


async def _run(cell: Cell, script: str) -> str:
    everything_by_proxy = {"NO_PROXY": "", "no_proxy": ""}
    job = Job(cell, Command(script=script, timeout=_TRIAL_SECONDS, env=everything_by_proxy), Redactor({}))
    await job.start()
    try:
        await job.shell_ended.wait()
    finally:
        await job.stop()
    return job.take()[0].text()
