"""Every run's events and inbox, in one SQLite file."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from terret.core.errors import UsageError
from terret.core.events import Event, RunCreated, SessionOpened, Stopped
from terret.core.status import Status
from terret.journal import lease
from terret.journal.database import Database

_encode = msgspec.json.Encoder().encode


class RunRow(msgspec.Struct, frozen=True):
    """An index over the events, kept in the same transactions as they are."""

    run: str
    folder: str
    goal: str
    status: Status
    created: float
    updated: float


class Journal:
    def __init__(self, home: Path) -> None:
        self._leases = home / "leases"
        self._leases.mkdir(exist_ok=True)
        self.database = Database(home / "journal.db")

    def close(self) -> None:
        self.database.close()

    def new_id(self) -> str:
        while True:
            run = os.urandom(5).hex()
            if not self._rows("WHERE id = ?", run):
                return run

    def create(self, run: str, events: Sequence[Event]) -> "HeldRun":
        """`events` starts with a RunCreated."""
        created = events[0]
        assert isinstance(created, RunCreated)
        held = self.hold(run)
        assert held is not None
        row = (
            run,
            created.started_in,
            created.contract.goal,
            Status.RUNNING.value,
            events[-1].at,
            events[-1].at,
        )
        with self.database.transaction():
            self.database.run("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)", *row)
            held.insert(events)
        return held

    def hold(self, run: str) -> "HeldRun | None":
        """Take the run's lease. None while another process has it."""
        taken = lease.acquire(self._leases / run)
        return HeldRun(self, run, taken) if taken else None

    def is_live(self, run: str) -> bool:
        return lease.is_held(self._leases / run)

    def runs(self, folder: Path | None = None) -> list[RunRow]:
        """Newest first."""
        return self._rows("WHERE folder = ?", str(folder)) if folder else self._rows("")

    def find(self, name: str, folder: Path) -> str:
        """The run that an id, a unique prefix or `last` names."""
        if name.lower() == "last":
            rows = self._rows("WHERE folder = ?", str(folder))[:1]
            if not rows:
                raise UsageError(
                    "No run has begun in this folder. See those elsewhere with: terret runs --all"
                )
        else:
            rows = self._rows("WHERE substr(id, 1, ?) = ?", len(name), name.lower()) if name else []
        if not rows:
            raise UsageError(f"There is no run {name!r}. List them with: terret runs --all")
        if len(rows) > 1:
            ids = ", ".join(row.run for row in rows[:5])
            raise UsageError(f"{name!r} fits {len(rows)} runs ({ids}). Give more of the id.")
        return rows[0].run

    def events(self, run: str) -> Iterator[Event]:
        for (body,) in self.database.rows("SELECT body FROM events WHERE run = ? ORDER BY seq", run):
            yield _decode(run, body)

    def mail(self, run: str) -> list[Event]:
        rows = self.database.rows("SELECT body FROM inbox WHERE run = ? ORDER BY id", run)
        return [_decode(run, body) for (body,) in rows]

    def post(self, run: str, compose: Callable[[], Event]) -> bool:
        """Leave an event for the process that drives the run. False if the run has stopped.

        Nobody writes while `compose` reads, so two amendments cannot lose one another.
        """
        with self.database.transaction(durable=True):
            if self._rows("WHERE id = ?", run)[0].status is not Status.RUNNING:
                return False
            self.database.run("INSERT INTO inbox (run, body) VALUES (?, ?)", run, _encode(compose()).decode())
        return True

    def delete(self, run: str) -> None:
        with self.database.transaction(durable=True):
            self.database.run("DELETE FROM events WHERE run = ?", run)
            self.database.run("DELETE FROM inbox WHERE run = ?", run)
            self.database.run("DELETE FROM runs WHERE id = ?", run)
        self.database.run("PRAGMA incremental_vacuum")
        (self._leases / run).unlink(missing_ok=True)

    def _rows(self, where: str, *values: object) -> list[RunRow]:
        rows = self.database.rows(f"SELECT * FROM runs {where} ORDER BY created DESC", *values)
        return [
            RunRow(run, folder, goal, Status(status), *times) for run, folder, goal, status, *times in rows
        ]


class HeldRun:
    """A run whose lease this process has. Implements the RunJournal port."""

    def __init__(self, journal: Journal, run: str, taken: lease.Lease) -> None:
        self.run = run
        self._journal = journal
        self._database = journal.database
        self._lease = taken

    def release(self) -> None:
        self._lease.release()

    def events(self) -> Iterator[Event]:
        return self._journal.events(self.run)

    def append(self, events: Sequence[Event], *, durable: bool = False) -> None:
        with self._database.transaction(durable=durable):
            self.insert(events)

    def append_unless_mail(self, event: Event) -> bool:
        with self._database.transaction(durable=True):
            if self._journal.mail(self.run):
                return False
            self.insert([event])
        return True

    def collect_mail(self, at: float) -> list[Event]:
        if not self._journal.mail(self.run):
            return []
        with self._database.transaction(durable=True):
            events = [msgspec.structs.replace(event, at=at) for event in self._journal.mail(self.run)]
            self._database.run("DELETE FROM inbox WHERE run = ?", self.run)
            self.insert(events)
        return events

    def insert(self, events: Sequence[Event]) -> None:
        """Within a transaction of the caller's."""
        for event in events:
            self._database.run(
                "INSERT INTO events SELECT ?1, coalesce(max(seq), 0) + 1, ?2 FROM events WHERE run = ?1",
                self.run,
                _encode(event).decode(),
            )
            if isinstance(event, SessionOpened | Stopped):
                status = event.status if isinstance(event, Stopped) else Status.RUNNING
                self._database.run(
                    "UPDATE runs SET status = ?, updated = ? WHERE id = ?", status.value, event.at, self.run
                )


def _decode(run: str, body: str) -> Event:
    try:
        event: Event = msgspec.json.decode(body, type=Event)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"Run {run} has a record that this Terret cannot read ({error}). "
            "If a newer Terret wrote it, upgrade."
        ) from None
    return event
