"""What the sandbox costs, by back end: python benchmarks/sandbox.py [BACKEND ...]"""

import asyncio
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from terret.core.errors import UsageError
from terret.core.sandbox import Command, Confinement
from terret.workspace.sandbox import choose_backend, open_sandbox

STEPS = 300
FLOOD = "yes 'Fetching the Elements of module 12345, some text for a log' | head -c 200000000"


def memory_below(pid):
    """The proportional memory of a process's descendants, in MiB. Linux only."""
    total = 0
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            sizes = Path(f"/proc/{child}/smaps_rollup").read_text()
            total += int(sizes.partition("Pss:")[2].split()[0]) / 1024 + memory_below(child)
    return total


async def measure(name, base):
    began = time.perf_counter()
    backend = choose_backend(name)
    choice = time.perf_counter() - began
    (root := base / "workspace").mkdir()
    folders = {folder: base / folder for folder in ("scratch", "logs", "caches")}
    sandbox = open_sandbox(backend, **folders, secrets={"sk-" + "0123456789" * 4: "[redacted KEY]"})
    confinement = Confinement(root=str(root), writable=(str(root),))

    async def timed(script):
        began = time.perf_counter()
        outcome = await sandbox.run(Command(script=script), confinement)
        assert outcome.exit_code == 0, outcome.output
        return time.perf_counter() - began

    first = await timed("true")
    step = statistics.median([await timed("echo step") for _ in range(STEPS)])
    cpu = time.process_time()
    flood = await timed(FLOOD)
    cpu = time.process_time() - cpu
    print(
        f"{name}: choice {choice * 1e3:.1f} ms, start {first * 1e3:.0f} ms, step {step * 1e3:.2f} ms, "
        f"200 MB {flood:.2f} s ({cpu:.2f} s of Terret's CPU), sandbox {memory_below('self'):.1f} MiB"
    )
    await sandbox.close()


if __name__ == "__main__":
    for name in sys.argv[1:] or ["bubblewrap", "landlock", "seatbelt", "none"]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                asyncio.run(measure(name, Path(folder).resolve()))
            except UsageError as error:
                print(f"{name}: {error}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory of this process: {peak:.0f} MiB")
