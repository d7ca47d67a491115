"""Podman run by root changes the machine's cgroups, so root has another user run the container's tests."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

NOBODY = 65534


@pytest.mark.services
def test_the_containers_tests_pass_for_an_ordinary_user(request):
    if os.geteuid() != 0 or not (shutil.which("podman") and shutil.which("runc")):
        pytest.skip("needs root, podman and runc")
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        packages = os.pathsep.join(path for path in sys.path if path.endswith(("site-packages", "/src")))
        env = {"PATH": os.defpath, "HOME": home, "PYTHONPATH": packages}

        def run(*argv):
            user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            return subprocess.run(
                argv, cwd=request.config.rootpath, env=env, text=True, capture_output=True, **user
            )

        # Root's own Python often lies in its home, which is closed to others.
        pythons = filter(None, (sys.executable, shutil.which("python3", path=os.defpath)))
        trial = "import pytest, terret.workspace.sandbox"
        python = next((each for each in pythons if not run("env", each, "-c", trial).returncode), None)
        if python is None:
            pytest.skip("no other user can run this Python and read this folder")
        chosen = ("-m", "services", "-k", "container and not ordinary_user", str(Path(__file__).parent))
        done = run(python, "-m", "pytest", "-q", "-pno:cacheprovider", f"--basetemp={home}/t", *chosen)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout.splitlines()[-1], done.stdout
