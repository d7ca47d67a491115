import subprocess
import sys

import pytest

from terret.core.errors import UsageError
from terret.core.sandbox import Confinement
from terret.workspace.sandbox import choose_backend
from terret.workspace.sandbox.folders import Folders
from terret.workspace.sandbox.layout import Layout
from terret.workspace.sandbox.seatbelt import profile

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def landlock():
    from terret.workspace.sandbox import landlock

    if not landlock.rights.abi():
        pytest.skip("this kernel has no Landlock")
    return landlock


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(UsageError, match="auto, bubblewrap, landlock, seatbelt, container or none"):
        choose_backend("jail")


@linux_only
@pytest.mark.parametrize(
    ("name", "fix"),
    [("bubblewrap", "Install the package"), ("container", "podman or docker"), ("seatbelt", "macOS")],
)
def test_a_choice_that_cannot_work_names_the_fix(monkeypatch, tmp_path, name, fix):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=fix):
        choose_backend(name, image="an-image")


@linux_only
def test_a_bubblewrap_that_cannot_run_gives_way_to_landlock(monkeypatch, tmp_path, landlock):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("terret.workspace.sandbox.bubblewrap.namespaces_look_free", lambda: False)
    assert choose_backend().report.backend == "landlock"
    with pytest.raises(UsageError, match="bwrap: no permission"):
        choose_backend("bubblewrap")


@linux_only
def test_a_bubblewrap_in_the_current_folder_is_never_run(monkeypatch, tmp_path):
    (tmp_path / "bwrap").touch(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f".:{tmp_path}")
    with pytest.raises(UsageError, match="not installed"):
        choose_backend("bubblewrap")


@linux_only
def test_with_no_sandbox_to_be_had_auto_gives_none(monkeypatch, tmp_path, landlock):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(landlock.rights, "abi", lambda: 0)
    assert choose_backend() is None


@linux_only
def test_the_trial_of_namespaces_agrees_with_the_quick_look(monkeypatch, landlock):
    expected = choose_backend("landlock").report
    monkeypatch.setattr(landlock, "namespaces_look_free", lambda: False)
    assert choose_backend("landlock").report == expected


@linux_only
def test_an_old_kernel_has_more_gaps_and_names_them(landlock):
    older = set(landlock.BareLandlock(2).report.gaps) - set(landlock.BareLandlock(6).report.gaps)
    assert sorted(gap.split()[5] for gap in older) == ["signal", "truncate"]


@linux_only
@pytest.mark.parametrize("version", [1, 4])
async def test_the_rules_for_an_old_kernel_confine_writes(one_box, landlock, version):
    one_box.backend = landlock.BareLandlock(min(version, landlock.rights.abi()))
    await one_box.run("touch new ../new")
    assert list(one_box.base.rglob("new")) == [one_box.root / "new"]


def test_choosing_and_opening_load_none_of_the_machinery(tmp_path):
    program = """
import sys
from terret.workspace.sandbox import choose_backend, open_sandbox
open_sandbox(choose_backend() or choose_backend("none"), scratch="s", logs="l", caches="c")
print(*sys.modules)"""
    loaded = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "terret.workspace.sandbox.runner" in loaded.split()
    assert not {f"terret.workspace.sandbox.{name}" for name in ("cell", "proxy", "hints")} & set(
        loaded.split()
    )
    assert not list(tmp_path.iterdir())


def test_a_seatbelt_profile_puts_deeper_rules_last_and_quotes_paths(tmp_path):
    base = tmp_path.resolve()
    root, home = f'{base}/a "b") (allow default', f"{base}/home"
    (base / "out").mkdir()
    (base / "out/old").touch()
    confinement = Confinement(
        root=root,
        writable=(root,),
        read_only=(f"{root}/.git/hooks",),
        create_only=(f"{base}/out",),
        hidden=(home,),
        sockets=(f"{base}/db.sock",),
    )
    layout = Layout(confinement, Folders(*(base / "home" / name for name in "slc")), {}, binds=False)
    rules = profile(layout).splitlines()
    layout.close()
    quoted = root.replace('"', '\\"')
    in_order = [
        "(deny default)",
        f'(allow file-read* file-write* network-bind network-outbound (subpath "{quoted}"))',
        f'(deny file-write* (subpath "{quoted}/.git/hooks"))',
        f'(deny file-read* file-write* network-bind network-outbound (subpath "{home}"))',
        f'(allow file-read* (subpath "{home}/l"))',
        f'(deny file-write* (subpath "{base}/out/old"))',
        f'(deny file-write-unlink (literal "{quoted}/.git"))',
        f'(allow file-read-metadata (literal "{home}"))',
        f'(allow network-outbound (subpath "{base}/db.sock"))',
    ]
    assert [rule for rule in rules if rule in in_order] == in_order
    assert [rule for rule in rules if "remote ip" in rule] == [
        '(allow network-outbound (remote ip "localhost:*"))'
    ]
