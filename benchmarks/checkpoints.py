"""Times checkpoints in a generated git repository, beside `git status` there.

python benchmarks/checkpoints.py [--files 50000] [--bytes 1000]
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from terret.workspace.checkpoints import open_checkpoints

FILES_A_FOLDER = 20
IGNORED = "*.pyc\n*.log\n*.o\nbuild/\ndist/\n/coverage\n.env*\n"


def build(root: Path, files: int, size: int) -> None:
    for number in range(files):
        group = number // FILES_A_FOLDER
        folder = root / f"package{group // 50}" / f"module{group}"
        if number % FILES_A_FOLDER == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n".ljust(size, "#"))
    (root / ".gitignore").write_text(IGNORED)
    git = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0"]
    for command in ("init -q", "add .", "commit -qm Start"):
        subprocess.run([*git, *command.split()], cwd=root, check=True)
    os.sync()


async def report(name: str, action: Callable[[], Awaitable[object]], repeats: int = 1) -> None:
    walls, cpus = [], []
    for _ in range(repeats):
        await asyncio.sleep(0.1)  # as a model's reply would
        wall, cpu = time.perf_counter(), sum(os.times()[2:4]) + time.process_time()
        await action()
        walls.append(time.perf_counter() - wall)
        cpus.append(sum(os.times()[2:4]) + time.process_time() - cpu)
    wall, cpu = (statistics.median(seconds) * 1000 for seconds in (walls, cpus))
    print(f"{name:28}{wall:10.1f} ms{cpu:10.1f} ms of CPU")


def peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << (20 if sys.platform == "darwin" else 10)
    )


async def measure(root: Path, scratch: Path) -> None:
    async def git_status() -> None:
        subprocess.run(["git", "status", "--porcelain"], cwd=root, check=True, capture_output=True)

    async def step() -> str:
        (root / "package0/module0/file0.py").write_text(f"value = {time.time_ns()}\n")
        return await checkpoints.take()

    await report("git status", git_status, 5)
    before = peak_mib()
    checkpoints = open_checkpoints(root, scratch / "store")
    await report("first take ever", checkpoints.take)
    await report("take, nothing changed", checkpoints.take, 9)
    await report("take, one file changed", step, 9)
    print(f"{'memory added':28}{peak_mib() - before:10.1f} MiB")
    await checkpoints.close()
    checkpoints = open_checkpoints(root, scratch / "store")
    await report("first take of a later run", checkpoints.take)
    for name in ("first export", "second export", "third export"):
        taken = await step()
        await report(name, lambda taken=taken: checkpoints.export(taken, scratch / "view"))
    await checkpoints.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--bytes", type=int, default=1000, help="the size of each file")
    options = parser.parse_args()
    if options.files < 1:
        parser.error("--files must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "work")
        build(root, options.files, options.bytes)
        asyncio.run(measure(root, Path(scratch)))


if __name__ == "__main__":
    main()
