import pytest

from terret.cli.arguments import parse
from terret.cli.commands import looking
from terret.cli.main import main


def test_a_fault_of_terrets_own_is_one_line_and_does_not_exit_as_rejected(monkeypatch, capfd):
    monkeypatch.setattr(looking, "runs", lambda _: 1 / 0)
    assert main(["runs"]) == 9
    (line,) = capfd.readouterr().err.splitlines()
    assert "ZeroDivisionError" in line


@pytest.mark.parametrize(
    ("words", "advice"),
    [(["Fix the bug"], "terret run"), (["--json", "runs"], "comes first"), (["rnus"], "did you mean runs")],
)
def test_a_missing_command_gets_advice(words, advice, capfd):
    assert main(words) == 2
    assert advice in capfd.readouterr().err


def test_text_can_follow_the_options_or_two_dashes():
    assert parse(["resume", "last", "--json", "Go on"]).message == "Go on"
    assert parse(["run", "--json", "--", "--verbose?"]).goal == "--verbose?"
