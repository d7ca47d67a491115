import os
import shutil
import subprocess
import sys

import pytest

from terret.core.sandbox import View
from terret.workspace.sandbox import bubblewrap, mounts


def needs_guards(box):
    if not box.report.guards_paths:
        pytest.skip("this back end cannot guard paths inside the workspace")


async def test_the_temp_folder_is_private_and_fit_for_sockets_and_multiprocessing(box):
    script = """
        import multiprocessing, os, pty, socket, tempfile
        pty.openpty()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(abs, [-1]))
        server = socket.socket(socket.AF_UNIX)
        server.bind(tempfile.mkdtemp() + "/" + "s" * 40); server.listen()
        socket.socket(socket.AF_UNIX).connect(server.getsockname())
        open(tempfile.gettempdir() + "/mine", "w")"""
    assert (await box.run(box.python(script))).output == "[1]\n"
    assert list((box.home / "scratch").glob("*/mine"))


async def test_another_confinement_keeps_the_jobs_and_the_temp_folder(box):
    job = await box.start(f'echo kept > "$TMPDIR/note"; {box.holder()}')
    await box.until(box.is_held)
    outside = box.base / "outside"
    outside.mkdir()
    granted = await box.run(f'cat "$TMPDIR/note" > {outside}/copy', writable=[box.root, outside])
    assert (granted.exit_code, (outside / "copy").read_text()) == (0, "kept\n")
    await box.run(f"echo x > {outside}/copy")
    assert (outside / "copy").read_text() == "kept\n"
    assert box.is_held()
    assert box.sandbox.jobs() == [job]


async def test_a_file_saved_by_rename_gets_its_rule_back(box):
    needs_guards(box)
    grants = {"hidden": [box.write(".env")], "read_only": [box.write("locked")]}
    await box.run("true", **grants)
    for name in (".env", "locked") * 2:
        box.write("draft", "saved").rename(box.root / name)
    assert "saved" not in (await box.run("cat .env; echo x > locked", **grants)).output
    assert (box.root / "locked").read_text() == "saved"


async def test_settings_saved_by_rename_stay_readable_and_a_new_secret_is_hidden(native_box):
    box, key = native_box, native_box.user / ".netrc"
    grants = {"hidden": [key, box.write(box.user / ".ssh/key")]}
    await box.run("true", **grants)
    box.write(key, "password")
    box.write(box.user / "draft", "saved").rename(box.user / ".gitconfig")
    output = (await box.run("cat ~/.gitconfig ~/.netrc", **grants)).output
    assert "saved" in output
    assert "password" not in output


async def test_missing_paths_leave_nothing_behind(box):
    missing = {name: [box.root / name / "deep"] for name in ("read_only", "hidden", "create_only")}
    await box.run("true", writable=[box.root, box.base / "new/folder"], **missing)
    assert not list(box.root.iterdir())
    await box.sandbox.close()
    assert not (box.base / "new").exists()


async def test_a_granted_folder_that_does_not_exist_yet_can_be_filled(box):
    folder = box.base / "new/folder"
    await box.run(f"mkdir -p {folder} && echo x > {folder}/a", writable=[folder])
    await box.sandbox.close()
    assert (folder / "a").read_text() == "x\n"


async def test_a_new_file_in_a_create_only_folder_is_kept_from_then_on(box):
    needs_guards(box)
    grants = {"writable": [], "create_only": [box.write("out/sub/old").parents[1]]}
    assert (await box.run("echo one > out/sub/new", **grants)).exit_code == 0
    await box.run("echo two > out/sub/new; mv out/sub out/other", **grants)
    assert (box.root / "out/sub/new").read_text() == "one\n"


async def test_a_crowded_create_only_folder_is_read_only_rather_than_unguarded(box, monkeypatch):
    needs_guards(box)
    monkeypatch.setattr(mounts, "MOST_KEPT_FILES", 1)
    paths = [box.write("out/a"), box.write("out/b")]
    await box.run("echo x > out/a; echo x > out/b", create_only=[box.root / "out"])
    assert [path.read_text() for path in paths] == ["original"] * 2


