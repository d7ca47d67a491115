"""Downloads, through the real client in a process of its own, from a stand-in for the hub."""

import hashlib
import json
import os
import pty
import subprocess
import sys
import termios
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from models.embedded import tiny

pytestmark = pytest.mark.usefixtures("extra")

CLIENT = """
import asyncio
from terret.core.errors import ModelError
from terret.core.messages import Request, UserMessage
from terret.models.embedded import open_embedded

request = Request(system="", messages=[UserMessage("Go.")], max_output_tokens=2)
try:
    print(asyncio.run(open_embedded("acme/tiny").complete(request, lambda delta: None)).text)
except ModelError as error:
    print(error.fault, error)
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, name = self.server, self.path.rpartition("/")[2]
        hub.requests.append(self.path)
        status, body = hub.refusals.get(name, 200), b""
        if self.path == "/api/models/acme/tiny":
            files = [{"rfilename": path.name} for path in hub.folder.iterdir()]
            body = json.dumps({"id": "acme/tiny", "siblings": files}).encode()
        elif self.path.startswith("/acme/tiny/resolve/"):
            body = (hub.folder / name).read_bytes()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder = tiny.build(tmp_path / "published", likes=["a"])
        server.requests, server.refusals = [], {}
        server.env = {
            "HF_HOME": str(tmp_path / "home"),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run(hub, stderr=subprocess.STDOUT):
    command = [sys.executable, "-c", CLIENT]
    return subprocess.run(
        command, env=hub.env, stdout=subprocess.PIPE, stderr=stderr, text=True, check=True
    ).stdout


def test_a_model_is_downloaded_with_a_bar_and_then_needs_no_network(hub):
    (hub.folder / "modeling_tiny.py").write_text("raise SystemExit")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    assert run(hub, terminal) == "aa\n"
    os.set_blocking(screen, False)
    assert "model.safetensors:   0%|" in os.read(screen, 4096).decode()
    os.close(screen)
    os.close(terminal)
    fetched = {path.rpartition("/")[2] for path in hub.requests}
    assert fetched == {"tiny", "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"}
    hub.requests.clear()
    assert run(hub) == "aa\n"
    assert hub.requests == []


def test_a_refused_file_names_the_fix_and_the_next_try_goes_on(hub):
    hub.refusals["model.safetensors"] = 403
    assert run(hub).startswith("request The hub refused acme/tiny (403). Check the name; for a gated")
    hub.refusals.clear()
    assert run(hub) == "aa\n"


@pytest.mark.parametrize(
    ("status", "start"), [(404, "request The hub refused"), (503, "network Could not download")]
)
def test_a_wrong_name_is_told_from_an_outage(hub, status, start):
    hub.refusals["tiny"] = status
    assert run(hub).startswith(f"{start} acme/tiny ({status}).")


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(hub):
    tiny.build(hub.folder, model_type="mamba")
    assert "its architecture is mamba" in run(hub)
    assert not any("safetensors" in path for path in hub.requests)


def test_offline_mode_is_named_as_the_cause(hub):
    hub.env["HF_HUB_OFFLINE"] = "1"
    assert "Unset HF_HUB_OFFLINE" in run(hub)
    assert hub.requests == []
