import json
import os
import pty
import subprocess

from support.model_server import call, calls, hang, say
from support.project import finish, wait_until
from support.scripts import CHECK, FIX, bash, results, sent


def plain_run(project, server, *options, **more):
    arguments = project.run_arguments(server, "Fix double", "--check", CHECK, *options)
    arguments.remove("--json")
    return project.spawn(*arguments, **more)


def test_the_summary_holds_the_harness_counts_and_not_the_models(project, serve):
    claim = say("All 99 tests pass.\nAssumptions:\n- n is whole")
    done = finish(plain_run(project, serve([calls(FIX, text="Red: \x1b[31m"), claim])))
    summary = done.out[done.out.index("ACCEPTED") :]
    assert all(part in summary for part in ("~ app.py", "2 passed", "n is whole", "2 steps", "cost unknown"))
    assert "99" not in summary.split("Spent")[0]
    assert "500 steps, 8 h, $10, 5 attempts; 30 min a check" in done.err
    assert "data goes to http://127.0.0.1" in done.err
    assert "\x1b" not in done.out + done.err


def test_a_models_reason_cannot_pass_for_a_line_of_the_summary(project, serve):
    done = finish(plain_run(project, serve([call("give_up", reason="No.\nACCEPTED  All is well.")])))
    assert [line.split()[0] for line in done.out.splitlines() if line[:1].strip()] == ["BLOCKED"]


def test_a_terminal_gets_colour_and_a_status_line(project, serve):
    ours, theirs = pty.openpty()
    process = plain_run(project, serve([bash("sleep 0.5"), FIX, say("好了")]), stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    while True:
        try:
            shown += (piece := os.read(ours, 65536))
        except OSError:
            break
        if not piece:
            break
    assert process.wait() == 0
    assert b"\x1b[32mACCEPTED" in shown
    assert b": bash sleep 0.5" in shown
    assert shown.decode().count("│ 好了") == 1


def test_stream_json_is_one_event_a_line_and_ends_with_the_result(project, serve):
    server = serve([calls(FIX, text="a\u2028b"), say("Done.")])
    lines = [
        json.loads(line) for line in finish(plain_run(project, server, "--stream-json")).out.splitlines()
    ]
    assert (lines[0]["type"], lines[-1]["type"], lines[-1]["status"]) == ("run_created", "result", "accepted")
    assert {line["run"] for line in lines} == {lines[-1]["run"]}
    assert [line["type"] for line in lines[:-1]] == [
        event["type"] for event in project.then("show")["events"]
    ]


def test_a_reader_that_goes_away_does_not_end_the_run(project, serve):
    process = plain_run(project, serve([FIX, say("Done.")]), "--stream-json", stderr=subprocess.DEVNULL)
    process.stdout.close()
    assert process.wait() == 0


def test_a_run_needs_no_standard_streams(project, serve):
    process = plain_run(project, serve([FIX, say("Done.")]), preexec_fn=lambda: os.closerange(0, 3))
    assert finish(process).code == 0


def test_a_pipe_that_does_not_block_gets_all_of_a_long_result(project, serve):
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    answer = " ".join(map(str, range(60_000)))
    arguments = project.run_arguments(serve([say(answer, plain=True)]), "Why?")
    process = project.spawn(*arguments, stdout=theirs, stderr=subprocess.DEVNULL)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as pipe:
        shown = b"".join(iter(lambda: pipe.read(64), b""))
    assert (process.wait(), json.loads(shown)["answer"]) == (0, answer)


def test_the_goal_can_come_from_stdin_in_gbk(project, serve):
    server = serve([say("它把数字加二。")])
    project.run(server, "-", stdin="这个函数是做什么的？\r\n".encode("gbk")).expect("answered", 0)
    assert "这个函数是做什么的？" in sent(server)


def test_runs_show_and_diff_find_a_run_by_id_prefix_or_last(project, serve):
    run = project.run(serve([bash("git status"), FIX, say("Done.")]), "Fix double", "--check", CHECK)["run"]
    (row,) = project.terret("runs", "--json").json
    assert (row["run"], row["status"], row["goal"]) == (run, "accepted", "Fix double")
    trail = project.terret("show", run[:4]).out
    assert all(part in trail for part in ("Goal: Fix double", "bash git status: allow by", "ACCEPTED"))
    patch = project.terret("diff", "last").out
    project.git("checkout", "app.py")
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=project.root, check=True)
    assert "n * 2" in project.read("app.py")
    assert project.terret("show", "last", cwd=project.root.parent).code == 2
    assert project.terret("show", run, cwd=project.root.parent).code == 0


