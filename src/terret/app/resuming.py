"""Takes a stopped run up again: as it is, with a message, or with a person's answer."""

import asyncio
from enum import StrEnum
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from terret.app.app import App
from terret.app.contracts import setup_with_options, with_options
from terret.app.demo.stand_in import StandIn
from terret.app.model_pool import ModelPool
from terret.app.notify import notify
from terret.app.options import Options
from terret.app.projects import load_project, save_project
from terret.app.settings import Settings, load_settings
from terret.app.sitting import (
    Sitting,
    awaits_leave_to_run_unconfined,
    backend_for,
    drive,
    redactor_for,
    with_endpoints,
)
from terret.app.starting import ambient
from terret.core.contract import Contract
from terret.core.errors import UsageError
from terret.core.events import Answered, ContractAmended, Event, Reconciled, Resolution, Stopped, UserSaid
from terret.core.messages import ModelInfo
from terret.core.setup import Setup
from terret.core.status import Status
from terret.engine.parts import Observer
from terret.engine.recorder import redacted
from terret.gate.preflight import preflight
from terret.kernel.result import Result, result_of
from terret.kernel.state import State
from terret.kernel.waits import awaited_call, awaits_acceptance, awaits_answer, unknown_calls


class Scope(StrEnum):
    ONCE = "once"
    RUN = "run"
    ALWAYS = "always"


class Resumption(Struct, frozen=True, kw_only=True):
    message: str | None = None
    outcome: Resolution | None = None
    approved: bool | None = None  # None answers nothing
    scope: Scope = Scope.ONCE


async def resume_run(
    app: App,
    run: str,
    how: Resumption,
    flags: Options,
    observer: Observer,
    *,
    interrupt: asyncio.Event | None = None,
) -> Result:
    with app.hold(run, observer) as log:
        state = log.state
        if not Path(state.workspace).is_dir():
            raise UsageError(f"The run's folder {state.workspace} is gone. Put it back, or start a new run.")
        settings = load_settings(app.home, Path(state.started_in), app.environ, flags, state.setup.trusted)
        setup = _setup(app, state, settings, flags)
        if how.approved is not None and awaits_leave_to_run_unconfined(state):
            if not how.approved:
                log.record(Stopped(status=Status.CANCELLED, reason="You refused to run with no sandbox."))
                return result_of(state)
            setup, how = replace(setup, sandbox="none"), Resumption(message=how.message)
        redactor = redactor_for(app, Path(state.workspace), settings.options)
        how = redacted(how, redactor)
        events, contract = _what_the_user_said(state, how)
        lasting = _lasting_grants(state, how)
        contract = with_options(contract, flags, setup.standing, app.folder)
        contract = replace(contract, grants=contract.grants.allowing(lasting))
        if contract.acceptance != state.contract.acceptance:
            preflight(contract, Path(state.workspace), app.environ)
        stand_in = StandIn() if setup.model == StandIn.info.name else None
        options = replace(settings.options, base_url=flags.base_url or settings.options.base_url)
        models = ModelPool(setup, options, app.environ, stand_in)
        infos = _model_infos(
            models, state, setup, needs_model=bool(events) and isinstance(events[-1], UserSaid)
        )
        contract = with_endpoints(contract, infos)
        if contract != state.contract:
            events.append(ContractAmended(contract=replace(contract, version=contract.version + 1)))
        sitting = Sitting(
            setup=setup,
            models=models,
            infos=infos,
            backend=backend_for(setup, contract),
            redactor=redactor,
            notices=settings.notices,
        )
        if how.scope is Scope.ALWAYS and lasting:
            record = load_project(app.home, Path(state.started_in))
            save_project(app.home, replace(record, allow=tuple(dict.fromkeys((*record.allow, *lasting)))))
        result = await drive(app, log, sitting, events, interrupt)
    await notify(app, setup.notify, result, observer)
    return result


def _setup(app: App, state: State, settings: Settings, flags: Options) -> Setup:
    """A run keeps its model, unless the user has since named another or mended a setting that failed it."""
    setup, now = state.setup, ambient(settings.options)
    failed = state.stop is not None and state.stop.status is Status.FAILED
    changed = {
        name: value
        for name, value in now.items()
        if value != setup.ambient.get(name) and (failed or app.environ.get(f"TERRET_{name.upper()}"))
    }
    setup = setup_with_options(setup, Options(model=changed.get("model"), base_url=changed.get("base_url")))
    setup = setup_with_options(setup, flags)
    if setup.base_url is None and setup.model != state.setup.model:
        setup = setup_with_options(setup, Options(base_url=app.environ.get("TERRET_BASE_URL") or None))
    return replace(setup, ambient=now, trusted=settings.trusted)


def _what_the_user_said(state: State, how: Resumption) -> tuple[list[Event], Contract]:
    events: list[Event] = []
    contract, message = state.contract, (how.message or "").strip()
    if how.outcome and unknown_calls(state):
        events.append(Reconciled(resolution=how.outcome))
    if how.approved is None:
        if message:
            events.append(UserSaid(text=message))
            # An answer explains the goal. Any other message is part of it, for the gate and the receipt.
            if not awaits_answer(state):
                contract = replace(contract, goal=f"{contract.goal}\n\n{message}")
    elif awaits_answer(state):
        events.append(UserSaid(text=f"{'Yes.' if how.approved else 'No.'} {message}".strip()))
    elif awaited_call(state) is not None or awaits_acceptance(state):
        events.append(Answered(approved=how.approved, reason=message))
    else:
        status = state.stop.status if state.stop else "interrupted"
        raise UsageError(
            f"Run {state.run} waits for no answer: it is {status}. See it with: terret show {state.run}"
        )
    return events, contract


def _lasting_grants(state: State, how: Resumption) -> tuple[str, ...]:
    index = awaited_call(state)
    if not how.approved or index is None:
        return ()
    assert state.exchange is not None
    judged = state.exchange.calls[index].judged
    assert judged is not None
    return judged.decision.grants if judged.lasting or how.scope is not Scope.ONCE else ()


def _model_infos(models: ModelPool, state: State, setup: Setup, *, needs_model: bool) -> list[ModelInfo]:
    try:
        return models.open_all()
    except UsageError:
        # Accepting finished work needs no key. Should a request follow after all, it fails with this error.
        if needs_model or not state.claim or not state.model or setup.model != state.setup.model:
            raise
        return [state.model]
