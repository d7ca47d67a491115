"""Times `terret run` against a scripted server on loopback, and measures its peak memory.

Usage: python benchmarks/run.py [SANDBOX]
"""

import os
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer, call
from support.project import Project

STEPS = 200
MEMORY_LIMIT_MIB = 100


def run(commands, sandbox):
    """The time of the start and of each request, and the peak memory in MiB of the largest process."""
    times, steps = (
        [],
        iter([*(call("bash", command=text) for text in commands), call("give_up", reason="Over")]),
    )

    def model(_):
        times.append(time.perf_counter())
        return next(steps)

    with tempfile.TemporaryDirectory() as folder, ModelServer(model) as server:
        project = Project(Path(folder))
        arguments = project.run_arguments(server, "Work", "--sandbox", sandbox, "--context-window", 10**6)
        with open(os.devnull, "wb") as nowhere:
            times.append(time.perf_counter())
            process = project.spawn(*arguments, stdout=nowhere, stderr=nowhere)
            _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 5
    return [later - earlier for earlier, later in pairwise(times)], usage.ru_maxrss / (
        1024 if sys.platform == "linux" else 2**20
    )


def main(sandbox="auto"):
    # First, since on Linux a child's peak counts what this process held when it forked.
    gaps, output_memory = run(
        ["true", "yes 'a line of output, as long as most are' | head -c 200000000"], sandbox
    )
    print(f"200 MB of output: {gaps[-1]:.2f} s, peak {output_memory:.0f} MiB")
    starts = [run([], sandbox)[0][0] for _ in range(9)]
    print(f"Process start to first request: median {statistics.median(starts) * 1000:.0f} ms")
    gaps, memory = run([f"echo hi {number}" for number in range(STEPS)], sandbox)
    print(f"Shell step of {STEPS}: median {statistics.median(gaps[1:]) * 1000:.1f} ms, peak {memory:.0f} MiB")
    return int(output_memory >= MEMORY_LIMIT_MIB)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
