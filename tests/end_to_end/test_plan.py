from pathlib import Path

from support.model_server import call, say
from support.scripts import CHECK, FIX, bash, last_message, results

GOAL = ("Fix double and add notes", "--check", CHECK)
NOTES = call("write", path="notes.md", content="Notes\n")


def todo(fix, notes):
    steps = [
        {"title": "Fix", "status": fix, "check": CHECK},
        {"title": "Notes", "status": notes, "artifact": "notes.md"},
    ]
    return call("todo", steps=[step for step in steps if step["status"]])


def test_a_step_is_done_only_once_its_check_passes_and_its_artifact_exists(project, serve):
    server = serve(
        [todo("done", "done"), FIX, todo("done", "open"), NOTES, todo("done", "done"), say("Done.")]
    )
    project.run(server, *GOAL, "--max-attempts", 1).expect("accepted", 0)
    first = results(server)[0]
    assert '"Fix" stays open: its check failed' in first
    assert '"Notes" stays open: its artifact notes.md' in first


def test_a_claim_with_open_steps_goes_back_and_a_dropped_step_is_in_the_receipt(project, serve):
    server = serve([FIX, todo("done", "open"), say("Done."), todo("done", None), say("Done.")])
    done = project.run(server, *GOAL).expect("accepted", 0)
    assert '"Notes" is still open' in last_message(server, 3)
    assert "Plan step dropped: Notes" in Path(done["receipt"]).read_text()


def test_a_changed_artifact_and_evidence_older_than_the_code_go_back(project, serve):
    script = [FIX, NOTES, todo("done", "done"), bash("echo more >> notes.md"), say("Done.")]
    server = serve([*script, bash("rm notes.md"), say("Done."), NOTES, todo("done", "done"), say("Done.")])
    project.run(server, *GOAL).expect("accepted", 0)
    assert "its check ran on older code" in last_message(server, 5)
    assert "notes.md changed after it was locked" in last_message(server, 5)
    assert "notes.md is missing" in last_message(server, 7)


def test_steps_finished_out_of_order_go_back(project, serve):
    server = serve([NOTES, todo("open", "done"), FIX, todo("done", "done"), say("Done.")])
    done = project.run(server, *GOAL, "--max-attempts", 1).expect("rejected", 1)
    assert any('"Notes" was finished before "Fix"' in check["detail"] for check in done["checks"])


def test_a_steps_check_meets_the_shell_rules_even_when_it_was_named_earlier(project, serve):
    named = call("todo", steps=[{"title": "Clean", "check": "rm app.py"}])
    server = serve(
        [named, call("todo", steps=[{"title": "Clean", "status": "done"}]), call("give_up", reason="-")]
    )
    project.run(server, "Clean up", "--deny", "bash(rm *)")
    assert "its check may not run" in results(server)[1]
    assert project.has("app.py")
