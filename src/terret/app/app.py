"""What every surface shares: the user's state, the folder they are in, and their environment."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from terret.app.home import Home
from terret.core.errors import UsageError
from terret.core.events import SittingLost
from terret.engine.parts import Observer
from terret.engine.recorder import Recorder
from terret.journal.store import Journal
from terret.kernel.fold import replay
from terret.kernel.state import State


class App:
    def __init__(self, folder: Path | None = None, environ: Mapping[str, str] = os.environ) -> None:
        try:
            self.folder = (folder or Path.cwd()).resolve()
        except FileNotFoundError:
            raise UsageError("The current folder no longer exists. Change to one that does.") from None
        self.environ = environ
        self.home = Home(environ)
        self.home.create()
        self.journal = Journal(self.home.root)

    def find(self, name: str) -> str:
        return self.journal.find(name, self.folder)

    def state(self, run: str) -> State:
        return replay(run, self.journal.events(run))

    @contextmanager
    def hold(self, run: str, observer: Observer | None = None) -> Iterator[Recorder]:
        """The run's record, for this process alone, with its mail read."""
        held = self.journal.hold(run)
        if held is None:
            raise RunIsLiveError(
                f"Run {run} is still live. Wait for it, or stop it with: terret cancel {run}"
            )
        try:
            log = Recorder(held, self.state(run), observer or Observer())
            if log.state.sitting:
                log.record(SittingLost())
            log.collect_mail()
            yield log
        finally:
            held.release()


class RunIsLiveError(UsageError):
    pass
