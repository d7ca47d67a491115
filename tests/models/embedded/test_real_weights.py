import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

GOAL = "Create hello.txt containing the text: Hello, world"


@pytest.mark.weights
def test_the_smallest_model_completes_a_task_that_the_gate_accepts(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    options = [
        "--model",
        "local/HuggingFaceTB/SmolLM2-135M-Instruct",
        "--check",
        "grep -q 'Hello, world' hello.txt",
    ]
    done = subprocess.run(
        [Path(sys.executable).with_name("terret"), "run", GOAL, *options, "--json"],
        cwd=folder,
        env=os.environ | {"TERRET_HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["status"], result["changed"]) == ("accepted", ["hello.txt"])
    assert (folder / "hello.txt").read_text().strip() == "Hello, world"
    assert result["usage"]["cached_tokens"] > 0
    assert result["usage"]["cost_usd"] == 0
