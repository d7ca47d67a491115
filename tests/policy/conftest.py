import os
import subprocess

import pytest
from msgspec.structs import replace

from terret.core.access import Footprint
from terret.core.contract import Grants, Mode
from terret.core.sandbox import SandboxReport
from terret.policy.judge import RulePolicy

FULL = SandboxReport(
    backend="bubblewrap",
    confines_writes=True,
    guards_paths=True,
    hides_secrets=True,
    blocks_network=True,
    binds_views=True,
)
LANDLOCK = replace(FULL, backend="landlock", guards_paths=False, binds_views=False)
NONE = replace(LANDLOCK, backend="none", confines_writes=False, hides_secrets=False, blocks_network=False)
REPORTS = {report.backend: report for report in (FULL, LANDLOCK, NONE)}
TRACKED = ("app.py", "util.py", "src/a.py", "src/b.py", "docs/guide.md", "data/sales.csv", "tests/test_a.py")


class Project:
    """A workspace to judge calls in. No judged command is ever run."""

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.use()

    def use(self, backend="bubblewrap", remote_model=True, **options):
        self.policy = RulePolicy(
            root=self.root, report=REPORTS[backend], remote_model=remote_model, **options
        )
        return self

    def at(self, root):
        return Project(root)

    def add(self, *names, text="text\n"):
        """Files that were there before the run."""
        for name in names:
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            os.utime(path, (1e9, 1e9))

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run(["git", *identity, *words], cwd=self.root, check=True, capture_output=True)

    def commit(self):
        self.git("init", "-q")
        self.git("add", ".")
        self.git("commit", "-qm", "Start")

    @staticmethod
    def grants(allow=(), ask=(), deny=(), mode="default"):
        return Grants(allow=tuple(allow), ask=tuple(ask), deny=tuple(deny), mode=Mode(mode))

    def call(self, tool, footprint, **rules):
        decision = self.policy.judge(tool, footprint, self.grants(**rules))
        assert decision.rule != "error", decision.reason
        return decision

    def bash(self, command, **rules):
        return self.call("bash", Footprint(command=command), **rules)

    def read(self, path, **rules):
        return self.call("read", Footprint(reads=(str(path),)), **rules)

    def write(self, path, **rules):
        return self.call("write", Footprint(writes=(str(path),)), **rules)

    def confinement(self, **rules):
        return self.policy.confinement(self.grants(**rules))

    def paths(self, *names):
        return {str(self.root / name) for name in names}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home").resolve()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return folder


def _repository(root):
    project = Project(root.resolve() / "project")
    project.add(*TRACKED)
    project.commit()
    project.git("remote", "add", "origin", "https://git.example.com/team/project.git")
    project.add("build/a.o", "node_modules/x/index.js", "src/__pycache__/a.pyc", ".env.example", "run.log")
    project.add(".env", text="API_TOKEN=f8Zk29xQ71mmPa04\n")
    return project


@pytest.fixture
def project(tmp_path):
    return _repository(tmp_path)


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    """For tables of commands, which alter nothing."""
    return _repository(tmp_path_factory.mktemp("tables"))


@pytest.fixture
def folder(tmp_path):
    """A workspace with no git."""
    return Project(tmp_path.resolve() / "folder")
