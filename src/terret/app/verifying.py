"""Checks a receipt against the current folder, under the verifier's own grants."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from terret.app.app import App
from terret.app.assembly import checkpoints_of, policy_for, sandbox_in
from terret.app.contracts import setup_with_options, with_options
from terret.app.options import Options, layered
from terret.app.settings import load_settings
from terret.app.sitting import backend_for, redactor_for
from terret.core.contract import Contract
from terret.core.errors import UsageError
from terret.core.setup import Setup
from terret.gate.receipts import read_receipt
from terret.gate.verification import Verification, verify_receipt


async def verify(app: App, path: Path, flags: Options, on_progress: Callable[[str], None]) -> Verification:
    receipt = read_receipt(path)
    options = layered(load_settings(app.home, app.folder, app.environ, flags).options, flags)
    own = with_options(Contract(goal=""), options, {}, app.folder)
    backend = backend_for(setup_with_options(Setup(model=""), options), own)
    if backend is None:
        raise UsageError(
            "This machine has no sandbox for the receipt's commands. "
            "Install bubblewrap, or pass --sandbox none to run them with all your rights."
        )
    folder = app.home.root / "verifying" / os.urandom(4).hex()
    folder.mkdir(parents=True)
    secrets = redactor_for(app, app.folder, options).marks
    project, checkpoints = app.home.project(app.folder), checkpoints_of(app.home, app.folder)
    try:
        return await verify_receipt(
            receipt,
            root=app.folder,
            checkpoints=checkpoints,
            policy=policy_for(app.home, app.folder, backend, remote=False, readable=(), hidden=()),
            open_sandbox=partial(sandbox_in, folder, folder / "logs", project, backend, secrets, app.environ),
            folder=folder / "gate",
            grants=own.grants,
            on_progress=on_progress,
        )
    finally:
        await checkpoints.close()
        shutil.rmtree(folder, ignore_errors=True)
