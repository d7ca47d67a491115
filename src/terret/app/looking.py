"""Reads runs without changing them."""

from pathlib import Path

from msgspec.structs import replace

from terret.app.app import App
from terret.app.assembly import checkpoints_of
from terret.core.events import Stopped
from terret.core.status import Status
from terret.core.tools import Effect
from terret.journal.store import RunRow
from terret.kernel.calls import unknown_outcome
from terret.kernel.state import State
from terret.kernel.waits import unknown_calls


def current_state(app: App, run: str) -> State:
    """The state, with a run whose process died shown as stopped."""
    live = app.journal.is_live(run)
    state = app.state(run)
    if state.stop is None and not live and not app.journal.is_live(run):
        state.stop = _interruption(state)
    return state


def _interruption(state: State) -> Stopped:
    for index in unknown_calls(state):
        assert state.exchange is not None
        started = state.exchange.calls[index].started
        if started and started.effect is Effect.ONCE:
            unknown = unknown_outcome(state.exchange, index)
            return Stopped(status=unknown.status, reason=unknown.reason, detail=unknown.detail)
    return Stopped(status=Status.FAILED, reason="The process that drove the run died. No work was lost.")


def list_runs(app: App, *, everywhere: bool) -> list[RunRow]:
    rows = app.journal.runs(None if everywhere else app.folder)
    for index, row in enumerate(rows):
        if row.status is Status.RUNNING and (stop := current_state(app, row.run).stop):
            rows[index] = replace(row, status=stop.status)
    return rows


async def diff_of(app: App, run: str) -> str:
    state = app.state(run)
    if state.base is None or state.checkpoint is None:
        return ""
    root = Path(state.workspace)
    checkpoints = checkpoints_of(app.home, root)
    try:
        final = await checkpoints.take() if state.dirty and root.is_dir() else state.checkpoint
        return await checkpoints.diff(state.base.start, final)
    finally:
        await checkpoints.close()
