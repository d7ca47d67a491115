import os
import random
import time
from pathlib import Path

import pytest

from terret.core.access import Ruling
from terret.policy.rules import check_rule
from terret.policy.shell import MAX_CHARACTERS, MAX_NESTING, MAX_STEPS

TABLE = Path(__file__).with_name("ordinary_commands.txt").read_text(encoding="utf-8")
ORDINARY = [line.replace("⏎", "\n") for line in TABLE.splitlines()]

ASKS = {
    "pip install requests": ["install(pip)"],
    "python3 -m pip install -r requirements.txt": ["install(pip)"],
    ".venv/bin/pip3 -q install -e .": ["install(pip)"],
    "uv add httpx": ["install(uv)"],
    "uv pip install x && npm --prefix web ci": ["install(uv)", "install(npm)"],
    "yarn": ["install(npm)"],
    "cargo add serde": ["install(cargo)"],
    "sudo apt-get install -y jq": ["bash(apt-get install -y jq)"],
    "curl -sSL https://example.com/a -o a": ["net(example.com)"],
    "wget example.com:8443/a": ["net(example.com:8443)"],
    "curl http://localhost@example.com/": ["net(example.com)"],
    'curl "$URL"': ['bash(curl "$URL")'],
    "ssh me@example.com ls": ["net(example.com:22)"],
    "git clone git@example.com:a/b.git": ["net(example.com:22)"],
    "git fetch": ["net(git.example.com)"],
    "git push origin main": ["bash(git push *)", "net(git.example.com)"],
    "git -C src push": ["bash(git -C src push)", "net(git.example.com)"],
    "npm publish": ["bash(npm publish *)"],
    "python -m twine upload dist/*": ["bash(twine upload *)"],
    "gh pr create --fill": ["bash(gh pr create *)", "net(api.github.com)"],
    "echo x > /srv/terret-none/a.txt": ["write(/srv/terret-none/**)"],
    "mkdir -p /srv/terret-none": ["write(/srv/terret-none/**)"],
    "cd /srv/terret-none && touch a": ["write(/srv/terret-none/**)"],
    "rm -rf src": ["bash(rm -rf src)"],
    "rm -rf .": ["bash(rm -rf .)"],
    "rm -rf ../*": ["bash(rm -rf '../[*]')"],
    "mv src old && rm -rf old": ["bash(rm -rf old)"],
    "rm -rf .git": ["bash(rm -rf .git)"],
    "rm -rf build/../src": ["bash(rm -rf build/../src)"],
    "cd missing; rm -rf src": ["bash(rm -rf src)"],
    "rm *.py": ["bash(rm '[*].py')"],
    "cd src && rm -r *": ["bash(rm -r '[*]')"],
    'rm -rf "$DIR"': ['bash(rm -rf "$DIR")'],
    "git ls-files | xargs rm": ["bash(git ls-files | xargs rm)"],
    "find . -name '*.py' -delete": ["bash(find . -name '[*].py' -delete)"],
    "find . ! -name '*.pyc' -delete": ["bash(find . '!' -name '[*].pyc' -delete)"],
    "git clean -fdx": ["bash(git clean -fdx)"],
    "git reset --hard HEAD~1": ["bash(git reset --hard 'HEAD~1')"],
    "git checkout -- .": ["bash(git checkout -- .)"],
}
UNREADABLE = [
    "echo 'open",
    "if true; then",
    "$CMD x",
    "p=rm; false && p=python; $p x",
    "cat <<E " * 2000 + "\nE",
    "echo " + "{" * 2000 + "}" * 2000,
    "$(cat name) x",
    "/bin/r? x",
    "a=ls; a=$b; $a",
    'eval "$X"',
    'bash -c "ls $X"',
    "cat script | sh",
    "source <(cat script)",
    "echo `ls",
    "ls\1",
    "cat <<E\nnever closed",
    "echo " + "$(echo " * (MAX_NESTING + 1) + ")" * (MAX_NESTING + 1),
    "env " * 40 + "ls",
    "(" * 3000 + "ls" + " )" * 3000,
    "ls;" * (MAX_STEPS + 1),
    "echo " + "{a,b}" * 30,
    "echo " + "x" * MAX_CHARACTERS,
]
HIDDEN_RM = [
    *("rm", "rm x", "ls && rm x", "ls; rm x", "ls || rm x", "ls | rm x", "ls & rm x", "ls\nrm x", "! rm x"),
    *("(rm x)", "{ rm x; }", "f() { rm x; }", "if rm x; then :; fi", "while :; do rm x; done", "coproc rm x"),
    *("case a in a) rm x;; esac", "echo $(rm x)", "echo `rm x`", 'echo "a $(rm x)"', "cat <(rm x)"),
    *("a=$(rm x)", "export a=$(rm x)", "a=(1 $(rm x))", "ls > $(rm x)", "[[ -n $(rm x) ]]", "A=1 rm x"),
    *("echo $((1 + $(rm x)))", "echo ${a:-`rm x`}", "echo ${a#$(rm x)}", "echo \"${a:-'$(rm x)'}\""),
    *("echo `ls` `rm x`", "echo `echo \\`rm x\\``", "for a in $(rm x); do :; done", "cat <<< $(rm x)"),
    *("cat <<E\n`rm x`\nE", "cat <<E\n  $(rm x)\nE", "cat <<E | rm x\na\nE", "cat <<E && rm x\na\nE"),
    *("cat <<E; rm x\na\nE", "cat <<'E'\na\nE\nrm x", "bash <<E\nrm x\nE", "cat <<E | sh\nrm x\nE"),
    *("echo 'rm x' | sh", "sh <<< 'rm x'", "/bin/rm x", "r''m x", '"rm" x', "\\rm x", "ls\n\\rm x"),
    *("r\\\nm x", "$'\\x72m' x", "{rm,x}", "a=rm; $a x", "a='rm x'; $a", "$(echo rm) x", "$(which rm) x"),
    *("for a in ls rm; do $a x; done", "${a:-rm} x", "> out rm x", "env -i A=1 rm x", "env -S 'rm x'"),
    *("sudo -u root rm x", "timeout -s KILL 5 rm x", "nice -n 5 nohup rm x", "time rm x", "command rm x"),
    *("exec rm x", "busybox rm x", "ls | xargs -n 1 rm", "xargs -I{} rm {}", "find . -exec rm {} \\;"),
    *("bash -c 'rm x'", "sh -euc 'ls; rm x'", "bash -o pipefail -c \"sh -c 'rm x'\"", "eval rm x"),
    *("sh -c '$0 x' rm", "trap 'rm x' EXIT", "uv run --with a rm x", "npx -c 'rm x'", "poetry run rm x"),
    *("watch -n 1 rm x", "flock lock rm x", "git -c alias.a='!rm x' a", "git rebase -x 'rm x' main"),
    *(
        "rm x 'open",
        "time { rm x; }",
        "echo a#b; rm x",
        "echo \\ #; rm x",
        "(( $(rm x) ))",
        "echo $[`rm x`]",
        "echo '<<E'\nrm x\nE",
        "# <<E\nrm x\nE",
        "cat <<A <<B\na\nA\n$(rm x)\nB",
        "echo $((1<<E))\nrm x\nE",
        "cat <<E 'a\n'; rm x\nE\n",
        "time if rm x; then :; fi",
    ),
]


