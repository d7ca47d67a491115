"""Replays the message sizes of real long runs through `terret run`, and measures what a cache could serve.

Usage: python benchmarks/context.py RUN_SHAPES_JSON [--arguments]

What the model wrote is replayed as text or, with --arguments, as part of its call.
"""

import json
import sys
import tempfile
from bisect import bisect_left
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.model_server import ModelServer, call, calls, say
from support.project import Project

WINDOW = 128_000
CACHED_PRICE = 0.1
# As long a summary as the harness keeps.
SUMMARY = "A fact that was learnt on the way. " * 286


def replay(steps, window, as_arguments):
    """The body of each request, summaries included, and how many of them were summaries."""
    remaining = enumerate(steps)

    def model(body):
        if not body.get("tools"):
            return say(SUMMARY)
        for number, (written, returned) in remaining:
            command = f"yes 'line of the output of step {number}, as long as most' | head -c {returned}"
            filler = "w" * max(0, written - len(command))
            if as_arguments:
                return call("bash", command=f"{command} # {filler}")
            return calls(call("bash", command=command), text=filler)
        return call("give_up", reason="The replay is over.")

    with tempfile.TemporaryDirectory() as folder, ModelServer(model) as server:
        done = Project(Path(folder)).run(server, "Fix the bug", "--context-window", window, timeout=3600)
        assert "The replay is over" in done["reason"], done["reason"]
        return server.bodies, sum(not body.get("tools") for body in server.requests)


def shared_prefix(one, other):
    return bisect_left(
        range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1]
    )


def measure(bodies):
    """The share of bytes that repeat the previous request's prefix, and the cost in full-price bytes."""
    total = sum(map(len, bodies))
    repeated = sum(shared_prefix(*pair) for pair in pairwise(bodies))
    return repeated / total, total - repeated + CACHED_PRICE * repeated


def main(shapes, as_arguments):
    print("| Run | Steps | Summaries | Bytes that repeat the prefix | Cost against keeping everything |")
    print("|---|---|---|---|---|")
    for name, run in json.loads(Path(shapes).read_text())["runs"].items():
        bodies, summaries = replay(run["steps"], WINDOW, as_arguments)
        share, cost = measure(bodies)
        _, cost_of_keeping = measure(replay(run["steps"], 10**8, as_arguments)[0])
        print(
            f"| {name} | {len(run['steps'])} | {summaries} | {share:.1%} | {cost / cost_of_keeping:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--arguments"]):
        sys.exit(__doc__)
    main(sys.argv[1], as_arguments=len(sys.argv) == 3)
