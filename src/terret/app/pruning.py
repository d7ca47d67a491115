"""Deletes old runs, and the checkpoints, logs and worktrees that only they need."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from terret.app.app import App, RunIsLiveError
from terret.app.assembly import checkpoints_of
from terret.core.events import CheckpointTaken, Rebased, RunCreated
from terret.core.status import Status
from terret.journal.store import RunRow

_NEEDS_A_PERSON = (Status.WAITING, Status.UNKNOWN, Status.RUNNING)


def prunable(app: App, days: float) -> list[RunRow]:
    """A run stays if it waits for a person, still has its worktree, or is the source of a newer fork."""
    cutoff, rows = time.time() - days * 86400, app.journal.runs()
    old = {row.run for row in rows if row.updated <= cutoff and row.status not in _NEEDS_A_PERSON}
    needed = {source for row in rows if row.run not in old for source in app.state(row.run).sources}
    return [row for row in rows if row.run in old - needed and not app.home.worktree(row.run).exists()]


async def prune(app: App, rows: list[RunRow]) -> list[RunRow]:
    """Returns the runs that were deleted."""
    deleted, workspaces = [], set()
    for row in rows:
        with suppress(RunIsLiveError), app.hold(row.run) as log:
            workspaces.add(log.state.workspace)
            app.journal.delete(row.run)
            shutil.rmtree(app.home.run(row.run), ignore_errors=True)
            deleted.append(row)
    for workspace in workspaces:
        checkpoints = checkpoints_of(app.home, Path(workspace))
        try:
            await checkpoints.prune(_checkpoints_in_use(app, workspace))
        finally:
            await checkpoints.close()
        shutil.rmtree(app.home.project(Path(workspace)) / "baselines", ignore_errors=True)
    return deleted


def _checkpoints_in_use(app: App, workspace: str) -> set[str]:
    used = set()
    for row in app.journal.runs():
        for event in app.journal.events(row.run):
            if isinstance(event, RunCreated) and event.workspace != workspace:
                break
            if isinstance(event, CheckpointTaken):
                used.add(event.checkpoint)
            elif isinstance(event, Rebased):
                used.add(event.start)
    return used
