"""The journal's SQLite file: its schema, its version and its transactions."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from terret.core.errors import MachineError, UsageError

FORMAT_VERSION = 1
_BUSY_SECONDS = 30.0
_SCHEMA = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, folder TEXT NOT NULL, goal TEXT NOT NULL,
        status TEXT NOT NULL, created REAL NOT NULL, updated REAL NOT NULL)""",
    "CREATE INDEX runs_by_folder ON runs (folder, created)",
    """CREATE TABLE events (
        run TEXT NOT NULL, seq INTEGER NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, seq))""",
    "CREATE TABLE inbox (id INTEGER PRIMARY KEY, run TEXT NOT NULL, body TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._explained():
            self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            version = self._version()
            if version > FORMAT_VERSION:
                raise UsageError(
                    f"{path} is in format {version}, from a newer Terret; this one reads {FORMAT_VERSION}. "
                    "Upgrade Terret, or set TERRET_HOME to another folder."
                )
            if version == 0:
                self._create()

    def _version(self) -> int:
        return int(self._connection.execute("PRAGMA user_version").fetchone()[0])

    def _create(self) -> None:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # SQLite does not wait by itself when two first runs change the journal mode at once.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with self.transaction():
            if self._version() == 0:
                for statement in _SCHEMA:
                    self._connection.execute(statement)

    def rows(self, statement: str, *values: object) -> Iterator[Any]:
        with self._explained():
            yield from self._connection.execute(statement, values)

    def run(self, statement: str, *values: object) -> None:
        with self._explained():
            self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        self.run("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
        self.run("BEGIN IMMEDIATE")
        try:
            yield
            self.run("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.run("ROLLBACK")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise MachineError(
                f"The journal {self._path} cannot be written ({error}). "
                "Free some disk space, or check the folder's permissions."
            ) from error
        except sqlite3.DatabaseError as error:
            raise MachineError(
                f"The journal {self._path} is damaged ({error}). Restore it, or move it aside."
            ) from error
