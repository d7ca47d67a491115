"""Sets a check up so that its test runners report to the gate, however deep in scripts they start."""

import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from terret.core.sandbox import Command

_SOURCES = Path(__file__).with_name("probes")
_SHIMMED = "python python3 pytest node go cargo"


def reports_in(folder: Path) -> Path:
    return folder / "reports"


def probed(
    script: str,
    folder: Path,
    *,
    timeout: float,
    judges: Sequence[str],
    only: Sequence[str],
    every_test: bool,
    without_plugins: Sequence[str],
) -> Command:
    """Fill the new `folder` with the probes, and return the command that uses them."""
    probes = folder / "probes"
    shutil.copytree(_SOURCES, probes, ignore=shutil.ignore_patterns("__pycache__"))
    (probes / "shim.sh").chmod(0o755)
    (probes / "bin").mkdir()
    reports_in(folder).mkdir()
    junit = shlex.quote(f"--junitxml={reports_in(folder) / 'pytest.xml'}")
    pytest_options = " ".join([junit, *(shlex.quote(f"-pno:{name}") for name in without_plugins)])
    # One line, so that the shell's messages give the check's own line numbers.
    prelude = (
        f"_p={shlex.quote(str(probes))}",
        f'for _n in {_SHIMMED}; do type -P $_n >/dev/null && ln -s ../shim.sh "$_p/bin/$_n"; done',
        'export PATH="$_p/bin:$PATH" PYTHONPATH="$_p${PYTHONPATH:+:$PYTHONPATH}" TERRET_VIEW="$(pwd -P)"',
        'export NODE_OPTIONS="--require \\"$_p/preload.cjs\\" $NODE_OPTIONS"',
        f'export PYTEST_ADDOPTS={shlex.quote(pytest_options)}" $PYTEST_ADDOPTS"',
        # uv would reinstall the project into the real environment, from the view.
        "[ ! -e .venv ] || export UV_NO_SYNC=1",
        "unset _p _n TERRET_IN_RUNNER TERRET_NODE_DEPTH NODE_TEST_CONTEXT",
        "hash -r",
    )
    env = {
        "TERRET_JUNIT_OPTION": junit,
        "TERRET_JUDGES": "\n".join(judges),
        "TERRET_ONLY": "\n".join(only),
        "TERRET_EVERY_TEST": "1" if every_test else "",
    }
    return Command(script="; ".join((*prelude, script)), timeout=timeout, env=env)
