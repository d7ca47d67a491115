"""What the gate costs before the first request and at a claim, in a project with many dependencies.

python benchmarks/gate.py [FILES_IN_NODE_MODULES]
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from terret.core.contract import Acceptance, Contract
from terret.core.verdict import Claim
from terret.gate.discovery import discover_checks
from terret.gate.judge import CheckingGate
from terret.policy.judge import RulePolicy
from terret.workspace.checkpoints import open_checkpoints
from terret.workspace.sandbox import choose_backend, open_sandbox


@contextmanager
def timed(label: str) -> Iterator[None]:
    began = time.perf_counter()
    yield
    print(f"{label:<40}{(time.perf_counter() - began) * 1000:8.1f} ms")


async def no_review(prompt: str, schema: object) -> str:
    raise NotImplementedError


async def measure(top: Path, files: int) -> None:
    root = top / "work"
    for number in range(files):
        package = root / "node_modules" / f"package{number // 50}"
        package.mkdir(parents=True, exist_ok=True)
        (package / f"{number}.js").touch()
    (root / ".gitignore").write_text("node_modules\n")
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    backend, checkpoints = choose_backend(), open_checkpoints(root, top / "checkpoints")
    assert backend, "this machine has no sandbox"
    gate = CheckingGate(
        root=root,
        checkpoints=checkpoints,
        policy=RulePolicy(root=root, report=backend.report, remote_model=False),
        open_sandbox=lambda: open_sandbox(backend, scratch=top / "s", logs=top / "l", caches=top / "c"),
        folder=top / "gate",
        cache=top / "cache",
    )
    start = await checkpoints.take()
    with timed("discovery"):
        discover_checks(root)
    with timed("prepare"):
        await gate.prepare()
    (root / "done").touch()
    contract = Contract(goal="Make the file", acceptance=Acceptance(checks=("test -e done",)))
    claim = Claim(contract=contract, start=start, final=await checkpoints.take(), answer="Done.")
    for label in ("a claim, with its baseline", "the same claim again"):
        with timed(label):
            verdict = await gate.judge(claim, no_review, lambda _: None)
        assert verdict.goal_met
    await checkpoints.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 50_000))
