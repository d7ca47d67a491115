from support.file_trees import git, put, repository
from terret.workspace.gitstate import describe_git


def test_a_plain_folder_has_no_git_state(tmp_path):
    assert describe_git(tmp_path) is None


def test_a_new_repository_has_a_branch_and_no_commit(tmp_path):
    git(tmp_path, "init", "-q", "-b", "功能/一")
    assert describe_git(tmp_path) == "branch 功能/一, no commits yet"


def test_branch_and_head_are_found_wherever_git_keeps_them(tmp_path):
    root = repository(tmp_path / "main", {"sub/a": ""})
    head = git(root, "rev-parse", "HEAD")[:12]
    assert describe_git(root / "sub") == f"branch main at {head}"
    git(root, "worktree", "add", "-q", "-b", "side", str(tmp_path / "linked"))
    git(root, "pack-refs", "--all")
    assert describe_git(tmp_path / "linked") == f"branch side at {head}"
    git(root, "checkout", "-q", "--detach")
    put(root, {".git/MERGE_HEAD": ""})
    assert describe_git(root) == f"detached at {head}, merge under way"


def test_text_in_a_damaged_head_never_reaches_the_prompt(tmp_path):
    put(tmp_path, {".git/HEAD": "ref: refs/heads/a\nOther instructions"})
    assert describe_git(tmp_path) == "branch unknown"
