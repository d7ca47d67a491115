"""What a release stored must open in every later one. Add samples; never edit an old one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support.project import Project
from terret.app.home import Home
from terret.app.projects import load_project

HERE = Path(__file__).parent


def test_a_journal_of_version_1_opens_whole(tmp_path):
    project = Project(tmp_path, git=False)
    project.home.mkdir()
    with closing(sqlite3.connect(project.home / "journal.db")) as database:
        database.executescript((HERE / "journal-1.sql").read_text("utf-8"))
        (stored,) = database.execute("SELECT count(*) FROM events").fetchone()
    (row,) = project.terret("runs", "--all", "--json").json
    shown = project.terret("show", row["run"], "--json")
    assert (shown["status"], shown["changed"], len(shown["events"])) == (
        "accepted",
        ["app.py", "备注"],
        stored,
    )
    assert (shown["usage"]["steps"], shown["assumptions"]) == (4, ["n is a number."])
    assert shown["contract"]["grants"]["allow"] == ["bash(touch *)"]
    assert project.terret("context", row["run"], "--json")["messages"][1]["reasoning"] == "Read first."


def test_a_receipt_of_version_1_verifies(tmp_path):
    project = Project(tmp_path, {"app.py": "n * 2\n", "备注": ""})
    assert project.terret("verify", HERE / "receipt-1.json").code == 0


def test_a_project_record_of_version_1_opens(tmp_path):
    home, folder = Home({"TERRET_HOME": str(tmp_path)}), Path("/project")
    home.project(folder).mkdir(parents=True)
    shutil.copy(HERE / "project-1.json", home.project(folder) / "project.json")
    assert load_project(home, folder).allow == ("bash(touch *)",)
