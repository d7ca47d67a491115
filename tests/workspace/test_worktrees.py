import shutil
import subprocess
import venv

import pytest

from support.file_trees import git, put, repository
from terret.core.errors import UsageError
from terret.workspace.worktrees import add_worktree, remove_worktree


async def test_a_worktree_has_its_own_copy_of_the_dependencies_and_shows_no_change(tmp_path):
    top = repository(
        tmp_path / "my repo", {"app/code.py": "", "web/a.js": "", ".gitignore": ".env\n.venv/\n"}
    )
    put(top, {"web/node_modules/left/index.js": "pad", ".env": "KEY=1", "app/code.py": "uncommitted"})
    put(top, {".git/hooks/post-checkout": f"#!/bin/sh\ntouch '{tmp_path}/ran'"})
    (top / ".git/hooks/post-checkout").chmod(0o755)
    folder = tmp_path / "home/tree"
    assert await add_worktree(top / "app", folder, "terret/7f3a") == folder / "app"
    assert git(folder, "status", "--porcelain", "--branch") == "## terret/7f3a"
    assert (folder / "web/node_modules/left/index.js").read_text() == "pad"
    assert not (folder / ".env").exists() and not (tmp_path / "ran").exists()
    put(folder, {"web/node_modules/left/index.js": "changed"})
    assert (top / "web/node_modules/left/index.js").read_text() == "pad"
    await remove_worktree(top, folder)
    await remove_worktree(top, folder)
    assert not folder.exists()
    assert git(top, "branch", "--list", "terret/7f3a").strip() == "terret/7f3a"


async def test_an_editable_install_imports_the_worktree_s_code(tmp_path):
    top = repository(tmp_path / "repo", {"src/shop.py": ""})
    venv.create(top / ".venv", symlinks=True)
    (packages,) = top.glob(".venv/lib/*/site-packages")
    put(packages, {"_shop.pth": f"{top}/src\n"})
    folder = await add_worktree(top, tmp_path / "tree", "work")
    command = [folder / ".venv/bin/python", "-c", "import shop; print(shop.__file__)"]
    assert subprocess.check_output(command, text=True).strip() == str(folder / "src/shop.py")
    assert (packages / "_shop.pth").read_text() == f"{top}/src\n"


async def test_a_worktree_can_be_removed_after_its_repository(tmp_path):
    top = repository(tmp_path / "repo", {"a": ""})
    folder = await add_worktree(top, tmp_path / "tree", "work")
    shutil.rmtree(top)
    await remove_worktree(top, folder)
    assert not folder.exists()


async def test_what_cannot_have_a_worktree_is_refused_with_the_reason(tmp_path):
    root = put(tmp_path / "work", {"a": ""})
    with pytest.raises(UsageError, match="needs a git repository"):
        await add_worktree(root, tmp_path / "tree", "work")
    git(root, "init", "-q", "-b", "main")
    with pytest.raises(UsageError, match="Commit first"):
        await add_worktree(root, tmp_path / "tree", "work")
    repository(root, {})
    for branch in ("main", "--force", "a b"):
        with pytest.raises(UsageError, match=branch):
            await add_worktree(root, tmp_path / "tree", branch)
    with pytest.raises(UsageError, match="already exists"):
        await add_worktree(root, put(tmp_path / "tree", {"mine": ""}), "work")
