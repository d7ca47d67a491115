import codecs
import random

import pytest

from support.file_trees import contents, put
from terret.core.errors import ToolError


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        (b"a\r\nb\r\n", "b", "b\nc", b"a\r\nb\r\nc\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc", "a\nb\nC", b"a\r\nb\nC\r\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "A\nB\nC\n", b"A\r\nB\nC\r\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nx\r\nb", b"a\nx\nb\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\rb\r", "a\nb", "a\nx\nb", b"a\rx\rb\r"),
        (b"a\r\nb\r\n", "a\n", "", b"b\r\n"),
        (b"a\r\nb\r\n", "\nb", "b", b"ab\r\n"),
        (b"", "", "first", b"first"),
        (b"a fixed-width export\0\r\nb\r\n", "b", "b\nc", b"a fixed-width export\0\r\nb\r\nc\r\n"),
    ],
)
async def test_line_endings_stay_as_the_file_has_them(desk, data, old, new, expected):
    assert await desk.edited(data, old, new) == expected


@pytest.mark.parametrize(
    ("codec", "old", "new"),
    [
        ("gbk", "总价", "合计"),
        ("latin-1", "café", "thé"),
        ("shift_jis", "こんにちは", "表示"),
        ("utf-16", "中", "😀"),
    ],
)
async def test_a_file_is_edited_in_its_own_encoding(desk, codec, old, new):
    assert await desk.edited(
        f"# {old}\r\nx = 1\r\n".encode(codec), old, new
    ) == f"# {new}\r\nx = 1\r\n".encode(codec)


async def test_bytes_that_would_not_survive_decoding_are_kept(desk):
    twice_spelt = "こんにちは".encode("cp932") + b"\x87\x90\xed\x40"
    for odd in (twice_spelt, "中文中文".encode() + b"\xff", b"caf\xe9 \x81\x8d"):
        assert await desk.edited(odd + b" a = 1 " + odd, "a = 1", "a = 2") == odd + b" a = 2 " + odd


async def test_text_that_the_encoding_cannot_hold_is_refused(desk):
    with pytest.raises(ToolError, match="gbk, which cannot hold '😀'"):
        await desk.edited("# 总价\n".encode("gbk"), "总价", "😀")
    with pytest.raises(ToolError, match="cannot hold"):
        await desk.call("write", path="file", content="😀")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "gbk", "cp932", "latin-1"])
async def test_an_edit_keeps_every_other_byte(desk, codec):
    rng = random.Random(codec)
    word = {"cp932": "これは表です", "latin-1": "déjà"}.get(codec, "计算总价")
    pieces = [word, "x", " ", "\t", "\n", "\r\n", "\x0c", "\\1"]
    for _ in range(40):
        before, after = ("".join(rng.choices(pieces, k=rng.randrange(25))) for _ in range(2))
        inner = "".join(rng.choices(pieces, k=rng.randrange(6)))
        new = "".join(rng.choices(pieces[:5], k=rng.randrange(6)))
        data = f"{word} {before}<{inner}>{after}".encode(codec)
        result = await desk.edited(data, f"<{inner}>".replace("\r\n", "\n"), f"({new})")
        head, tail = f"{word} {before}(".encode(codec), f"){after}".encode(codec)[len("".encode(codec)) :]
        assert result.startswith(head) and result.endswith(tail)
        assert result.decode(codec)[len(word + before) + 2 : -len(after) - 1].replace("\r\n", "\n") == new


async def test_an_edit_keeps_every_other_byte_whatever_the_encoding_is_taken_to_be(desk):
    rng = random.Random(1)
    for _ in range(100):
        before, after = (bytes(rng.choices([*range(32, 256), 10, 13], k=rng.randrange(60))) for _ in range(2))
        result = await desk.edited(b"#" + before + b"    needle    " + after, "needle", "pin")
        assert result == b"#" + before + b"    pin    " + after


@pytest.mark.parametrize("content", ["one\ntwo\n", "\ufeffone\r\ntwo\r\n"])
async def test_overwriting_keeps_the_bom_the_line_endings_and_the_run_bit(desk, content):
    put(desk.root, {"a.sh": codecs.BOM_UTF8 + b"old\r\n"})
    (desk.root / "a.sh").chmod(0o755)
    assert (await desk.call("write", path="a.sh", content=content)).summary == "+2 -1"
    assert contents(desk.root) == {"a.sh": (codecs.BOM_UTF8 + b"one\r\ntwo\r\n", True)}
    assert desk.planned.diff == "--- a/a.sh\n+++ b/a.sh\n@@ -1,1 +1,2 @@\n-old\n+one\n+two\n"


