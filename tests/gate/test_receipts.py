import hashlib
import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from support.court import FIX, UNITTEST, Court, court, write
from terret.core.contract import Grants
from terret.core.errors import UsageError
from terret.core.status import Status
from terret.core.verdict import Counts
from terret.gate.receipts import make_receipt, read_receipt, write_receipt
from terret.gate.verification import verify_receipt


async def issue(folder, changes=FIX, **options):
    async with court(folder, UNITTEST | {".gitignore": "out/\n"}) as c:
        verdict = await c.hear(changes, **options)
        receipt = await make_receipt(
            run="7f3a",
            status=Status.ACCEPTED,
            contract=c.contract,
            verdict=verdict,
            start=c.start,
            checkpoints=c.checkpoints,
            models=["compatible/scripted"],
            sandbox=c.backend.report,
            approvals=[f"write({folder}/elsewhere/a.txt)"],
            remarks=["The step 'Write docs' was dropped."],
            created_at=0,
            root=c.root,
        )
    shutil.copytree(c.root, folder / "clone/work")
    return write_receipt(receipt, folder / "receipts")


async def verify(folder, receipt):
    clone = Court(folder / "clone")
    try:
        return await verify_receipt(
            receipt,
            root=clone.root,
            checkpoints=clone.checkpoints,
            policy=clone.policy,
            open_sandbox=clone.open_sandbox,
            folder=clone.home / "verify",
            grants=Grants(),
            on_progress=clone.progress.append,
        )
    finally:
        await clone.checkpoints.close()


async def test_a_receipt_verifies_in_a_clone_only_while_the_files_match(tmp_path):
    path = await issue(tmp_path, FIX | {"out/r.md": "r"}, checks=["python -m unittest"], expect=["out/r.md"])
    receipt, clone = read_receipt(path), tmp_path / "clone/work"
    assert receipt.files["app.py"] == hashlib.sha256(FIX["app.py"].encode()).hexdigest()
    assert [change.path for change in receipt.changed] == ["app.py"]
    more = replace(receipt.checks[-1], counts=Counts(passed=3))
    assert "2 tests passed" in (await verify(tmp_path, replace(receipt, checks=(more,)))).problems[0]
    shutil.copytree(path.parent, clone / "receipts")
    verification = await verify(tmp_path, receipt)
    assert (verification.ok, verification.not_repeated) == (True, ())
    assert verification.checks[-1].counts == Counts(passed=2)
    write(clone, {"conftest.py": "", "app.py": "", "test_app.py": None, "out/r.md": "other"})
    verification = await verify(tmp_path, receipt)
    assert (verification.ok, verification.checks) == (False, ())
    assert verification.problems == (
        "Missing: test_app.py.",
        "Different: app.py, out/r.md.",
        "Not in the receipt: conftest.py.",
    )


async def test_a_receipts_grants_do_not_bind_the_verifier(tmp_path):
    (tmp_path / "outside").mkdir()
    grants = Grants(allow=(f"write({tmp_path}/outside/**)",))
    receipt = read_receipt(await issue(tmp_path, checks=[f"touch {tmp_path}/outside/mark"], grants=grants))
    (tmp_path / "outside/mark").unlink()
    if receipt.sandbox == "none":
        pytest.skip("this machine has no sandbox")
    assert not (
        await verify(tmp_path, replace(receipt, contract=replace(receipt.contract, grants=grants)))
    ).ok
    assert not (tmp_path / "outside/mark").exists()


async def test_a_receipt_holds_no_path_or_login_and_its_markdown_no_markup(tmp_path):
    write(tmp_path, {"secret/test_x.sh": "true"})
    path = await issue(
        tmp_path,
        goal=f"Fix {tmp_path}/work/app.py\n# <img src=x> [a](b) | @all",
        hidden=[str(tmp_path / "secret")],
        grants=Grants(endpoints=("https://me:hunter2@example.com/v1?key=hunter2",)),
    )
    markdown = path.with_suffix(".md").read_text()
    for text in (path.read_text(), markdown):
        assert str(tmp_path) not in text
        assert "hunter2" not in text
        assert "Write docs" in text
    assert r"Fix ./app.py \# &lt;img src=x&gt; \[a\](b) \| @&#8203;all" in markdown
    verification = await verify(tmp_path, read_receipt(path))
    assert (verification.ok, verification.not_repeated) == (True, ("hidden tests (test_x.sh)",))


async def test_a_receipt_that_is_damaged_altered_or_newer_is_refused(tmp_path):
    path = await issue(tmp_path, expect=["app.py"])
    text = path.read_text()
    path.write_text("\ufeff" + json.dumps(json.loads(text), sort_keys=True, indent=1), newline="\r\n")
    assert read_receipt(path).run == "7f3a"
    for content, said in (
        (text[:100], "damaged"),
        ("[" * 100_000, "damaged"),
        (text.replace("Fix it", "Fix all"), "altered"),
        ('{"format": 2}', "newer"),
    ):
        path.write_text(content)
        with pytest.raises(UsageError, match=said):
            read_receipt(path)
    with pytest.raises(UsageError, match="not a receipt"):
        read_receipt(tmp_path)


def test_a_receipt_of_the_first_format_still_opens():
    receipt = read_receipt(Path(__file__).with_name("receipt-format-1.json"))
    assert (receipt.status, receipt.checks[0].counts) == (Status.ACCEPTED, Counts(passed=2))
