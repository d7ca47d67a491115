import pytest

from support.file_tools import TOOLS
from support.file_trees import contents, put
from terret.core.access import Footprint
from terret.core.errors import ToolError

TWINS = "def a():\n\treturn 1\n\ndef ab():\n\treturn 1\n"


def envelope(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


async def test_one_patch_adds_updates_moves_and_deletes(desk):
    put(desk.root, {"old name": "# 总价\r\nx = 1\r\n".encode("gbk"), "gone": "x\n"})
    patch = envelope(
        "*** Add File: 新/a.txt\n+one\n+\n+*** End Patch\n*** Delete File: gone\n"
        "*** Update File: old name\n*** Move to: new name\n@@\n # 总价\n-x = 1\n+x = 2\n+y = 3"
    )
    assert TOOLS["apply_patch"].footprint(patch=patch) == Footprint(
        reads=("old name",), writes=("新/a.txt", "new name"), deletes=("gone", "old name")
    )
    await desk.call("apply_patch", patch=f"apply_patch <<'EOF'\n{patch}EOF".replace("\n", "\r\n"))
    assert contents(desk.root) == {
        "新/a.txt": (b"one\n\n*** End Patch\n", False),
        "new name": ("# 总价\r\nx = 2\r\ny = 3\r\n".encode("gbk"), False),
    }
    assert [write.content is None for write in desk.planned.writes] == [False, False, True, True]


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (TWINS, "@@ def ab():\n-    return 1\n+    return 2", TWINS[:-2] + "2\n"),
        (TWINS, "@@ def ab\n def ab():\n-\treturn 1\n+\treturn 2", TWINS[:-2] + "2\n"),
        (TWINS, "@@\n-\treturn 1\n+\treturn 2\n*** End of File", TWINS[:-2] + "2\n"),
        ("a\n\nb\nc\n", " a\n\n-b\n+B\n\n@@ -9,1 +9,1 @@\n-c\n+C", "a\n\nB\nC\n"),
        ("f:\n a\n b\n", "@@ f:\n- a\n+ A\n@@ f:\n- b\n+ B", "f:\n A\n B\n"),
        ("xa\na\n", "-a\n+b", "xa\nb\n"),
        ("a\nb", "@@\n+c", "a\nb\nc"),
        ("a\nb\n", "@@ a\n+c", "a\nc\nb\n"),
        ("a\r\nb\nc\r\n", "-a\n+A\n b\n c", "A\r\nb\nc\r\n"),
        ("a\n", "-a\n+b\n*** Update File: a\n-b\n+c", "c\n"),
        ("a\r\n", "-a\n+b\n*** Delete File: a\n*** Add File: a\n+c", "c\r\n"),
    ],
)
async def test_hunks_find_their_place(desk, before, hunks, after):
    put(desk.root, {"a": before})
    await desk.call("apply_patch", patch=envelope(f"*** Update File: a\n{hunks}"))
    assert (desk.root / "a").read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("*** Update File: a\n-\treturn 1\n+\treturn 2", "2 times, at lines 2, 5"),
        ("*** Update File: a\n-\treturn 7\n+x", "hunk 1 for a are not in the file"),
        ("*** Update File: a\n@@ def c():\n+x", "after @@"),
        ("*** Update File: a\n-def ab():\n@@\n-def a():", "lies above"),
        ("*** Update File: a\ndef a():", "does not start with"),
        ("*** Update File: a\n def a():", "changes no line"),
        ("*** Update File: a\n*** Move to: new", "already exists"),
        ("*** Update File: none\n+x", "does not exist"),
        ("*** Delete File: link", "is a link"),
        ("*** Add File: b\ntext", "does not start with"),
        ("*** End Patch\n*** Delete File: a", "outside"),
    ],
)
async def test_a_patch_with_one_bad_part_changes_nothing(desk, section, cause):
    put(desk.root, {"a": TWINS})
    (desk.root / "link").symlink_to("a")
    before = contents(desk.root)
    with pytest.raises(ToolError, match=cause):
        await desk.call("apply_patch", patch=envelope(f"*** Add File: new\n+x\n{section}"))
    assert contents(desk.root) == before


async def test_a_patch_cut_off_anywhere_is_refused(desk):
    patch = envelope("*** Add File: a\n+one\n+two").rstrip()
    for length in range(len(patch)):
        assert TOOLS["apply_patch"].footprint(patch=patch[:length]) == Footprint()
        with pytest.raises(ToolError, match="malformed"):
            await desk.call("apply_patch", patch=patch[:length])
