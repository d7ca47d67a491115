"""Speed of an embedded model, or how it does on small tasks.

python benchmarks/embedded.py speed HuggingFaceTB/SmolLM2-135M-Instruct
python benchmarks/embedded.py tasks HuggingFaceTB/SmolLM2-135M-Instruct
"""

import argparse
import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from terret.core.messages import Request, UserMessage
from terret.models.embedded import open_embedded

# A goal, the files that it starts with, and its check.
TASKS = [
    ("Create hello.txt containing the text: Hello, world", {}, "grep -q 'Hello, world' hello.txt"),
    ("Put the number 73 in count.txt", {}, "grep -qx 73 count.txt"),
    ("Make a folder named build", {}, "test -d build"),
    ("Copy a.txt to b.txt", {"a.txt": "kestrel\n"}, "grep -q kestrel a.txt && cmp a.txt b.txt"),
    (
        "Write square.py with a function square(n) that returns n times n",
        {},
        "python3 -Bc 'from square import square; assert square(7) == 49'",
    ),
    (
        "In app.ini, change the colour to green and keep the rest",
        {"app.ini": "colour = red\nsize = 12\n"},
        "grep -q 'colour = green' app.ini && grep -q 'size = 12' app.ini",
    ),
    (
        "Fix the bug in calc.py",
        {"calc.py": "def add(a, b):\n    return a - b\n"},
        "python3 -Bc 'from calc import add; assert add(2, 3) == 5'",
    ),
]


async def speed(name: str) -> None:
    model = open_embedded(name)

    async def measure(text: str, tokens: int):
        request = Request(system="", messages=[UserMessage(text)], max_output_tokens=tokens)
        wall, cpu = time.perf_counter(), time.process_time()
        usage = (await model.complete(request, lambda _: None)).usage
        return usage, time.perf_counter() - wall, time.process_time() - cpu

    _, wall, cpu = await measure("Hi", 1)
    print(f"load and first token: {wall:.1f} s ({cpu:.1f} CPU s)")
    prompt = f"Write a long story that uses these numbers: {', '.join(map(str, range(30)))}"
    usage, wall, cpu = await measure(prompt, 1)
    fresh = usage.input_tokens - usage.cached_tokens
    print(f"prompt: {fresh / wall:.1f} tokens/s ({fresh / cpu:.1f} a CPU second)")
    usage, wall, cpu = await measure(prompt, 32)
    print(f"reply: {usage.output_tokens / wall:.1f} tokens/s ({usage.output_tokens / cpu:.1f} a CPU second)")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak memory: {peak / (2**30 if sys.platform == 'darwin' else 2**20):.1f} GiB")


def tasks(name: str) -> None:
    terret = Path(sys.executable).with_name("terret")
    for goal, files, check in TASKS:
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
            for path, text in files.items():
                Path(folder, path).write_text(text)
            options = ["--check", check, "--max-steps", "6", "--max-attempts", "2", "--json"]
            done = subprocess.run(
                [terret, "run", goal, "--model", f"local/{name}", *options],
                cwd=folder,
                env=os.environ | {"TERRET_HOME": home},
                capture_output=True,
                text=True,
            )
        if not done.stdout:
            sys.exit(done.stderr)
        result = json.loads(done.stdout)
        print(
            f"{result['status']:9} {result['usage']['steps']} steps  {goal}  {result['changed']}", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "tasks"])
    parser.add_argument("model", help="a hub id, or the absolute path of a folder")
    arguments = parser.parse_args()
    if arguments.what == "speed":
        asyncio.run(speed(arguments.model))
    else:
        tasks(arguments.model)
