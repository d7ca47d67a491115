"""Each back end that this machine has, with a workspace and servers of the test's own."""

import asyncio
import fcntl
import functools
import http.server
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from terret.core.errors import UsageError
from terret.core.sandbox import Command, Confinement
from terret.workspace.sandbox import choose_backend, open_sandbox

NATIVE = ["bubblewrap", "landlock", "landlock alone", "seatbelt"]
NATIVE = NATIVE[3:] if sys.platform == "darwin" else NATIVE[:3]
# The back end that this machine would get is tested by default, and the others in the sweep.
_CHOSEN = (choose_backend() or choose_backend("none")).report
_USUAL = "landlock alone" if _CHOSEN.backend == "landlock" and not _CHOSEN.binds_views else _CHOSEN.backend
*NATIVE, NONE = (
    pytest.param(name, marks=[pytest.mark.exhaustive] * (name != _USUAL)) for name in (*NATIVE, "none")
)
CONFINING = [*NATIVE, pytest.param("container", marks=pytest.mark.services)]
IMAGE_PROGRAMS = "bash sh cat chmod env git head ln ls mkdir mv rm seq setsid sleep touch tr true yes"


def make_backend(name, request):
    if name == "container":
        return choose_backend("container", image=request.getfixturevalue("image"))
    try:
        backend = choose_backend(name.split()[0])
    except UsageError as error:
        pytest.skip(str(error))
    if backend is None:
        pytest.skip("this machine has no sandbox")
    if name == "landlock" and not backend.report.binds_views:
        pytest.skip("user namespaces are off")
    if name == "landlock alone":
        from terret.workspace.sandbox.inside.landlock import abi
        from terret.workspace.sandbox.landlock import BareLandlock

        return BareLandlock(abi())
    return backend


class Box:
    """A sandbox around a fresh workspace, with Terret's home hidden beside it."""

    def __init__(self, name, backend, base):
        self.name, self.backend, self.base, self.report = name, backend, base, backend.report
        self.root, self.home, self.user = base / "work space", base / "terret", base / "user"
        for folder in (self.root, self.home, self.user):
            folder.mkdir()
        (self.user / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(self.user), "LC_ALL": "C.UTF-8"}
        self.interpreter = "python3" if name == "container" else os.path.realpath(sys.executable)
        self.secrets = {}

    @functools.cached_property
    def sandbox(self):
        folders = {name: self.home / name for name in ("scratch", "logs", "caches")}
        return open_sandbox(self.backend, **folders, secrets=self.secrets, environ=self.environ)

    def confinement(self, **grants):
        grants.setdefault("writable", [self.root])
        grants["hidden"] = [self.home, *grants.get("hidden", ())]
        for name, value in grants.items():
            if isinstance(value, list):
                grants[name] = tuple(str(each) if isinstance(each, Path) else each for each in value)
        return Confinement(root=str(self.root), **grants)

    async def run(self, script, timeout=120, **grants):
        return await self.sandbox.run(Command(script=script, timeout=timeout), self.confinement(**grants))

    async def start(self, script, **grants):
        return (await self.sandbox.start(Command(script=script), self.confinement(**grants))).job

    def python(self, code):
        return f"{shlex.quote(self.interpreter)} -IS -c {shlex.quote(inspect.cleandoc(code))}"

    def fetch(self, url):
        """A script that prints what a URL holds, going by the proxy variables as most programs do."""
        return self.python(
            f"import urllib.request as u; print(u.urlopen({url!r}, timeout=60).read().decode())"
        )

    def write(self, path, text="original"):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *arguments], cwd=self.root, env=self.environ, capture_output=True, check=True
        )
        return done.stdout.decode()

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    def holder(self, name="held"):
        """A script that holds a lock for as long as it lives. Process ids mean nothing across namespaces."""
        return self.python(f"""
            import fcntl, os, time
            file = open({name + ".new"!r}, "w"); fcntl.flock(file, fcntl.LOCK_EX)
            os.rename(file.name, {name!r}); time.sleep(120)""")

    def is_held(self, name="held"):
        try:
            with open(self.root / name) as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def box_fixture(names):
    @pytest.fixture(params=names)
    def fixture(request, tmp_path):
        box = Box(request.param, make_backend(request.param, request), tmp_path.resolve())
        test = request.node.obj

        @functools.wraps(test)
        async def closing(**arguments):
            try:
                await test(**arguments)
            finally:
                await box.sandbox.close()

        request.node.obj = closing  # the sandbox has to close on the test's own event loop
        return box

    return fixture


box = box_fixture(CONFINING)
native_box = box_fixture(NATIVE)
any_box = box_fixture([*CONFINING, NONE])
one_box = box_fixture(["auto"])  # for what does not depend on the back end


class Site(http.server.ThreadingHTTPServer):
    """Serves `pages` and records requests. It also stands in for a user's own HTTP proxy."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.port = self.server_address[1]
        self.pages, self.requests = {}, []


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers))
        page = self.server.pages.get(self.path, b"served" + body)
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    do_POST = do_GET  # noqa: N815

    def do_CONNECT(self):
        self.server.requests.append((self.command, self.path, self.headers))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.handle_one_request()

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """An image of this machine's own bash, git and Python, in a store of the test's own."""
    if not (shutil.which("podman") and shutil.which("runc") and os.path.exists("/usr/bin/python3")):
        pytest.skip("needs podman, runc and the system's python3")
    if os.geteuid() == 0:
        pytest.skip("as root, test_container_as_root.py runs this as another user")
    folder = tmp_path_factory.mktemp("podman")
    programs = [shutil.which(name, path="/usr/bin:/bin") for name in ["python3", *IMAGE_PROGRAMS.split()]]
    library = Path("/usr/lib", Path("/usr/bin/python3").resolve().name)
    linked = subprocess.run(
        ["ldd", *programs, *library.glob("lib-dynload/*.so")], capture_output=True, text=True
    )

    def as_root(entry):
        entry.uid = entry.gid = 0
        return None if "/config-" in entry.name else entry

    with tarfile.open(folder / "image.tar", "w", dereference=True) as archive:
        for path in {"/bin/sh", *programs, *re.findall(r"\s(/\S+) \(0x", linked.stdout), library}:
            archive.add(path, filter=as_root)
    (folder / "containers.conf").write_text(
        '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
        f'tmp_dir = "{folder}/t"\n[containers]\ndefault_sysctls = []\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/r"\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONTAINERS_CONF", str(folder / "containers.conf"))
        patch.setenv("CONTAINERS_STORAGE_CONF", str(folder / "storage.conf"))
        command = ["podman", "import", "--change=ENV PATH=/usr/bin:/bin", folder / "image.tar", "terret-test"]
        subprocess.run(command, check=True)
        yield "localhost/terret-test"
        subprocess.run(
            ["podman", "system", "migrate"], check=True
        )  # ends the process that holds its namespace
