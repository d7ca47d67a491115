import os

from terret.core.changes import Change, ChangeKind


def test_by_default_the_workspace_is_writable_and_secrets_and_gits_files_are_guarded(project, home):
    (home / ".aws").mkdir()
    project.add("web/.env.local", ".terret/config.toml")
    project.add("tests/key.pem", text="PRIVATE KEY")
    project.git("add", "tests")
    confinement = project.confinement()
    assert confinement.writable == (str(project.root),)
    assert set(confinement.hidden) == project.paths(".env", "web/.env.local", home / ".aws")
    assert set(confinement.read_only) == project.paths(".git/hooks", ".git/config", ".terret")
    assert project.confinement() == confinement
    assert set(project.confinement(allow=["read(.env*)", "read(~/.aws)"]).hidden) == set()


def test_one_file_of_a_secret_folder_can_be_opened(project, home):
    project.add(home / ".ssh/known_hosts", home / ".ssh/id_rsa")
    hidden = project.confinement(allow=["read(~/.ssh/known_hosts)", "read(.env)"]).hidden
    assert hidden == (str(home / ".ssh/id_rsa"),)


def test_globs_become_the_paths_that_exist_now(project):
    rules = {"deny": ["read(*.csv)", "write(docs/**)", "write(absent/**)"], "ask": ["write(src/a.*)"]}
    confinement = project.confinement(**rules)
    assert set(confinement.hidden) == project.paths(".env", "data/sales.csv")
    assert set(confinement.read_only) == project.paths("docs", "src/a.py", ".git/hooks", ".git/config")
    project.add("src/deep/new.csv")
    (project.root / "data/sales.csv").unlink()
    assert set(project.confinement(**rules).hidden) == project.paths(".env", "src/deep/new.csv")


def test_an_approved_file_is_opened_and_its_neighbours_are_not(project):
    ask = ["write(src/**)"]
    allow = project.bash("echo >> src/a.py", ask=ask).grants
    read_only = set(project.confinement(ask=ask, allow=allow).read_only)
    assert read_only & project.paths("src", "src/a.py", "src/b.py") == project.paths("src/b.py")


def test_a_file_in_a_create_only_folder_is_fixed_once_it_exists(project):
    rules = {"allow": ["create(out/**)"], "deny": ["write(**)"]}
    before = project.confinement(**rules)
    assert (before.writable, set(before.create_only)) == ((), project.paths("out"))
    project.add("out/a.csv")
    assert set(project.confinement(**rules).read_only) - set(before.read_only) == project.paths("out/a.csv")


def test_a_planted_link_does_not_open_its_target(project, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (project.root / "out").symlink_to(tmp_path / "elsewhere")
    confinement = project.confinement(allow=["write(out/**)", "create(out/**)"])
    assert (confinement.writable, confinement.create_only) == ((str(project.root),), ())


def test_a_planted_git_pointer_opens_nothing(project, folder):
    (folder.root / ".git").write_text(f"gitdir: {project.root}/.git\n")
    assert folder.confinement().writable == (str(folder.root),)


def test_a_worktree_inside_terrets_home_can_commit(project, tmp_path):
    own = tmp_path.resolve() / "own"
    project.git("worktree", "add", "-q", str(own / "trees/one"))
    (own / "logs").mkdir()
    tree = project.at(own / "trees/one").use(own=[own], readable=[own / "logs"])
    tree.add(".env")
    confinement = tree.confinement()
    assert confinement.writable == (str(tree.root), str(project.root / ".git"))
    assert set(confinement.hidden) == tree.paths(own, ".env")
    guarded = project.paths(".git/hooks", ".git/config", tree.root / ".git", own / "logs")
    assert guarded <= set(confinement.read_only)
    assert tree.write("app.py").ruling == "allow"
    assert tree.read("../../journal.db").ruling == "deny"


def test_a_subfolder_of_a_repository_can_commit(project):
    confinement = project.at(project.root / "src").confinement()
    assert set(confinement.writable) == project.paths("src", ".git")
    assert set(confinement.read_only) == project.paths(project.root, ".git/hooks", ".git/config")


def test_no_write_grant_opens_terrets_own_files(project, tmp_path):
    own = tmp_path.resolve() / "own"
    own.mkdir()
    confinement = project.use(own=[own]).confinement(allow=[f"write({own}/runs/**)", "write(/srv/out/**)"])
    assert confinement.writable == (str(project.root), os.path.realpath("/srv/out"))


def test_the_other_grants_are_passed_on_less_what_is_denied_or_still_asks(project):
    project.add("db.sock")
    confinement = project.confinement(
        allow=[
            *("net(*.example.com)", "net(localhost:5432)", "net(127.0.0.1:6379)", "socket(db.sock)"),
            *("env(A_TOKEN)", "env(B_TOKEN)", "install"),
        ],
        ask=["net(b.example.com)"],
        deny=["net(a.example.com)", "net(127.0.0.1:6379)", "env(B_TOKEN)", "install(npm)"],
    )
    assert (confinement.hosts, confinement.ports) == (("*.example.com",), (5432,))
    assert {"a.example.com", "b.example.com"} <= set(confinement.denied_hosts)
    assert set(confinement.sockets) == project.paths("db.sock")
    assert (confinement.variables, confinement.installers) == (("A_TOKEN",), ("pip", "uv", "cargo"))


def test_changes_beyond_the_grants_are_breaches(project):
    def breached(changes, **rules):
        listed = [Change(path, ChangeKind(kind)) for path, kind in map(str.split, changes)]
        return [sentence.split()[0] for sentence in project.policy.breaches(listed, project.grants(**rules))]

    changes = ["app.py modified", "out/new added", "out/old modified", "out/gone deleted"]
    assert breached(changes) == []
    assert breached(changes, deny=["write(out/**)"]) == ["out/new", "out/old", "out/gone"]
    assert breached(changes, deny=["write(out/**)"], allow=["create(out/**)"]) == ["out/old", "out/gone"]
    assert breached(changes, allow=["create(out/**)"]) == ["out/old", "out/gone"]
    approved = ["write(**)", "write(out/new)", f"write({project.root}/out/old)"]
    assert breached(changes, ask=["write(out/**)"], allow=approved) == ["out/gone"]
    assert breached(changes[:1], mode="plan") == ["app.py"]
    assert breached([".terret/config.toml added"], allow=["write"]) == [".terret/config.toml"]


def test_the_fingerprint_ignores_honest_work(folder):
    folder.add("app.py", "data/a.csv")
    grants = folder.grants(deny=["write(data/**)"])
    start = folder.policy.fingerprint(grants)
    folder.commit()
    folder.git("branch", "--track", "feature")
    folder.add("app.py", "data/__pycache__/a.pyc", text="changed")
    assert folder.policy.fingerprint(grants) == start


def test_the_fingerprint_sees_what_checkpoints_leave_out(project):
    grants = project.grants(deny=["write(build/**)"])
    start = project.policy.fingerprint(grants)
    project.add(".git/hooks/pre-commit", "build/a.o", ".terret/config.toml", text="changed")
    project.git("config", "core.fsmonitor", "false")
    changed = {
        path for path, digest in project.policy.fingerprint(grants).items() if start.get(path) != digest
    }
    assert changed == {".git/hooks/pre-commit", ".git/config", "build/a.o", ".terret/config.toml"}
