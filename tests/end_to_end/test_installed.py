import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.model_server import say
from support.project import finish
from support.scripts import CHECK, FIX

CHECKOUT = Path(__file__).parents[2]
pytestmark = [pytest.mark.network, pytest.mark.skipif(not shutil.which("uv"), reason="uv is not on PATH")]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_run_and_demo_work_when_installed_outside_the_checkout(project, serve, tmp_path, source):
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        subprocess.run(["uv", "build", "-q", "--out-dir", tmp_path / "dist"], cwd=CHECKOUT, check=True)
        (package,) = (tmp_path / "dist").glob("*.whl")
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    subprocess.run(
        ["uv", "tool", "install", "-q", package], env=os.environ | places, cwd=tmp_path, check=True
    )
    project.env["TMPDIR"] = str(tmp_path)

    def terret(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [tmp_path / "bin" / "terret", *arguments]
        return finish(subprocess.Popen(command, cwd=project.root, env=project.env, **pipes))

    assert "Claim rejected" in terret("demo", "--json").expect("accepted", 0).err
    server = serve([say("Done."), FIX, say("Done.")])
    terret(*project.run_arguments(server, "Fix it", "--check", CHECK)).expect("accepted", 0)
