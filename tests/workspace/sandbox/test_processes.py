import asyncio
import os
import pickle
import subprocess
import sys

import pytest

from terret.core.contract import Limits
from terret.core.errors import MachineError
from terret.core.sandbox import Command
from terret.workspace.sandbox.backend import Launch

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a detached process")


async def test_a_command_runs_at_the_root_with_no_terminal_and_a_closed_stdin(any_box):
    script = (
        'pwd; cat; [ -t 0 -o -t 1 ] && echo tty; (: </dev/tty) 2>/dev/null && echo tty; echo "$X" >&2; exit 3'
    )
    outcome = await any_box.sandbox.run(Command(script=script, env={"X": "给"}), any_box.confinement())
    assert (outcome.exit_code, outcome.output) == (3, f"{any_box.root}\n给\n")
    assert (outcome.job, outcome.log, outcome.hints) == (None, None, ())
    assert not list((any_box.home / "logs").iterdir())


async def test_opening_does_no_work_and_closing_removes_the_private_folder(any_box):
    assert any_box.sandbox.jobs() == []
    assert not list(any_box.home.iterdir())
    await any_box.sandbox.prepare(any_box.confinement())
    await any_box.run(
        'mkdir -p "$TMPDIR/a/b" && touch "$TMPDIR/a/b/c" && chmod 500 "$TMPDIR/a/b" "$TMPDIR/a"'
    )
    await any_box.sandbox.close()
    assert not (any_box.home / "scratch").exists()


async def test_signals_have_their_usual_effect(one_box):
    assert (await one_box.run("yes | head -1; echo ${PIPESTATUS[0]}")).output == "y\n141\n"
    assert (await one_box.run("kill $$; echo survived")).exit_code == 143


async def test_a_huge_script_runs_and_one_with_nul_is_refused_in_words(one_box):
    assert (await one_box.run(f"cat > big <<'E'\n{'x' * 900_000}\nE\necho ok")).output == "ok\n"
    assert (one_box.root / "big").stat().st_size == 900_001
    outcome = await one_box.run("echo \0")
    assert outcome.exit_code == 126
    assert "null byte" in outcome.output


async def test_commands_run_side_by_side(one_box):
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.01; done; echo {0}"
    outcomes = await asyncio.gather(one_box.run(meet.format("a", "b")), one_box.run(meet.format("b", "a")))
    assert [outcome.output for outcome in outcomes] == ["a\n", "b\n"]


async def test_what_the_shell_leaves_running_becomes_a_job(any_box):
    outcome = await any_box.run("(until [ -e go ]; do sleep 0.01; done; echo late) & echo early")
    assert (outcome.exit_code, outcome.output, any_box.sandbox.jobs()) == (0, "early\n", [outcome.job])
    assert (await any_box.sandbox.poll(outcome.job, 0)).exit_code is None
    any_box.write("go")
    last = await any_box.sandbox.poll(outcome.job, 60)
    assert (last.exit_code, last.output, last.job, any_box.sandbox.jobs()) == (0, "late\n", None, [])


async def test_a_server_that_never_stops_printing_does_not_hold_the_call(one_box):
    outcome = await one_box.run("yes & exit 0")
    assert (outcome.exit_code, outcome.job) == (0, 1)
    assert (await one_box.sandbox.stop(1)).job is None
    with pytest.raises(LookupError):
        await one_box.sandbox.poll(2, 0)


@linux_only
async def test_a_silent_job_is_busy_only_while_it_computes(one_box):
    burn = "import time\nwhile time.process_time() < 0.2: pass"
    job = await one_box.start(f"{one_box.python(burn)}; {one_box.holder()}")
    await one_box.until(one_box.is_held)
    assert (await one_box.sandbox.poll(job, 0)).busy
    assert not (await one_box.sandbox.poll(job, 0.05)).busy


