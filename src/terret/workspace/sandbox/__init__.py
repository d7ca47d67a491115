"""Runs commands so that they, and all that they start, stay within a confinement and die with the run."""

import os
from collections.abc import Mapping
from pathlib import Path

from terret.core.ports import Sandbox
from terret.workspace.sandbox.backend import Backend
from terret.workspace.sandbox.choose import choose_backend

__all__ = ["Backend", "choose_backend", "open_sandbox"]


def open_sandbox(
    backend: Backend,
    *,
    scratch: Path,
    logs: Path,
    caches: Path,
    secrets: Mapping[str, str] | None = None,
    environ: Mapping[str, str] = os.environ,
) -> Sandbox:
    """A sandbox that does no work until it is first used.

    `scratch` is its private folder, removed on close. `logs` receives long outputs whole, and `caches`
    is the project's writable cache. In all output, each of the `secrets` is replaced by its mark.
    """
    from terret.workspace.sandbox.folders import Folders
    from terret.workspace.sandbox.runner import Runner

    return Runner(backend, Folders(scratch, logs, caches), secrets or {}, environ)
