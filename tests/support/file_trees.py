"""Small folders and git repositories to test with."""

import os
import subprocess
from pathlib import Path
from shutil import which

import pytest


def put(root, files):
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def contents(root):
    """Every file's bytes and run bit, and every link's target, .git aside."""
    found = {}
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in folders + files):
            name = str(path.relative_to(root))
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = (path.read_bytes(), bool(path.stat().st_mode & 0o100))
    return found


def git(folder, *arguments, stdin=None):
    if not which("git"):
        pytest.skip("git is not installed")
    settings = ["user.name=Test", "user.email=test@example.com", "protocol.file.allow=always", "gc.auto=0"]
    options = [word for setting in settings for word in ("-c", setting)]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *options, *arguments], cwd=folder, env=env, input=stdin, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout).rstrip("\n")


def repository(root, files, *options):
    """With all of `files` committed, ignored or not."""
    put(root, files)
    git(root, "init", "-q", "-b", "main", *options)
    git(root, "add", "-f", ".")
    git(root, "commit", "-q", "-m", "Start")
    return root