@linux_only
@pytest.mark.parametrize("ending", ["cancel", "stop", "stop_all"])
async def test_ending_a_command_ends_what_it_detached(any_box, ending):
    script = f"(setsid {any_box.holder()} &); sleep 120"
    if ending == "cancel":
        call = asyncio.create_task(any_box.run(script))
    else:
        job = await any_box.start(script)
    await any_box.until(any_box.is_held)
    if ending == "cancel":
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    else:
        await (any_box.sandbox.stop(job) if ending == "stop" else any_box.sandbox.stop_all())
    assert not any_box.is_held()
    assert (await any_box.run("echo again")).output == "again\n"


async def test_a_timeout_kills_a_command_that_ignores_signals_and_spares_other_jobs(one_box):
    job = await one_box.start("sleep 120")
    outcome = await one_box.run("trap '' TERM; sleep 120 & sleep 120", timeout=0.2)
    assert (outcome.timed_out, outcome.exit_code, outcome.job) == (True, None, None)
    assert one_box.sandbox.jobs() == [job]


@linux_only
@pytest.mark.parametrize("victims", ["$PPID", "$supervisor $PPID"])
async def test_a_command_that_kills_its_watchers_dies_too_and_the_run_goes_on(any_box, victims):
    script = f"""
        (setsid {any_box.holder()} &); until [ -e held ]; do sleep 0.01; done
        read -r _ name _ supervisor _ < /proc/$PPID/stat; echo $name; kill -9 {victims}; sleep 120"""
    outcome = await any_box.run(script)
    assert outcome.exit_code == 137
    assert outcome.output.startswith("(terret-sandbox)\n"), "a kill by the name python must miss it"
    await any_box.until(lambda: not any_box.is_held())
    assert (await any_box.run("echo again")).output == "again\n"


@linux_only
async def test_everything_dies_when_terret_is_killed(any_box):
    program = """
import asyncio, pathlib, pickle, sys
from terret.core.sandbox import Command
from terret.workspace.sandbox import open_sandbox
backend, confinement, script, home = pickle.load(sys.stdin.buffer)
async def main():
    sandbox = open_sandbox(backend, scratch=home / "s", logs=home / "l", caches=home / "c")
    await sandbox.run(Command(script=script), confinement)
asyncio.run(main())
"""

    script = f'echo "$TMPDIR" > temp; (setsid {any_box.holder()} &); sleep 120'
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as terret:
        try:
            pickle.dump((any_box.backend, any_box.confinement(), script, any_box.home), terret.stdin)
            terret.stdin.close()
            await any_box.until(any_box.is_held)
        finally:
            terret.kill()
    await any_box.until(lambda: not any_box.is_held())
    await any_box.until(lambda: not os.path.islink((any_box.root / "temp").read_text().strip()))


async def test_many_commands_and_confinements_leak_no_descriptors(native_box):
    async def round_of_commands():
        for hosts in (["a.test"], ["b.test"]):
            await asyncio.gather(*(native_box.run("echo", hosts=hosts) for _ in range(4)))
        await native_box.sandbox.stop_all()
        return len(os.listdir("/dev/fd"))

    assert await round_of_commands() >= await round_of_commands()


@pytest.mark.parametrize(
    ("limits", "code", "setting"),
    [
        pytest.param(Limits(memory_mb=64), "bytearray(200 * 2**20)", "memory_mb", marks=linux_only),
        (Limits(cpu_seconds=1), "while True: pass", "cpu_seconds"),
        (Limits(file_mb=1), "open('big', 'wb').write(bytes(2 * 2**20))", "file_mb"),
    ],
)
async def test_a_limit_stops_the_process_and_is_named(one_box, limits, code, setting):
    assert (await one_box.run(one_box.python("pass"), limits=limits)).exit_code == 0
    outcome = await one_box.run(one_box.python(code), limits=limits)
    assert outcome.exit_code not in (0, None)
    assert [setting in hint for hint in outcome.hints] == [True]


async def test_a_sandbox_that_cannot_start_says_why(one_box, monkeypatch):
    broken = Launch(argv=["/bin/sh", "-c", "echo no namespaces for you >&2"])
    monkeypatch.setattr(one_box.backend, "launch", lambda layout: broken)
    with pytest.raises(MachineError, match="did not start: no namespaces for you"):
        await one_box.run("true")