@pytest.mark.parametrize(
    ("data", "old", "new", "expected"),
    [
        ("if a:\n\tif b:\n\t\tc\n", "    if b:\n        c", "    if b:\n    d", "if a:\n\tif b:\n\td\n"),
        ("f {\n\t\tx\n}\n", "f {\n    x\n}\n", "f {\n  y\n    x\n}\n", "f {\n\ty\n\t\tx\n}\n"),
        ("all:\r\n\tcc a\r\n", "all:\n    cc a", "all:\n    cc b", "all:\r\n\tcc b\r\n"),
        ("a  \n    b\t\n    c\n", "a\n\tb\n\tc", "a\n\tb\n\tC", "a  \n    b\t\n    C\n"),
        ("    if a:\n        b\n", "  if a:\n      b\n", "  if a:\n      c\n", "    if a:\n        c\n"),
        ("    if a:\n        b\n", "if a:\n    b\n", "if a:\n    c\nd\n", "    if a:\n        c\n    d\n"),
        ("x\n\ta\n\tb\n", "\n    a\n    ", "\n    A\n    ", "x\n\tA\n\tb\n"),
        ("\ta\n\tb\n", "    a\n", "", "\tb\n"),
        ("cafe\u0301\xa0noir\nx\n", "café noir\nx", "café noir\ny", "cafe\u0301\xa0noir\ny\n"),
    ],
)  # fmt: skip
async def test_a_quotation_that_differs_only_in_whitespace_is_applied_in_the_file_s_style(
    desk, data, old, new, expected
):
    assert await desk.edited(data.encode(), old, new) == expected.encode()


async def test_indentation_of_another_shape_is_no_match(desk):
    with pytest.raises(ToolError, match="not in file"):
        await desk.edited(b"\tif a:\n\t\tb\n\tc\n", "    if a:\n        b\n        c", "x")


@pytest.mark.parametrize("old", ["\tx = 1", "    x = 1"])
async def test_two_matches_change_nothing_and_say_where_they_are(desk, old):
    data = b"a\n\tx = 1\nb\n\tx = 1\n"
    with pytest.raises(ToolError, match="2 times, at lines 2, 4"):
        await desk.edited(data, old, old + "0")
    assert (desk.root / "file").read_bytes() == data
    assert await desk.edited(data, old, old + "0", replace_all=True) == b"a\n\tx = 10\nb\n\tx = 10\n"


async def test_overlapping_matches_are_ambiguous_too(desk):
    with pytest.raises(ToolError, match="2 times"):
        await desk.edited(b"aaa", "aa", "b")
    assert await desk.edited(b"aaa", "aa", "b", replace_all=True) == b"ba"


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        (
            "def total(rows):\n    return sum(rows)",
            "3\tdef total(rows):\n4\t    return sum(row.price for row in rows)",
        ),
        ("def totals(row):", "are:\n3\tdef total(rows):"),
        ("3\tdef total(rows):", "Leave out the number"),
        ("KEY = '[redacted API_KEY]'", "not the file's own text"),
        ("天气", "Read the file"),
    ],
)
async def test_a_failed_edit_shows_the_way(desk, old, advice):
    with pytest.raises(ToolError) as raised:
        await desk.edited(
            b"import csv\n\ndef total(rows):\n    return sum(row.price for row in rows)\n", old, "x"
        )
    assert advice in raised.value.next_step


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("write", {"path": "./a", "content": "x"}),
        ("edit", {"path": "link", "old_string": "one", "new_string": "x"}),
        ("apply_patch", {"patch": "*** Begin Patch\n*** Delete File: a\n*** End Patch"}),
    ],
)
async def test_a_file_that_a_person_saved_since_must_be_read_again(desk, name, arguments):
    put(desk.root, {"a": "one\n"})
    (desk.root / "link").symlink_to("a")
    await desk.call("read", path="a")
    put(desk.root, {"a": "one\nmine\n"})
    with pytest.raises(ToolError, match="a changed after you read it"):
        await desk.call(name, **arguments)
    await desk.call("read", path="a", limit=1)
    assert not (await desk.call(name, **arguments)).is_error
    assert (desk.root / "link").is_symlink()


async def test_the_model_s_own_writes_need_no_new_read(desk):
    assert await desk.text("write", path="新 建/a", content="1\n") == "Created 新 建/a (+1 -0)."
    await desk.call("edit", path="新 建/a", old_string="1", new_string="2")
    assert "nothing changed" in await desk.text("write", path="新 建/a", content="2\n")
    (desk.root / "新 建/a").unlink()
    await desk.call("write", path="新 建/a", content="")
    assert contents(desk.root) == {"新 建/a": (b"", False)}


@pytest.mark.parametrize("placeholder", ["[redacted API_KEY]", "[cut: 20 more characters]"])
async def test_a_placeholder_never_takes_the_place_of_real_text(desk, placeholder):
    put(desk.root, {"a": "key = s3cret\nport = 1\n"})
    with pytest.raises(ToolError, match="only stands for"):
        await desk.call("write", path="a", content=f"key = {placeholder}\nport = 2\n")
    with pytest.raises(ToolError, match="only stands for"):
        await desk.call("edit", path="a", old_string="s3cret", new_string=placeholder)
    assert "as it stands" in await desk.text("write", path="notes", content=f"It prints {placeholder}")
    await desk.call("write", path="notes", content=f"It shows {placeholder}")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("sub", "folder"),
        ("new/", "folder"),
        ("locked", "read-only"),
        ("binary", "not text"),
        ("huge", "16 MiB"),
        ("none", "does not exist"),
    ],
)
async def test_what_cannot_be_edited_is_refused_with_the_cause(desk, path, cause):
    put(desk.root, {"sub/a": "", "locked": "a", "binary": b"a\0\0\1"})
    (desk.root / "locked").chmod(0o444)
    with open(desk.root / "huge", "wb") as file:
        file.truncate(17 << 20)
    with pytest.raises(ToolError, match=cause):
        await desk.call("edit", path=path, old_string="a", new_string="b")