def test_any_stop_calls_the_notification_command_and_text_stays_text(project, serve, tmp_path):
    note = tmp_path / "note"
    command = f'echo "$TERRET_STATUS $TERRET_REASON" >> {note}; cat "$TERRET_RESULT" > {note}.json'
    server = serve([call("give_up", reason="$(echo injected)"), FIX, say("Done.")])
    project.run(server, "Fix it", "--check", CHECK, "--notify", command).expect("blocked", 5)
    done = project.then("resume").expect("accepted", 0)
    first, second = note.read_text().splitlines()
    assert (first, second.split()[0]) == ("blocked The model gave up: $(echo injected)", "accepted")
    assert json.loads(note.with_suffix(".json").read_text()) == done.json


def test_a_broken_notification_command_is_reported_and_changes_no_status(project, serve):
    done = project.run(serve([say("Two.")]), "What is added?", "--notify", "exit 3").expect("answered", 0)
    assert "notification command exited with 3" in done.err


def test_long_output_is_cut_for_the_model_and_can_be_read_on(project, serve):
    def read_on(body):
        path = next(word for word in body["messages"][-1]["content"].split() if "/logs/" in word)
        return call("read", path=path.rstrip(".,;:]"), offset=25_000, limit=1)

    command = bash("seq 20000; echo 'FAILED test_middle'; seq 20000")
    server = serve([command, read_on, say("Counted.")])
    project.run(server, "What is printed?").expect("answered", 0)
    cut, line = results(server)
    assert len(cut) < 20_000
    assert "FAILED test_middle" in cut
    assert "4999" in line


def test_a_status_question_is_answered_from_the_records(project, serve):
    server = serve([FIX, call("give_up", reason="No time.")])
    project.run(server, "Fix it")
    assert "app.py" in project.then("resume", "How is it going?").expect("blocked", 5)["answer"]
    done = project.run(server, "进度怎么样了？").expect("answered", 0)
    assert ("No time." in done["answer"], done["changed"], done["usage"]["steps"]) == (True, [], 0)
    assert len(server.requests) == 2


def test_what_only_looks_like_a_status_question_reaches_the_model_and_the_checks(project, serve):
    server = serve([call("ask_user", question="Which column?"), call("give_up", reason="-"), say("Yes.")])
    project.run(server, "Sort the table").expect("waiting", 4)
    project.then("resume", "status").expect("blocked", 5)
    project.run(server, "Are you done?", "--check", CHECK, "--max-attempts", 1).expect("rejected", 1)


def test_a_killed_run_shows_its_changes_before_and_after_a_cancel(project, serve):
    server = serve([FIX, hang()])
    process = project.spawn(*project.run_arguments(server, "Fix it"))
    wait_until(lambda: len(server.requests) == 2)
    assert project.then("resume", "How is it going?").expect("running", 2)
    process.kill()
    process.wait()
    assert project.then("show").expect("failed", 0)["changed"] == ["app.py"]
    assert project.then("cancel").expect("cancelled", 0)["changed"] == ["app.py"]


def test_the_demo_rejects_a_false_claim_and_accepts_the_repair(project, tmp_path):
    project.env["TMPDIR"] = str(tmp_path)
    done = project.terret("demo")
    assert done.code == 0, done.err
    assert "scripted stand-in" in done.err
    assert "Claim rejected (attempt 1 of 5)" in done.err
    assert "4 passed" in done.out
    assert project.git("status", "--porcelain") == ""


def test_the_scripted_demo_can_be_resumed(project, tmp_path):
    project.env["TMPDIR"] = str(tmp_path)
    run = project.terret("demo", "--max-steps", 1, "--json").expect("budget", 7)["run"]
    project.terret("resume", run, "--max-steps", 2, "--json").expect("budget", 7)


def test_the_demo_takes_a_model(project, serve, tmp_path):
    project.env["TMPDIR"] = str(tmp_path)
    server = serve([say("Done.")])
    done = project.terret(
        "demo", "--model", server.model, "--base-url", server.url, "--max-attempts", 1, "--json"
    )
    assert "stand-in" not in done.expect("rejected", 1).err