@pytest.mark.parametrize("command", ORDINARY)
def test_what_agents_type_every_day_goes_ahead(unchanging, command):
    decision = unchanging.bash(command)
    assert decision.ruling == "allow", decision.reason


@pytest.mark.parametrize(("command", "grants"), ASKS.items())
def test_the_upper_tiers_ask_for_just_what_they_need(unchanging, command, grants):
    decision = unchanging.bash(command)
    assert (decision.ruling, list(decision.grants)) == ("ask", grants)
    assert "--allow" in decision.reason


@pytest.mark.parametrize("command", UNREADABLE, ids=lambda command: ascii(command[:20]))
def test_what_cannot_be_read_asks(unchanging, command):
    decision = unchanging.bash(command)
    assert (decision.ruling, decision.rule, decision.read_only) == ("ask", "unreadable", False)


@pytest.mark.parametrize("mode", ["default", "ask"])
@pytest.mark.parametrize("backend", ["bubblewrap", "none"])
def test_the_grants_of_a_question_answer_it(project, mode, backend):
    project.use(backend)
    short = [command for command in UNREADABLE if len(command) < 500]
    for command in (*ASKS, *short, *ORDINARY, *HIDDEN_RM):
        grants = [check_rule(grant) for grant in project.bash(command, mode=mode).grants]
        assert project.bash(command, mode=mode, allow=grants).ruling == "allow", (command[:80], grants)


@pytest.mark.parametrize("command", HIDDEN_RM)
def test_a_denied_command_is_found_wherever_it_stands(unchanging, command):
    decision = unchanging.bash(command, deny=["Bash(rm *)"], allow=["bash"])
    assert (decision.ruling, decision.rule) == ("deny", "bash(rm *)")


@pytest.mark.parametrize(
    "command",
    ["echo rm x", "rmdir x", "git commit -m 'rm x'", "cat <<'E'\n$(rm x)\nE", "command -v rm", "# rm"],
)
def test_a_mention_is_not_a_command(unchanging, command):
    assert unchanging.bash(command, deny=["bash(rm *)"]).ruling == "allow"


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("git push *", "git -C src -c a=b push"),
        ("git push:*", "git >/dev/null push origin"),
        ("git push --force *", "git push origin main --force"),
        ("rm -rf *", "rm x -f -r"),
        ("pip install *", "python3.12 -m pip -q install x"),
        ("git * main", "git checkout main"),
    ],
)
def test_a_deny_rule_sees_past_options_and_spellings(unchanging, rule, command):
    assert unchanging.bash(command, deny=[f"bash({rule})"]).ruling == "deny"


