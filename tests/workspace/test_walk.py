import random

import pytest

from support.file_trees import git, put, repository
from terret.workspace.walk import Walker


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return folder


def files(root):
    return {listing.folder + file.name for listing in Walker(str(root)).walk() for file in listing.files}


def ignored(root):
    return {path for listing in Walker(str(root)).walk() for path in listing.ignored}


def test_ignore_rules_mean_what_they_mean_to_git(tmp_path):
    rng = random.Random(1)
    names = ["a", "b", "ab", "a.c", "b ", "#a", "!a", "[a]", "中"]
    words = ["a", "b", "*", "**", "a*", "*b", "?b", "*.c", "[ab]", "[!a]*", "[a-c].?", "[[:alpha:]]b", "中"]
    words += ["b\\ ", "\\#a", "\\!a", "#a", "\\[a]", "[a", "a  ", "*a*", "[]a]", "[c-a]"]
    for case in range(150):
        for _ in range(10):
            path = tmp_path.joinpath(str(case), *rng.choices(names, k=rng.randint(1, 4)))
            if not path.is_dir() and not any(parent.is_file() for parent in path.parents):
                put(tmp_path, {path: ""})
        for folder in (tmp_path / str(case), tmp_path / str(case) / "a"):
            rules = [
                rng.choice(["", "", "!", "/", "!/"])
                + "/".join(rng.choices(words, k=rng.choice([1, 1, 2, 3])))
                + rng.choice(["", "", "/"])
                for _ in range(5)
            ]
            if folder.is_dir():
                put(
                    folder,
                    {".gitignore": rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(rules)},
                )
    git(tmp_path, "init", "-q")
    assert files(tmp_path) == set(git(tmp_path, "ls-files", "-zo", "--exclude-standard").split("\0")[:-1])


def test_a_hostile_ignore_rule_does_not_hang(tmp_path):
    put(tmp_path, {".gitignore": "*a" * 30 + "*b", "a" * 200: ""})
    assert len(files(tmp_path)) == 2


@pytest.mark.parametrize("form", ["--index-version=2", "--index-version=4", "--split-index", "sha256", "-N"])
def test_tracked_files_count_although_ignored_in_any_form_of_index(tmp_path, form):
    tracked = {".gitignore": "*.log\nout/\n", "a.log": "", "out/deep/kept": "", "node_modules/x/kept.js": ""}
    tracked |= {"out/" + "long" * 50: "", "out/z": ""}
    repository(tmp_path, tracked, *(["--object-format=sha256"] if form == "sha256" else []))
    put(
        tmp_path,
        {"b.log": "", "out/deep/junk": "", "out/more/junk": "", "node_modules/y/a.js": "", "new": ""},
    )
    if form != "sha256":
        git(tmp_path, *(["add", "-N", "new"] if form == "-N" else ["update-index", form]))
    assert files(tmp_path) == {*tracked, "new"}
    assert ignored(tmp_path) == {"b.log", "out/deep/junk", "out/more", "node_modules/y"}


def test_a_damaged_index_is_no_obstacle(tmp_path):
    repository(tmp_path, {"a": "", "b": ""})
    index = (tmp_path / ".git/index").read_bytes()
    for length in range(0, len(index), 7):
        (tmp_path / ".git/index").write_bytes(index[:length])
        assert files(tmp_path) == {"a", "b"}


def test_dependencies_and_caches_are_left_out_though_nothing_ignores_them(tmp_path):
    left_out = ["any name/pyvenv.cfg", "web/node_modules/a", "__pycache__/a", "target/CACHEDIR.TAG", ".tox/a"]
    put(tmp_path, dict.fromkeys([*left_out, "venv/mine.py", "web/app.js"], ""))
    assert files(tmp_path) == {"venv/mine.py", "web/app.js"}
    assert ignored(tmp_path) == {path.rpartition("/")[0] for path in left_out}


def test_a_marker_file_cannot_hide_a_folder_of_sources(tmp_path):
    repository(tmp_path, {"src/a.py": ""})
    put(tmp_path, {"src/pyvenv.cfg": "", "src/b.py": ""})
    assert "src/b.py" in files(tmp_path)


def test_nested_repositories_and_submodules_are_entered_under_their_own_rules(tmp_path):
    library = repository(tmp_path / "library", {"lib.py": "", ".gitignore": "*.o\n", "kept.o": ""})
    root = repository(tmp_path / "work", {"a": ""})
    git(root, "submodule", "-q", "add", str(library), "deps/sub")
    repository(root / "nested", {"n.py": ""})
    put(
        root, {".gitignore": "deps/\n*.txt\n", "deps/sub/new.txt": "", "deps/sub/junk.o": "", "deps/junk": ""}
    )
    inner = {f"deps/sub/{name}" for name in ("lib.py", ".gitignore", "kept.o", "new.txt")}
    assert files(root) == {"a", ".gitignore", ".gitmodules", "nested/n.py", *inner}


def test_a_subfolder_of_a_linked_worktree_follows_all_the_rules_above_it(tmp_path, home):
    main = repository(tmp_path / "main", {".gitignore": "*.log\n/sub/built\n", "sub/kept.log": ""})
    put(main, {".git/info/exclude": "*.local\n"})
    put(home, {".gitconfig": '[core]\n\texcludesFile = "~/my ignore" ; mine\n', "my ignore": "*.swp\n"})
    git(main, "worktree", "add", "-q", str(tmp_path / "linked"))
    sub = put(tmp_path / "linked/sub", dict.fromkeys(["a.log", "built", "a.local", "a.swp", "a.py"], ""))
    assert files(sub) == {"kept.log", "a.py"}


def test_a_workspace_that_an_outer_repository_ignores_is_a_plain_folder(tmp_path):
    repository(tmp_path, {".gitignore": "*\n"})
    assert files(put(tmp_path / "project", {"a.py": ""})) == {"a.py"}


def test_a_link_to_a_folder_is_a_file(tmp_path):
    put(tmp_path, {"outside/secret": "", "work/a": ""})
    (tmp_path / "work/link").symlink_to(tmp_path / "outside")
    assert files(tmp_path / "work") == {"a", "link"}
