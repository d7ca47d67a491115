"""One stretch of driving a run, from this process taking it up to its next stop."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, structs

from terret.app.app import App
from terret.app.assembly import assemble
from terret.app.model_pool import ModelPool
from terret.app.options import Options
from terret.core.contract import Contract, Mode
from terret.core.events import Event, SessionOpened, Stopped
from terret.core.messages import ModelInfo
from terret.core.setup import Setup
from terret.core.status import Status
from terret.engine.engine import Engine
from terret.engine.recorder import Recorder
from terret.kernel.result import Result, result_of
from terret.kernel.state import State
from terret.models.catalog import key_variables
from terret.policy.secrets import Redactor, known_secrets
from terret.workspace.sandbox import Backend, choose_backend

_NO_SANDBOX = (
    "This machine has no sandbox, so commands and checks would run with all your rights. "
    "Install bubblewrap and resume, or approve to run unconfined."
)


class Sitting(Struct, frozen=True, kw_only=True):
    """What was settled before anything is recorded, so that wrong usage leaves no trace."""

    setup: Setup
    models: ModelPool
    infos: Sequence[ModelInfo]
    backend: Backend | None
    redactor: Redactor
    notices: tuple[str, ...]


def backend_for(setup: Setup, contract: Contract) -> Backend | None:
    unconfined = contract.grants.mode is Mode.UNCONFINED
    return choose_backend("none" if unconfined else setup.sandbox, image=setup.image)


def redactor_for(app: App, root: Path, settings: Options) -> Redactor:
    return Redactor(known_secrets(root, app.environ, key_variables(settings.providers or {})))


def with_endpoints(contract: Contract, infos: Sequence[ModelInfo]) -> Contract:
    endpoints = dict.fromkeys(
        (*contract.grants.endpoints, *(info.endpoint for info in infos if info.endpoint))
    )
    return structs.replace(contract, grants=structs.replace(contract.grants, endpoints=tuple(endpoints)))


def awaits_leave_to_run_unconfined(state: State) -> bool:
    waits = state.stop is not None and state.stop.status is Status.WAITING
    unconfined = state.sandbox is not None and state.sandbox.backend == "none"
    return (
        waits
        and unconfined
        and state.setup.sandbox == "auto"
        and state.contract.grants.mode is not Mode.UNCONFINED
    )


async def drive(
    app: App, log: Recorder, sitting: Sitting, first: Sequence[Event], interrupt: asyncio.Event | None
) -> Result:
    """Record `first`, open the sitting, and go on until the run stops."""
    backend = sitting.backend or Backend()
    opened = SessionOpened(
        setup=sitting.setup, model=sitting.infos[0], sandbox=backend.report, notices=sitting.notices
    )
    log.record(*first, opened, durable=bool(first))
    if sitting.backend is None:
        log.record(Stopped(status=Status.WAITING, reason=_NO_SANDBOX), durable=True)
    async with assemble(
        app.home,
        log.state,
        models=sitting.models,
        remote=any(info.remote for info in sitting.infos),
        backend=backend,
        redactor=sitting.redactor,
        environ=app.environ,
    ) as parts:
        await Engine(log, parts, interrupt or asyncio.Event()).drive()
    return result_of(log.state)