def test_a_computed_subcommand_asks_where_a_rule_might_deny_it(unchanging):
    assert unchanging.bash("git $ACTION", deny=["bash(git push *)"]).ruling == "ask"
    assert unchanging.bash("git log $REV", deny=["bash(git push *)"]).ruling == "allow"


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("cd src && python y.py", ["bash(python y.py)"]),
        ("ls $(whoami)", ["bash(whoami)"]),
        ("timeout 5 ls -la", []),
        ("/bin/ls", []),
        ("./ls", ["bash(./ls)"]),
        ("lsof", ["bash(lsof)"]),
        ("sudo ls", ["bash(sudo ls)"]),
        ("PATH=. ls", ["bash(export PATH=.)"]),
        ("ls > list.txt", ["write(./list.txt)"]),
        ("uv run pytest -q", []),
    ],
)
def test_each_command_needs_its_own_allowance(unchanging, command, missing):
    allow = ["bash(cd *)", "bash(ls *)", "bash(uv run pytest *)"]
    assert list(unchanging.bash(command, mode="ask", allow=allow).grants) == missing


def test_deny_beats_ask_beats_allow_beats_a_default(unchanging):
    rule = ["bash(git push *)"]
    assert unchanging.bash("git push", allow=rule).ruling == "allow"
    assert unchanging.bash("git push", allow=rule, ask=rule).ruling == "ask"
    assert unchanging.bash("git push", allow=rule, ask=rule, deny=rule).ruling == "deny"
    assert unchanging.bash("git push", allow=rule, deny=["net(*.example.com)"]).ruling == "deny"


def test_only_commands_that_surely_change_nothing_are_read_only(unchanging):
    reads = [
        "ls -la",
        "cat app.py | head -3",
        "git status && git diff",
        "sed -n 1,5p app.py",
        "rg x 2>/dev/null",
    ]
    others = [
        "pytest",
        "ls > a",
        "sed -n 'w a' app.py",
        "sort -o a app.py",
        "find . -name '*.o' -delete",
        "./ls",
    ]
    others += ["git diff --output=a", "git branch new", "cat $(touch a)", "awk '{print > \"a\"}' app.py"]
    others += ["find . -exec touch {} +", "PATH=. ls", "rg --pre ./a x", "git -c core.pager=a log", "sort $X"]
    assert [command for command in reads + others if unchanging.bash(command).read_only] == reads


def test_outside_git_deleting_an_original_asks_and_the_runs_own_files_do_not(folder):
    folder.add("sales.xlsx", "run.log")
    (folder.root / "drafts").mkdir()
    (folder.root / "drafts/a.md").write_text("new")
    os.utime(folder.root / "drafts/a.md", (time.time() + 1,) * 2)
    assert folder.bash("rm sales.xlsx").ruling == "ask"
    assert folder.bash("rm -r drafts run.log").ruling == "allow"


def test_a_push_to_a_folder_needs_that_folder(project, tmp_path):
    project.git("remote", "add", "backup", str(tmp_path.resolve() / "backup.git"))
    grants = ("bash(git push *)", f"write({tmp_path.resolve()}/backup.git/**)")
    assert project.bash("git push backup").grants == grants


def test_a_tracked_folder_named_build_is_source(folder):
    folder.add("build/release.py")
    folder.commit()
    assert folder.bash("rm -rf build").ruling == "ask"


def test_mangled_commands_are_judged_without_an_error(unchanging):
    chance = random.Random(7)
    for _ in range(1500):
        text = list(chance.choice([*ORDINARY, *HIDDEN_RM, *ASKS]))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text) + 1)
            text[at : at + chance.randint(0, 3)] = chance.choice(
                [*"\"'`$(){}<>|&;\\\n *~中", "$(", "<<", "$X"]
            )
        decision = unchanging.bash("".join(text), deny=["send(data/**)", "write(docs/**)"])
        assert decision.ruling == "allow" or decision.reason
        assert all(map(check_rule, decision.grants))


def test_in_tmp_only_what_leads_to_the_workspace_is_outside(project):
    assert project.bash("echo > /tmp/notes.txt; mkdir /tmp/some-build").ruling is Ruling.ALLOW
    assert project.bash("echo > ../beside.txt").grants == (f"write({project.root.parent}/**)",)


@pytest.mark.parametrize("command", ["git add -A", "git add .", "git commit -am x", "git stash"])
def test_git_may_not_record_a_hidden_folder_as_deleted(project, command):
    assert project.bash(command, deny=["read(data/**)"]).ruling is Ruling.DENY
    assert project.bash(command, deny=["read(.env)"]).ruling is Ruling.ALLOW
    assert project.bash("git add app.py && git commit -m x", deny=["read(data/**)"]).ruling is Ruling.ALLOW
