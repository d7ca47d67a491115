"""Amends or cancels a run, whether another process is driving it or none is."""

import asyncio
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from terret.app.app import App, RunIsLiveError
from terret.app.contracts import with_options
from terret.app.looking import changes_of
from terret.app.options import Options
from terret.core.contract import Contract
from terret.core.errors import UsageError
from terret.core.events import CancelRequested, ContractAmended, Event, Stopped
from terret.core.status import Status
from terret.engine.recorder import Recorder
from terret.gate.preflight import preflight
from terret.kernel.fold import fold
from terret.kernel.state import State
from terret.kernel.waits import unknown_calls

_PATIENCE_SECONDS = 30
_FINISHED = (Status.ACCEPTED, Status.ANSWERED, Status.REJECTED, Status.CANCELLED)


def amend_run(app: App, run: str, flags: Options) -> Contract:
    """Returns the new version of the contract."""
    if not flags.given():
        raise UsageError("Nothing to amend. Give contract options, such as --deny RULE or --max-steps N.")
    made: list[Contract] = []

    def amendment(state: State, *, live: bool) -> ContractAmended:
        if live and (flags.mode or flags.hidden_tests):
            raise UsageError(
                "--mode and --hidden-tests shape the sandbox, so they cannot change while the run is live. "
                f"Cancel it, then give them to: terret resume {run}"
            )
        contract = with_options(state.contract, flags, state.setup.standing, app.folder)
        if contract.acceptance != state.contract.acceptance:
            preflight(contract, Path(state.workspace), app.environ)
        made.append(replace(contract, version=contract.version + 1))
        return ContractAmended(contract=made[-1])

    def at_rest(log: Recorder) -> None:
        stop = log.state.stop
        events: list[Event] = [amendment(log.state, live=False)]
        if stop and stop.status in (Status.ACCEPTED, Status.ANSWERED):
            reason = "The contract was amended after the verdict. Resume the run to have it judged again."
            events.append(Stopped(status=Status.UNVERIFIED, reason=reason, changes=stop.changes))
        log.record(*events, durable=True)

    _deliver(app, run, lambda: amendment(_state_with_mail(app, run), live=True), at_rest)
    return made[-1]


def cancel_run(app: App, run: str) -> None:
    """Returns once the run has stopped. One that had finished stays as it is."""

    def at_rest(log: Recorder) -> None:
        stop = log.state.stop
        if (stop and stop.status in _FINISHED) or unknown_calls(log.state):
            return
        changes = stop.changes if stop else asyncio.run(changes_of(app, log.state))
        log.record(
            Stopped(status=Status.CANCELLED, reason="Stopped by the user.", changes=changes), durable=True
        )

    _deliver(app, run, CancelRequested, at_rest)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while app.journal.is_live(run) and time.monotonic() < deadline:
        time.sleep(0.02)


def _deliver(app: App, run: str, compose: Callable[[], Event], at_rest: Callable[[Recorder], None]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        if app.journal.is_live(run) and app.journal.post(run, compose):
            return
        try:
            with app.hold(run) as log:
                at_rest(log)
                return
        except RunIsLiveError:  # a process is just taking the run up, or just leaving it
            if time.monotonic() > deadline:
                raise


def _state_with_mail(app: App, run: str) -> State:
    state = app.state(run)
    for event in app.journal.mail(run):
        fold(state, event)
    return state