@pytest.mark.parametrize("count", [1, bubblewrap.MOST_FILES + 1])
async def test_read_only_files_hold_and_no_privilege_is_left_to_unmount_them(native_box, count):
    box = native_box
    needs_guards(box)
    paths = [box.write(f"src/{number}") for number in range(count)]
    await box.start("sleep 120")
    script = "for each in src/*; do echo x > $each; done 2>/dev/null; grep ^Cap[PEA] /proc/self/status"
    outcome = await box.run(script, read_only=paths)
    assert {path.read_text() for path in paths} == {"original"}
    if sys.platform == "linux":
        assert [int(mask, 16) for mask in outcome.output.split()[1::2]] == [0, 0, 0]


async def test_the_deeper_path_holds(box):
    needs_guards(box)
    box.write("a/b/c/file")
    grants = {"writable": [box.root, box.root / "a/b"], "read_only": [box.root / "a", box.root / "a/b/c"]}
    await box.run("touch new a/new a/b/new a/b/c/new", **grants)
    assert sorted(box.root.rglob("new")) == [box.root / "a/b/new", box.root / "new"]


async def test_a_link_in_place_of_a_granted_path_opens_nothing(box):
    (box.root / "out").symlink_to(box.user)
    await box.run("echo x > out/new", writable=[box.root, box.root / "out"])
    assert not (box.user / "new").exists()


async def test_git_commits_with_the_users_identity_and_hooks_beside_a_hidden_file(box):
    box.git("init", "-q")
    box.write(".git/hooks/pre-commit", "#!/bin/sh\necho hook ran").chmod(0o755)
    guarded = {
        "read_only": [box.root / ".git/config", box.root / ".git/hooks"],
        "hidden": [box.write("my [1].env")],
    }
    outcome = await box.run(
        "echo x > a && git add -A && git commit -qm one && git commit -q --amend", **guarded
    )
    assert (outcome.exit_code, outcome.output) == (0, "hook ran\n" * 2)
    assert box.git("log", "--format=%an %s") == "Test one\n"


async def test_git_cannot_be_left_pointing_at_another_config(box):
    box.git("init", "-q")
    outcome = await box.run("echo ../other > .git/commondir", read_only=[box.root / ".git/config"])
    assert "commondir was set aside" in outcome.output
    assert box.git("rev-parse", "--git-common-dir") == ".git\n"


async def test_a_toolchain_in_the_temp_folder_stays_visible(native_box):
    box, tools = native_box, native_box.base / "tools"
    box.write(tools / "lib/data", "from the toolchain")
    box.write(tools / "bin/tool", '#!/bin/sh\ncat "${0%/*}/../lib/data"').chmod(0o755)
    box.environ["PATH"] += f":{tools}/bin"
    assert (await box.run("tool")).output == "from the toolchain"


TOOLCHAINS = {
    "node": """node -e 'const s = require("http").createServer((q, r) => r.end("works"));
        s.listen(0, "localhost", async () => {
            console.log(await (await fetch("http://localhost:" + s.address().port)).text());
            process.exit() })'""",
    "cargo": """cargo init -q --vcs none --name a
        echo 'fn main(){println!("works")}' > src/main.rs && cargo run -q""",
    "go": """go mod init a; echo 'package main; func main(){println("works")}' > a.go && go run .""",
    "uv": "uv venv -q && uv run --no-project python -c 'print(\"works\")'",
    "python3": "python3 -m venv --without-pip .venv && .venv/bin/python -c 'print(\"works\")'",
}


