"""Content by its SHA-256, in one SQLite file that all runs in a workspace share."""

import fcntl
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256

from terret.core.errors import MachineError, UsageError

FORMAT = 1
_LOG_BYTES = 4 << 20
_STREAMED_BYTES = 1 << 20
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS objects (id BLOB NOT NULL UNIQUE, content BLOB NOT NULL);
-- How each folder's files last looked, so that a new run reads only those that changed.
CREATE TABLE IF NOT EXISTS folders (path BLOB NOT NULL UNIQUE, tree BLOB NOT NULL, stamps BLOB NOT NULL);
-- Checkpoints that a live run may not have told anyone about yet.
CREATE TABLE IF NOT EXISTS pins (owner TEXT, tree BLOB, PRIMARY KEY (owner, tree)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Store:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._owner = os.urandom(8).hex()
        self._presence: int | None = None
        os.makedirs(folder, 0o700, exist_ok=True)
        self._db = sqlite3.connect(f"{folder}/checkpoints.db", timeout=600, isolation_level=None)
        try:
            self._set_up()
        except BaseException:
            self._db.close()
            raise

    def _set_up(self) -> None:
        # SQLite does not wait its turn for a change of journal mode, so openers take turns here.
        with open(f"{self._folder}/open.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise UsageError(
                    f"The checkpoints in {self._folder} have format {version}, and this Terret reads "
                    f"up to {FORMAT}. Upgrade Terret."
                )
            if version == 0:
                # There is nothing to lose yet; the first checkpoint's commit syncs all this too.
                self._db.executescript(
                    "PRAGMA synchronous = NORMAL; PRAGMA page_size = 16384; PRAGMA auto_vacuum = INCREMENTAL;"
                    f"PRAGMA journal_mode = WAL; {_SCHEMA}"
                )
        self._db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA cache_size = -8000;"
            f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_LOG_BYTES};"
        )

    def tidy(self) -> None:
        """Fold the write-ahead log into the database, which a commit would otherwise wait for."""
        with suppress(OSError, sqlite3.Error):  # the log is as durable, and a later call tries again
            if os.path.getsize(f"{self._folder}/checkpoints.db-wal") > _LOG_BYTES:
                self._db.executescript("PRAGMA wal_checkpoint(PASSIVE);")

    def begin(self) -> None:
        """Take the write lock, which also holds off pruning. Only inside `transaction`."""
        if not self._db.in_transaction:
            self._db.execute("BEGIN IMMEDIATE")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Costs nothing unless something is written."""
        try:
            yield
            self._db.commit()
        except BaseException:
            self._db.rollback()
            raise

    def put(self, content: bytes) -> bytes:
        digest = sha256(content).digest()
        self.put_all([(digest, content)])
        return digest

    def put_all(self, hashed: list[tuple[bytes, bytes]]) -> None:
        self.begin()
        small = (pair for pair in hashed if len(pair[1]) <= _STREAMED_BYTES)
        self._db.executemany("INSERT OR IGNORE INTO objects VALUES (?, ?)", small)
        for digest, content in hashed:
            # SQLite would copy a bound value twice.
            if len(content) > _STREAMED_BYTES and not self.has(digest):
                row = self._db.execute("INSERT INTO objects VALUES (?, zeroblob(?))", (digest, len(content)))
                with self._db.blobopen("objects", "content", row.lastrowid or 0) as blob:
                    blob.write(content)

    def has(self, digest: bytes) -> bool:
        return self._db.execute("SELECT 1 FROM objects WHERE id = ?", (digest,)).fetchone() is not None

    def get(self, digest: bytes) -> bytes:
        row = self._db.execute("SELECT content FROM objects WHERE id = ?", (digest,)).fetchone()
        if row is None or sha256(row[0]).digest() != digest:
            raise MachineError(
                f"The checkpoints in {self._folder} are damaged. Delete that folder and start a new run."
            )
        content: bytes = row[0]
        return content

    def recall(self, folder: str) -> tuple[bytes, bytes] | None:
        self.begin()
        query = "SELECT tree, stamps FROM folders WHERE path = ?"
        row: tuple[bytes, bytes] | None = self._db.execute(query, (os.fsencode(folder),)).fetchone()
        return row

    def remember(self, folder: str, tree: bytes, stamps: bytes) -> None:
        self._db.execute("REPLACE INTO folders VALUES (?, ?, ?)", (os.fsencode(folder), tree, stamps))

    def pin(self, tree: bytes) -> None:
        self.begin()
        if self._presence is None:
            # The OS drops this lock however the process ends, which is how pruning tells the living.
            self._presence = os.open(self._presence_path(self._owner), os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._presence, fcntl.LOCK_EX)
        self._db.execute("INSERT OR IGNORE INTO pins VALUES (?, ?)", (self._owner, tree))

    def pinned_by_others(self) -> list[bytes]:
        """Drops all other pins."""
        self.begin()
        for (owner,) in self._db.execute("SELECT DISTINCT owner FROM pins").fetchall():
            if owner == self._owner or not self._is_alive(owner):
                self._db.execute("DELETE FROM pins WHERE owner = ?", (owner,))
        return [tree for (tree,) in self._db.execute("SELECT DISTINCT tree FROM pins")]

    def keep_only(self, needed: Iterable[bytes]) -> None:
        self._db.execute("CREATE TEMP TABLE needed (id BLOB PRIMARY KEY) WITHOUT ROWID")
        self._db.executemany("INSERT OR IGNORE INTO needed VALUES (?)", ((digest,) for digest in needed))
        self._db.execute("DELETE FROM objects WHERE id NOT IN needed")
        self._db.execute("DELETE FROM folders WHERE tree NOT IN needed")
        self._db.execute("DROP TABLE needed")

    def shrink(self) -> None:
        self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE);")

    def close(self) -> None:
        self._db.close()
        if self._presence is not None:
            with suppress(OSError):
                os.unlink(self._presence_path(self._owner))
            os.close(self._presence)

    def _presence_path(self, owner: str) -> str:
        return f"{self._folder}/{owner}.live"

    def _is_alive(self, owner: str) -> bool:
        try:
            with open(self._presence_path(owner), "rb+") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.unlink(file.name)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
