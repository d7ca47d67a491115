import subprocess
import sys

import pytest

from terret.core.errors import UsageError
from terret.policy.patterns import Glob, host_matches
from terret.policy.rules import check_rule, parse_rule


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (" Bash( git push * ) ", "bash(git push *)"),
        ("BASH(npm test:*)", "bash(npm test *)"),
        ("bash(*)", "bash"),
        ("Edit(docs/**)", "write(docs/**)"),
        ("\ufeffread(报告 2026/*.xlsx)\r\n", "read(报告 2026/*.xlsx)"),
        ("read(//etc/hosts)", "read(/etc/hosts)"),
        ("write(app/(auth)/**)", "write(app/(auth)/**)"),
        ("net(https://Example.COM/)", "net(example.com)"),
        ("net(localhost:8000)", "net(127.0.0.1:8000)"),
        ("net(*)", "net"),
        ("Install(PIP)", "install(pip)"),
        ("env(Database_url)", "env(Database_url)"),
        ("mcp__GitHub__*", "mcp__github__*"),
    ],
)
def test_a_rule_has_one_canonical_form(text, canonical):
    assert check_rule(text) == canonical == check_rule(canonical)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("", "bash(git push *)"),
        ("git push", "bash(git push *)"),
        ("wrte(a)", "write"),
        ("bash(ls", "one rule at a time"),
        ("read(a),read(b)", "one rule at a time"),
        ("read()", "read(docs/**)"),
        ("read(!a)", "--deny"),
        ("net(example.com/path)", "net(example.com)"),
        ("net(example.com:70000)", "net(example.com)"),
        ("net(localhost)", "127.0.0.1:8000"),
        ("install(apt)", "pip, uv, npm, cargo"),
        ("env(A=1)", "env(DATABASE_URL)"),
        ("socket", "socket(/"),
        ("read(" + "a" * 2000 + ")", "wildcard"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_fix(text, fix):
    with pytest.raises(UsageError) as error:
        check_rule(text)
    assert fix in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "matched", "missed"),
    [
        (".env", "/w/.env /w/a/.env", "/w/.envrc /other/.env"),
        ("./a.py", "/w/a.py", "/w/src/a.py"),
        ("*.csv", "/w/a.csv /w/x/.b.csv", "/w/a.csvx"),
        ("docs", "/w/docs/a/b /w/x/docs/a", "/w/docs2/a"),
        ("docs/**", "/w/docs /w/docs/a/b", "/w/x/docs/a"),
        ("src/*.py", "/w/src/a.py", "/w/src/x/a.py"),
        ("src/**/t_?.py", "/w/src/t_1.py /w/src/a/b/t_2.py", "/w/src/t_10.py"),
        ("app/[id]/**", "/w/app/[id]/page.tsx", "/w/app/other/page.tsx"),
        ("/srv/data/**", "/srv/data/a", "/w/srv/data/a"),
        ("../shared/**", "/shared/a", "/w/shared/a"),
        ("**", "/w/a", "/other/a"),
    ],
)
def test_globs_work_as_in_gitignore(pattern, matched, missed):
    glob = Glob(parse_rule(f"read({pattern})"), "/w", follow_links=True)
    assert [path for path in (matched + " " + missed).split() if glob.matches(path)] == matched.split()


def test_a_wildcard_host_covers_subdomains_only():
    hosts = ["a.example.com", "A.b.example.com.:443", "example.com", "badexample.com"]
    assert [host for host in hosts if host_matches("*.example.com", host)] == hosts[:2]
    assert not host_matches("example.com:8443", "example.com")
    assert not host_matches("*", "localhost:8000")


def test_the_shell_parser_is_not_loaded_at_start_up():
    code = "import sys, terret.policy.judge; print([name for name in sys.modules if 'sitter' in name])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
