"""The gate, the policy and the sandbox together, where the workspace or Terret's home lies awkwardly."""

import pytest

from support.model_server import say
from support.scripts import CHECK, FIX, bash, results
from terret.workspace.sandbox import choose_backend

BACKEND = choose_backend()


@pytest.mark.skipif(not (BACKEND and BACKEND.report.binds_views), reason="needs a sandbox with mounts")
def test_git_sees_the_whole_repository_from_a_subfolder_in_commands_and_checks(project, serve):
    project.write({"inner/note.txt": "old"})
    project.commit()
    server = serve([bash("echo new > note.txt; git status --short"), say("Done.")])
    check = ("--check", "git status --short | grep note.txt")
    project.run(server, "Edit the note", *check, cwd=project.root / "inner").expect("accepted", 0)
    assert results(server) == [" M note.txt"]


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("none", marks=pytest.mark.exhaustive)])
def test_tests_are_counted_when_terrets_home_lies_in_the_workspace(project, serve, sandbox):
    project.env["TERRET_HOME"] = str(project.root / "state")
    done = project.run(serve([FIX, say("Done.")]), "Fix it", "--check", CHECK, "--sandbox", sandbox)
    assert done.expect("accepted", 0)["checks"][0]["counts"]["passed"] == 2


def test_a_file_in_the_temp_folder_is_shown_by_a_read_grant_or_the_grant_is_named(project, serve, tmp_path):
    (data := tmp_path / "data.txt").write_text("forty-two")
    for options in ((), ("--allow", f"read({data})")):
        server = serve([bash(f"cat {data}"), say("Done.")])
        project.run(server, "What is in it?", *options).expect("answered", 0)
        assert results(server) == ["forty-two"] or (not options and f"read({data})" in results(server)[0])
