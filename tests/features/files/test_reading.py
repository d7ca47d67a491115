import base64
import os
import re
import tracemalloc

import pytest

from support.file_trees import put
from terret.core.errors import ToolError
from terret.core.messages import Image, Profile
from terret.features.files.reading import MAX_FILE_BYTES

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gbk"])
async def test_a_file_reads_the_same_however_it_was_saved(desk, codec, ending):
    put(desk.root, {"销售 表.csv": f"月份,金额{ending}{ending}三月,12{ending}".encode(codec)})
    rows = (await desk.text("read", path="销售 表.csv")).split("\n")
    assert rows[:3] == ["1\t月份,金额", "2\t", "3\t三月,12"]
    assert len(rows) == (3 if codec.startswith("utf-8") else 4)


async def test_lines_are_numbered_as_other_tools_number_them(desk):
    put(desk.root, {"a": "one\u2028\x0cstill one\rtoo\ntwo"})
    assert await desk.text("read", path="a") == "1\tone\u2028\x0cstill one\rtoo\n2\ttwo"


async def test_following_the_pages_gives_every_line_once(desk):
    lines = [f"{i} {'字' * (i % 70)}" for i in range(3000)]
    put(desk.root, {"a": "\n".join(lines)})
    seen, offset = [], 1
    while offset:
        text = await desk.text("read", path="a", offset=offset)
        assert len(text.encode()) < 30_200
        seen += re.findall(r"(?m)^\d+\t(.*)", text)
        offset = (found := re.search(r"of 3000. Go on with offset=(\d+)", text)) and int(found[1])
    assert seen == lines


async def test_odd_offsets_and_empty_files_are_explained(desk):
    put(desk.root, {"a": "1\n2\n3\n", "empty": ""})
    assert (
        await desk.text("read", path="a", offset=2, limit=1) == "2\t2\n[Lines 2-2 of 3. Go on with offset=3.]"
    )
    assert await desk.text("read", path="a", offset=9) == "a ends at line 3, before offset 9."
    assert await desk.text("read", path="empty") == "empty is empty."
    with pytest.raises(ToolError, match="negative"):
        await desk.call("read", path="a", offset=-1)


async def test_a_long_line_is_cut_and_says_so(desk):
    put(desk.root, {"a": "x" * 1999 + "\r\n" + "y" * 2000 + "\r\n" + "z" * 2500 + "\r\n"})
    rows = (await desk.text("read", path="a")).split("\n")
    assert rows[:3] == ["1\t" + "x" * 1999, "2\t" + "y" * 2000, f"3\t{'z' * 2000} [cut: 500 more characters]"]
    assert await desk.text("read", path="a", offset=3, limit=1) == "3\t" + "z" * 2500


async def test_an_endless_line_takes_bounded_memory(desk):
    with open(desk.root / "log", "wb") as file:
        file.write(b"x" * 10_000)
        file.truncate(20 * MAX_FILE_BYTES)
    tracemalloc.start()
    text = await desk.text("read", path="log")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(text) < 2500 and "runs on" in text
    assert peak < 2 * MAX_FILE_BYTES


@pytest.mark.parametrize(("megabytes", "most"), [(8, 20), (17, 12)])
async def test_a_page_of_a_long_log_does_not_take_the_memory_of_all_its_text(desk, megabytes, most):
    line = f"😀 {'a' * 1018}\n".encode()
    (desk.root / "long.log").write_bytes(line * 1024 * megabytes)
    tracemalloc.start()
    try:
        page = await desk.call("read", path="long.log", offset=3, limit=1)
        assert tracemalloc.get_traced_memory()[1] < most << 20
    finally:
        tracemalloc.stop()
    assert page.text.startswith("3\t😀 a")


async def test_what_is_not_text_is_described_and_never_hangs(desk):
    put(desk.root, {"a.bin": b"\0\0\1\2", "sub/b": ""})
    os.mkfifo(desk.root / "pipe")
    (desk.root / "loop").symlink_to("loop")
    assert "binary file of 4 bytes" in await desk.text("read", path="a.bin")
    assert await desk.text("read", path=".") == ". is a folder with 4 entries.\na.bin\nloop\npipe\nsub/"
    for path, cause in [("pipe", "pipe"), ("loop", "links"), ("a.bin/x", "directory"), ("a\0", "NUL")]:
        with pytest.raises(ToolError, match=cause):
            await desk.call("read", path=path)


@pytest.mark.parametrize("path", ["src/report.py", "src/Reports.PY", "reports.py", "scr/reports.py"])
async def test_a_missing_file_s_near_namesake_is_suggested(desk, path):
    put(desk.root, {"src/reports.py": "", "src/other.py": ""})
    with pytest.raises(ToolError) as raised:
        await desk.call("read", path=path)
    assert raised.value.next_step == "Did you mean src/reports.py?"


async def test_an_image_goes_only_to_a_model_that_can_view_it(desk):
    put(desk.root, {"chart": PNG, "huge.png": PNG + bytes(4_000_000)})
    assert not (await desk.call("read", path="chart")).images
    desk.profile = Profile(images=True)
    assert (await desk.call("read", path="chart")).images == (
        Image("image/png", base64.b64encode(PNG).decode()),
    )
    assert not (await desk.call("read", path="huge.png")).images


@pytest.mark.parametrize("path", ["../outside/a", "link/a", "link/../outside/a"])
def test_a_path_that_leaves_the_workspace_counts_as_outside(desk, tmp_path, path):
    (desk.root / "link").symlink_to(put(tmp_path / "outside", {"a": ""}))
    assert desk.allows("write", path="中 文/a", content="")
    assert not desk.allows("read", path=path)
    assert not desk.allows("write", path=path, content="")
    assert not desk.allows("edit", path=path, old_string="a", new_string="b")
    assert not desk.allows("grep", pattern="a", path=path)
    assert not desk.allows("glob", pattern=f"{path}*")
    for section in (f"Add File: {path}\n+x", f"Delete File: {path}", f"Update File: a\n*** Move to: {path}"):
        assert not desk.allows("apply_patch", patch=f"*** Begin Patch\n*** {section}\n*** End Patch")
