"""Puts the concrete parts together. A new feature is one more line in `_features`."""

import os
import shutil
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from terret.app.home import Home
from terret.app.model_pool import ModelPool
from terret.core.ports import Checkpoints, Policy, Sandbox
from terret.core.status import Status
from terret.engine.parts import Parts
from terret.engine.recorder import redacted
from terret.engine.slots import Feature
from terret.features.compaction import Compactor
from terret.features.control import Control
from terret.features.deferral import Deferral
from terret.features.files.feature import Files
from terret.features.instructions import Instructions
from terret.features.intent import IntentRouting
from terret.features.plan import Plan
from terret.features.shell import Shell
from terret.gate.judge import CheckingGate
from terret.kernel.state import State
from terret.policy.judge import RulePolicy
from terret.policy.secrets import Redactor
from terret.workspace.checkpoints import WorkspaceCheckpoints, open_checkpoints
from terret.workspace.sandbox import Backend, open_sandbox
from terret.workspace.writer import FileWriter


def _features(policy: Policy, environ: Mapping[str, str]) -> list[Feature]:
    features = [
        Instructions(policy, environ),
        IntentRouting(),
        Files(),
        Shell(),
        Plan(),
        Control(),
    ]
    return [*features, Deferral(features)]


def checkpoints_of(home: Home, root: Path) -> WorkspaceCheckpoints:
    inside = [home.root] if home.root.is_relative_to(root) else []
    return open_checkpoints(root, home.project(root) / "checkpoints", exclude=inside)


def policy_for(
    home: Home, root: Path, backend: Backend, *, remote: bool, readable: Sequence[Path], hidden: Sequence[str]
) -> Policy:
    return RulePolicy(
        root=root,
        report=backend.report,
        remote_model=remote,
        # A machine with no sandbox has asked the user before any part is assembled.
        unconfined_by_choice=True,
        own=[home.root, home.settings],
        readable=readable,
        hidden=[Path(path) for path in hidden],
    )


def sandbox_in(
    folder: Path,
    logs: Path,
    project: Path,
    backend: Backend,
    secrets: Mapping[str, str],
    environ: Mapping[str, str],
) -> Sandbox:
    scratch = folder / "scratch" / os.urandom(3).hex()
    return open_sandbox(
        backend, scratch=scratch, logs=logs, caches=project / "caches", secrets=secrets, environ=environ
    )


@asynccontextmanager
async def assemble(
    home: Home,
    state: State,
    *,
    models: ModelPool,
    remote: bool,
    backend: Backend,
    redactor: Redactor,
    environ: Mapping[str, str],
) -> AsyncIterator[Parts]:
    root, folder = Path(state.workspace), home.run(state.run)
    project = home.project(Path(state.started_in))
    logs = [home.run(run) / "logs" for run in (state.run, *state.sources)]
    logs[0].mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "scratch", ignore_errors=True)  # left by a sitting that was killed
    policy = policy_for(
        home, root, backend, remote=remote, readable=logs, hidden=state.contract.acceptance.hidden
    )
    checkpoints = checkpoints_of(home, root)
    sandbox = sandbox_in(folder, logs[0], project, backend, redactor.marks, environ)
    features = _features(policy, environ)
    gate = CheckingGate(
        root=root,
        checkpoints=checkpoints,
        policy=policy,
        # The gate's logs may quote hidden tests, so they are not where the model can read.
        open_sandbox=partial(
            sandbox_in, folder, folder / "gate-logs", project, backend, redactor.marks, environ
        ),
        folder=folder / "gate",
        cache=home.project(root) / "baselines",
        hidden=state.contract.acceptance.hidden,
    )

    async with AsyncExitStack() as stack:
        for part in (models, checkpoints, sandbox):
            stack.push_async_callback(part.close)
        yield Parts(
            models=models,
            policy=policy,
            sandbox=sandbox,
            writer=FileWriter(),
            checkpoints=checkpoints,
            gate=gate,
            features=features,
            compact=Compactor(features, checkpoints, logs[0]),
            issue_receipt=partial(_issue_receipt, checkpoints, folder, redactor),
            redact=redactor,
            on_crash=partial(_keep_traceback, folder, redactor),
        )


async def _issue_receipt(
    checkpoints: Checkpoints, folder: Path, redact: Redactor, state: State, remarks: Sequence[str]
) -> str:
    from terret.gate.receipts import make_receipt, write_receipt

    assert state.verdict and state.base and state.sandbox
    receipt = await make_receipt(
        run=state.run,
        status=Status.ACCEPTED,
        contract=redacted(state.contract, redact),
        verdict=state.verdict,
        start=state.base.start,
        checkpoints=checkpoints,
        models=state.models_used,
        sandbox=state.sandbox,
        approvals=state.approvals,
        remarks=remarks,
        created_at=time.time(),
        root=Path(state.workspace),
    )
    return str(write_receipt(receipt, folder))


def _keep_traceback(folder: Path, redact: Redactor, error: Exception) -> str:
    import traceback

    cause = f"{type(error).__name__}: {error}"
    try:
        with (folder / "crash.log").open("a", encoding="utf-8", errors="replace") as file:
            file.write(redact("".join(traceback.format_exception(error))))
    except OSError:
        return f"The machine failed ({cause}). Check the free disk space."
    return f"Terret hit an unexpected error ({cause}). The details are in {folder / 'crash.log'}."
