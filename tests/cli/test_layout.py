import pytest

from terret.cli.layout import cut, wrapped


@pytest.mark.parametrize(
    ("line", "rows"),
    [
        ("│ one two three four five six", ["│ one two three four", "│ five six"]),
        ("  Notes  one two three four", ["  Notes  one two", "         three four"]),
        ("  ✓ 我会先看一下代码，然后运行测试", ["  ✓ 我会先看一下代", "    码，然后运行测试"]),
        ("  Receipt  /a/path/that/is/too/long", ["  Receipt  /a/path/that/is/too/long"]),
    ],
)
def test_a_long_line_breaks_between_words_and_keeps_its_margin(line, rows):
    assert wrapped(line, 20).split("\n") == rows


def test_a_wide_character_is_never_cut_in_half():
    assert cut("a等待", 4) == "a等"
