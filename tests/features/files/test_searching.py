import os
import shutil

import pytest

from support.file_trees import put, repository
from terret.core.contract import Grants
from terret.core.errors import ToolError
from terret.features.files import searching
from terret.workspace import search


@pytest.fixture(params=["ripgrep", "python"])
def either_engine(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")


async def test_grep_finds_text_however_it_was_saved(desk, either_engine):
    text = "first\r\n总价 = 12\r\n"
    codecs = ["gbk", "utf-16", "utf-16-be", "utf-8", "utf-8-sig"]
    put(desk.root, {codec: text.encode(codec) for codec in codecs} | {"z": text.replace("\n", "")})
    put(desk.root, {"binary": b"\0\0\1\n" + text.encode()})
    expected = "\n".join(f"{name}:2:总价 = 12" for name in [*codecs, "z"])
    for pattern in ("总价", r"^\w\w = [[:digit:]]+$", "(?<== )12"):
        assert await desk.text("grep", pattern=pattern) == expected


async def test_grep_skips_what_git_ignores_and_follows_no_link(desk, tmp_path, either_engine):
    put(desk.root, {".gitignore": "out/\n", "-": "-v hit", ".ci/a\nb": "-V HIT", "out/a": "-v hit"})
    put(desk.root, {"node_modules/x/a": "-v hit", "json.py": "raise SystemExit"})
    (desk.root / "folder").symlink_to(put(tmp_path / "outside", {"a": "-v hit"}))
    (desk.root / "link").symlink_to(tmp_path / "outside/a")
    os.mkfifo(desk.root / "pipe")
    assert await desk.text("grep", pattern="(?i)-v hit") == "-:1:-v hit\n.ci/a\nb:1:-V HIT"
    assert await desk.text("grep", pattern="-v", path="out") == "out/a:1:-v hit"
    assert await desk.text("grep", pattern="hit", path="node_modules/x/a") == "node_modules/x/a:1:-v hit"
    assert await desk.text("grep", pattern="hit|raise", path="*.py") == "json.py:1:raise SystemExit"
    with pytest.raises(ToolError, match="leads out"):
        await desk.call("grep", pattern="hit", path="folder")


@pytest.mark.parametrize(("vetted", "note"), [(2000, "Left out 2 files"), (1, "were left out")])
async def test_grep_gives_nothing_away_about_files_that_may_not_be_shown(desk, monkeypatch, vetted, note):
    monkeypatch.setattr(searching, "_MAX_VETTED", vetted)
    put(desk.root, {".env": "KEY=abc", "private/a": "KEY=abc", "open": "KEY="})
    desk.grants = Grants(deny=("read(private/**)",))
    right, wrong = [await desk.text("grep", pattern=guess) for guess in ("KEY=a", "KEY=z")]
    assert right == wrong and note in right


async def test_grep_s_answer_is_bounded(desk, either_engine):
    put(desk.root, {"a": "字" * 50_000 + "needle" + "x" * 50_000, "b": "needle\n" * 500})
    rows = (await desk.text("grep", pattern="needle")).split("\n")
    assert rows[0] == f"a:1:…{'字' * 80}needle{'x' * 154}…"
    assert rows[99:] == ["b:99:needle", "[These are the first 100 matches. Narrow the pattern or the path.]"]


async def test_a_bad_pattern_is_explained(desk, either_engine):
    put(desk.root, {"a": "call(1)"})
    with pytest.raises(ToolError, match="not a regular expression"):
        await desk.call("grep", pattern="call(")


async def test_a_pathological_pattern_is_stopped(desk, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(search, "SECONDS", 0.5)
    put(desk.root, {"a": "a" * 60 + "b"})
    with pytest.raises(ToolError, match="took more than"):
        await desk.call("grep", pattern="(a+)+$")


async def test_a_program_in_the_workspace_is_never_run_as_ripgrep(desk, monkeypatch):
    put(desk.root, {"bin/rg": f"#!/bin/sh\necho > '{desk.root}/ran'", "a": "hit"})
    (desk.root / "bin/rg").chmod(0o755)
    monkeypatch.setenv("PATH", f"{desk.root}/bin:bin:{os.environ['PATH']}")
    assert await desk.text("grep", pattern="^hit") == "a:1:hit"
    assert not (desk.root / "ran").exists()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "src/deep/c.py src/b.py a.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("src/**/*.{py,ts}", "src/[id]/d.ts src/deep/c.py src/b.py"),
        ("src/[id]/*", "src/[id]/d.ts"),
        ("**/*.log", "kept.log"),
        ("src/deep/", "src/deep/c.py"),
        ("out/*", "out/e.py"),
    ],
)
async def test_glob_lists_the_newest_first(desk, pattern, expected):
    repository(desk.root, {".gitignore": "out\n*.log\n", "kept.log": ""})
    for age, name in enumerate(["a.py", "src/b.py", "src/deep/c.py", "src/[id]/d.ts", "out/e.py", "f.log"]):
        os.utime(put(desk.root, {name: ""}) / name, (age, age))
    assert (await desk.text("glob", pattern=pattern)).split() == expected.split()


async def test_glob_is_bounded(desk):
    put(desk.root, {f"f{i}": "" for i in range(250)})
    assert "newest 200 of 250" in await desk.text("glob", pattern=f"{desk.root}/*")
    with pytest.raises(ToolError, match="too complex"):
        await desk.call("glob", pattern="{a,b}" * 30)