@pytest.mark.parametrize(
    "tool",
    [name if name == "python3" else pytest.param(name, marks=pytest.mark.services) for name in TOOLCHAINS],
)
async def test_ordinary_toolchains_work(native_box, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    native_box.environ = dict(os.environ)
    outcome = await native_box.run(TOOLCHAINS[tool])
    assert (outcome.output.splitlines()[-1:], outcome.hints) == (["works"], ()), outcome.output


def make_view(box, *carried):
    folder = box.home / "view"
    box.write(folder / "app.py", "clean")
    box.write("app.py", "dirty")
    return View(folder=str(folder), carried=carried)


async def test_a_view_stands_in_for_the_workspace_with_the_carried_paths(box):
    box.write("web/node_modules/dep.js", " carried")
    box.write(".git", " gitdir")
    view, reports = make_view(box, "web/node_modules", ".git", "gone"), box.home / "reports"
    reports.mkdir()
    script = (
        f"cat app.py web/node_modules/dep.js .git; touch made web/node_modules/cache {reports}/r; echo; pwd"
    )
    outcome = await box.run(script, view=view, writable=[box.root, reports])
    assert outcome.output == f"clean carried gitdir\n{box.root if box.report.binds_views else view.folder}\n"
    assert [path.exists() for path in (box.home / "view/made", box.root / "made")] == [True, False]
    assert (box.root / "web/node_modules/cache").exists()
    assert (reports / "r").exists()


async def test_carried_paths_come_back_after_the_view_is_exported_again(box):
    box.write(".venv/dep.py")
    view, place = make_view(box, ".venv"), box.home / "view/.venv"
    await box.run("true", view=view)
    place.unlink() if place.is_symlink() else place.rmdir()
    assert (await box.run("cat .venv/dep.py > /dev/stderr", view=view)).output == "original"


async def test_rules_for_the_workspace_apply_to_its_view(box):
    dependency = box.write(".venv/dep.py")
    grants = {"view": make_view(box, ".venv"), "read_only": [box.root / ".venv", box.root / "app.py"]}
    await box.run(f"echo x > .venv/dep.py; echo x > app.py; echo x > '{box.root}/app.py'", **grants)
    assert (dependency.read_text(), (box.root / "app.py").read_text()) == ("original", "dirty")
    assert ((box.home / "view/app.py").read_text() == "clean") == box.report.guards_paths


async def test_a_link_in_a_view_does_not_steer_where_carried_paths_are_put(box):
    box.write("web/node_modules/dep.js")
    view = make_view(box, "web/node_modules")
    (box.home / "view/web").symlink_to(box.user)
    await box.run("true", view=view)
    assert not os.path.lexists(box.user / "node_modules")


async def test_an_editable_install_resolves_to_the_view(native_box):
    box = native_box
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", box.root / ".venv"], check=True)
    box.write(next(box.root.glob(".venv/lib/*/site-packages")) / "_pkg.pth", f"{box.root}/src\n")
    box.write("src/pkg.py", "print('dirty')")
    box.write(box.home / "view/src/pkg.py", "print('clean')")
    outcome = await box.run(".venv/bin/python -c 'import pkg'", view=make_view(box, ".venv"))
    assert outcome.output == "clean\n"


async def test_a_refused_write_names_the_grant(native_box):
    box = native_box
    outcome = await box.run('echo x > "$HOME/.gitconfig"; mkdir "$HOME/new"; echo x > "$HOME/file"')
    grants = [f"write({box.user}/.gitconfig)", f"write({box.user}/new/**)", f"write({box.user}/**)"]
    assert [grant in hint for grant, hint in zip(grants, outcome.hints, strict=True)] == [True] * 3


@pytest.mark.parametrize(
    "script",
    [
        "cat nothing; exit 1",
        "touch a; chmod 400 a; echo x > a; exit 1",
        "touch a; ./a",
        "~/.gitconfig",
        "echo \"FAILED test_a - OSError: [Errno 30] Read-only file system: 'out.txt'\"; exit 1",
        'echo \'AssertionError: assert "Permission denied" in "/etc/passwd"\'; exit 1',
        "echo 'MemoryError; File too large; connection refused'; exit 152",
    ],
)
async def test_an_ordinary_failure_gets_no_hint(native_box, script):
    outcome = await native_box.run(script)
    assert outcome.exit_code != 0
    assert outcome.hints == ()
