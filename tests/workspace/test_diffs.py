import random

import pytest

from support.file_trees import git, put
from terret.workspace.diffs import Version, differences, git_patch, hunks, merge


def test_git_applies_the_patch_between_any_two_versions(tmp_path):
    rng = random.Random(1)
    patch, expected = "", {}
    for name in map(str, range(60)):
        lines = [b"%d\n" % rng.randrange(20) for _ in range(rng.randrange(80))]
        old = b"".join(lines) + rng.choice([b"", b"end"])
        for _ in range(rng.randint(1, 5)):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randrange(3)] = [b"new\r\n"] * rng.randrange(3)
        expected[name] = b"".join(lines) + rng.choice([b"", b"end"])
        put(tmp_path, {name: old})
        if old != expected[name]:
            patch += git_patch(name, Version("100644", old), Version("100644", expected[name]))
    git(tmp_path, "apply", "--whitespace=nowarn", stdin=patch.encode())
    assert {name: (tmp_path / name).read_bytes() for name in expected} == expected


@pytest.mark.parametrize(("length", "kinds"), [(40, 5), (300, 400), (3000, 4), (3000, 5000)])
def test_the_differences_turn_one_version_into_the_other(length, kinds):
    rng = random.Random(length)
    for _ in range(10):
        old = [rng.randrange(kinds) for _ in range(length)]
        new = old[:]
        for _ in range(length // 20):
            at = rng.randrange(len(new))
            new[at : at + rng.randrange(3)] = rng.choices(old, k=rng.randrange(3))
        rebuilt = old[:]
        for span in reversed(differences(old, new)):
            rebuilt[span.start : span.end] = new[span.new_start : span.new_end]
        assert rebuilt == new


@pytest.mark.parametrize("kinds", [7, 30_000])
def test_a_change_to_every_other_line_of_a_long_file_is_counted_exactly(kinds):
    old = [i % kinds for i in range(30_000)]
    assert len(differences(old, [-1 if i % 2 else line for i, line in enumerate(old)])) == 15_000


def test_a_one_line_change_in_a_long_file_is_one_small_hunk():
    old = "same\n" * 50_000
    assert len(list(hunks(f"{old}a\n{old}", f"{old}b\n{old}"))) == 9


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("X b c d", "a b c Y", "X b c Y"),
        ("X b c d", "X b Y d", "X b Y d"),
        ("a c d", "a b c d e", "a c d e"),
        ("X b c d", "Y b c d", None),
        ("X b c d", "a Y c d", None),
        ("a X b c d", "a Y b c d", None),
    ],
)
def test_changes_merge_only_where_they_are_apart(ours, theirs, merged):
    def lines(words):
        return words and "".join(f"{word}\n" for word in words.split()).encode()

    assert merge(lines("a b c d"), lines(ours), lines(theirs)) == lines(merged)
