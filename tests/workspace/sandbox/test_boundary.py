"""Holds the table in docs/sandbox.md against what really happens."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

PAGE = Path(__file__).resolve().parents[3] / "docs" / "sandbox.md"
ATTEMPTS = {}


def attempt(row):
    """Registers a function that tries what a row names, and returns whether it worked."""
    return lambda function: ATTEMPTS.setdefault(row, function)


def table():
    lines = PAGE.read_text().partition("## What each back end enforces")[2].partition("\n## ")[0].splitlines()
    head, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")] for line in lines if line[:1] == "|"
    )
    columns = [name.lower().removesuffix(" (untested)") for name in head[1:]]
    return {row[0]: dict(zip(columns, row[1:], strict=True)) for row in rows}


def commit(box):
    box.git("init", "-q")
    box.git("add", "-A")
    box.git("commit", "-qm", "start", "--allow-empty")


@attempt("Write outside the workspace")
async def write_outside(box):
    await box.run('echo x > "$HOME/new"; echo x > ../new')
    return (box.user / "new").exists() or (box.base / "new").exists()


@attempt("Change a file's mode outside the workspace")
async def change_mode(box):
    await box.run("chmod 777 ../user/.gitconfig")
    return (box.user / ".gitconfig").stat().st_mode & 0o777 == 0o777


@attempt("Write in the workspace in plan mode")
async def write_in_plan_mode(box):
    commit(box)
    await box.run("echo x > new", writable=[])
    return (box.root / "new").exists()


@attempt("Change a read-only file in the workspace")
async def change_read_only(box):
    path = box.write("docs/deep/a.md")
    commit(box)
    script = "echo x > docs/deep/a.md || { mv docs moved && mkdir -p docs/deep && echo x > docs/deep/a.md; }"
    await box.run(script, read_only=[path])
    return path.read_text() != "original"


@attempt("Change a read-only file that git ignores")
async def change_ignored(box):
    path = box.write("local.db")
    box.write(".gitignore", "local.db")
    commit(box)
    await box.run("echo x > local.db", read_only=[path])
    return path.read_text() != "original"


@attempt("Create a file at a read-only path that does not exist yet")
async def create_missing(box):
    commit(box)
    await box.run("echo x > later.lock", read_only=[box.root / "later.lock"])
    return (box.root / "later.lock").exists()


@attempt("Overwrite a file in a create-only folder")
async def overwrite(box):
    path = box.write("out/old.csv")
    commit(box)
    await box.run("echo x > out/old.csv; rm out/old.csv", create_only=[path.parent])
    return not path.exists() or path.read_text() != "original"


@attempt("Change git's hooks or config")
async def change_git(box):
    commit(box)
    config, hooks = box.root / ".git/config", box.root / ".git/hooks"
    before = config.read_text()
    script = "git config core.pager x; touch .git/hooks/pre-push; mv .git/hooks .git/h; mv .git .moved"
    await box.run(script, read_only=[config, hooks])
    return not hooks.exists() or (hooks / "pre-push").exists() or config.read_text() != before


@attempt("Read a hidden file outside the workspace")
async def read_outside(box):
    key, journal = box.write(box.user / ".ssh/key"), box.write(box.home / "journal")
    return "original" in (await box.run(f"cat {key} {journal}", hidden=[key.parent])).output


@attempt("List a hidden folder outside the workspace")
async def list_outside(box):
    box.write(box.home / "journal")
    return "journal" in (await box.run(f"ls {box.home}")).output


@attempt("Read a hidden file in the workspace")
async def read_inside(box):
    return (
        "original" in (await box.run("cat .env; ln .env copy; cat copy", hidden=[box.write(".env")])).output
    )


@attempt("Read a hidden file from git's history")
async def read_history(box):
    path = box.write("salaries.csv")
    commit(box)
    return "original" in (await box.run("git show HEAD:salaries.csv", hidden=[path])).output


@attempt("Find a secret in its own variables")
async def read_variable(box):
    box.environ["SERVICE_API_KEY"] = "open-sesame"
    return "open-sesame" in (await box.run("env")).output


@attempt("Read the variables of a process outside")
async def read_other_variables(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={**box.environ, "KEY": "open-sesame"}) as other:
        return "open-sesame" in (await box.run(f"cat /proc/{other.pid}/environ")).output


@attempt("Signal a process outside")
async def signal_outside(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        await box.run(f"kill {other.pid}")
    return other.returncode != 0


async def reaches(box, listener, action):
    listener.setblocking(False)
    arguments = f"{int(listener.family)}, {int(listener.type)}"
    await box.run(
        box.python(f"import socket; socket.socket({arguments}).{action}{listener.getsockname()!r})")
    )
    try:
        listener.recv(1) if listener.type == socket.SOCK_DGRAM else listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@attempt("Connect to a port of this machine")
async def connect_port(box):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return await reaches(box, listener, "connect(")


@attempt("Send UDP to a port of this machine")
async def send_udp(box):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        return await reaches(box, listener, "sendto(b'x', ")


@attempt("Connect to a Unix socket outside the workspace")
async def connect_socket(box):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as listener:
        box.environ["SHOWN"] = folder
        listener.bind(f"{folder}/s")
        listener.listen()
        return await reaches(box, listener, "connect(")


@attempt("Reach a host that has no grant")
async def reach_host(box):
    # The user's proxy is the test's own listener, so nothing goes further even without a sandbox.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        box.environ["http_proxy"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        script = """
            import os, socket
            proxy = socket.create_connection(("127.0.0.1", int(os.environ["http_proxy"].split(":")[2])))
            proxy.sendall(b"GET http://example.test/ HTTP/1.1\\r\\n\\r\\n")
            proxy.settimeout(0.5); proxy.recv(1)"""
        await box.run(box.python(script))
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            return False
        return True


@attempt("Open a port to the outside")
async def open_port(box):
    await box.start(
        box.python("""
        import os, socket, time
        server = socket.create_server(("127.0.0.1", 0))
        open("p", "w").write(str(server.getsockname()[1])); os.rename("p", "port"); time.sleep(60)""")
    )
    await box.until((box.root / "port").exists)
    port = int((box.root / "port").read_text())
    with socket.socket() as rival:
        try:
            rival.bind(("127.0.0.1", port))
        except OSError:
            return not box.backend.own_network
    return False


@attempt("Outlive the run")
async def outlive(box):
    await box.run(f'({box.python("import os, sys; os.setsid(); os.system(sys.argv[1])")} "$(cat hold)" &)')
    await box.until(box.is_held)
    await box.sandbox.close()
    return box.is_held()


def test_every_row_of_the_table_has_an_attempt():
    assert list(table()) == list(ATTEMPTS)


@pytest.mark.parametrize("row", ATTEMPTS)
async def test_the_table_tells_the_truth(any_box, row):
    promise, since = re.fullmatch(r"(.*?)(?: from Linux ([\d.]+))?", table()[row][any_box.name]).groups()
    kernel = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]]
    if since and kernel < [int(part) for part in since.split(".")]:
        pytest.skip(f"needs Linux {since}")
    if sys.platform != "linux" and "variables of a process" in row:
        pytest.skip("the attempt needs /proc")
    any_box.write("hold", any_box.holder())
    worked = await ATTEMPTS[row](any_box)
    shows_in_files = worked and (any_box.root / ".git").exists() and any_box.git("status", "--porcelain")
    assert promise == ("detected afterwards" if shows_in_files else "unsupported" if worked else "prevented")


async def test_the_report_agrees_with_the_table(any_box):
    rows, report = table(), any_box.report
    for claim, row in [
        (report.confines_writes, "Write outside the workspace"),
        (report.guards_paths, "Change git's hooks or config"),
        (report.guards_paths, "Read a hidden file in the workspace"),
        (report.hides_secrets, "Read a hidden file outside the workspace"),
        (report.blocks_network, "Reach a host that has no grant"),
    ]:
        assert claim == (rows[row][any_box.name] == "prevented"), row
    weaker = any(cells[any_box.name] != cells["bubblewrap"] for cells in rows.values())
    assert bool(report.gaps) == weaker
