import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from terret.core.contract import Contract
from terret.core.errors import MachineError, UsageError
from terret.core.events import CancelRequested, RunCreated, Stopped, UserSaid
from terret.core.setup import Setup
from terret.core.status import Status
from terret.journal.store import Journal

STOPPED = Stopped(status=Status.CANCELLED, reason="")


def created(folder="/project", at=1.0):
    contract, setup = Contract(goal="Work"), Setup(model="compatible/x")
    return RunCreated(at=at, workspace=folder, started_in=folder, contract=contract, setup=setup, terret="0")


def test_any_text_comes_back_as_it_was_stored(tmp_path):
    said = [UserSaid(text=text) for text in ("a\u2028b", "nul\0", "'); DROP TABLE runs; --", "月\r\n")]
    Journal(tmp_path).create("a", [created()]).append(said)
    assert list(Journal(tmp_path).events("a")) == [created(), *said]


def test_an_append_is_all_or_nothing(tmp_path):
    held = Journal(tmp_path).create("a", [created()])
    with pytest.raises(UnicodeError):
        held.append([UserSaid(text="fine"), UserSaid(text="\ud800")])
    assert list(held.events()) == [created()]


def test_one_holder_has_a_run_at_a_time(tmp_path):
    held, other = Journal(tmp_path).create("a", [created()]), Journal(tmp_path)
    assert (other.is_live("a"), other.hold("a")) == (True, None)
    held.release()
    assert not other.is_live("a")
    assert other.hold("a") is not None


def test_a_run_cannot_stop_with_unread_mail_and_takes_none_once_stopped(tmp_path):
    held, other = Journal(tmp_path).create("a", [created()]), Journal(tmp_path)
    assert other.post("a", CancelRequested)
    assert not held.append_unless_mail(STOPPED)
    assert held.collect_mail(5.0) == [CancelRequested(at=5.0)]
    assert held.append_unless_mail(STOPPED)
    assert not other.post("a", CancelRequested)


def test_last_is_the_newest_run_of_this_folder_and_a_prefix_must_be_unique(tmp_path):
    journal = Journal(tmp_path)
    for run, folder, at in (("ab1", "/here", 1), ("ab2", "/here", 2), ("cd3", "/there", 3)):
        journal.create(run, [created(folder, at)])
    assert (journal.find("last", Path("/here")), journal.find("C", Path("/here"))) == ("ab2", "cd3")
    for name, message in (("ab", "fits 2 runs"), ("%", "no run"), ("", "no run"), ("last", "this folder")):
        with pytest.raises(UsageError, match=message):
            journal.find(name, Path("/elsewhere"))


def test_first_runs_that_start_together_all_get_their_journal(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda run: Journal(tmp_path).create(run, [created()]), "abcdefgh"))
    assert len(Journal(tmp_path).runs()) == 8


def test_a_newer_or_damaged_journal_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "journal.db"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(UsageError, match="newer Terret"):
        Journal(tmp_path)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(MachineError, match="damaged"):
        Journal(tmp_path)
    assert path.read_bytes() == b"not a database" * 100
