"""What the policy adds to a step: python benchmarks/policy.py [FILES]"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from terret.core.access import Footprint
from terret.core.contract import Grants
from terret.core.sandbox import SandboxReport
from terret.policy.judge import RulePolicy

REPORT = SandboxReport(
    backend="bubblewrap",
    confines_writes=True,
    guards_paths=True,
    hides_secrets=True,
    blocks_network=True,
    binds_views=True,
)
COMMANDS = ("echo hi 5", "cd d1 && python -m pytest -q 2>&1 | tail -20; git status --short")
GRANTS = {
    "no rules": Grants(),
    "write(d1/**) denied": Grants(deny=("write(d1/**)",)),
    "read(*.csv) denied": Grants(deny=("read(*.csv)",)),
}


def measure(name: str, action: Callable[[], object]) -> None:
    times = []
    for _ in range(50):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    print(f"first {times[0]:8.2f} ms   median {statistics.median(times):7.3f} ms   {name}")


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for number in range(files):
            path = root / f"d{number % 50}/e{number // 50 % 50}/f{number}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
        policy = RulePolicy(root=root, report=REPORT, remote_model=True)
        for command in COMMANDS:
            measure(command, partial(policy.judge, "bash", Footprint(command=command), Grants()))
        for label, grants in GRANTS.items():
            measure(f"confinement, {label}", partial(policy.confinement, grants))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
