"""A scripted model behind real HTTP. It speaks four protocols and refuses what real providers refuse.

with ModelServer([call("read", path="app.py"), say("Done.")]) as server:
    model = open_model(server.model, base_url=server.url, environ=server.environ)
"""

import contextlib
import json
import re
import select
import socket
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model_rules import CHECKS, Refused
from support.model_steps import Step, call, calls, cut, empty, fail, hang, raw, raw_call, say
from support.model_wire import FORMS, Answer, error_body, frames, overflow_body

__all__ = ["ModelServer", "Step", "call", "calls", "cut", "empty", "fail", "hang", "raw", "raw_call", "say"]

KEY = "scripted-key-0123456789"
# The provider, its key variable, the path of the base URL, and the path of a request below that.
PROTOCOLS = {
    "chat": ("compatible", None, "/v1", "/chat/completions"),
    "responses": ("openai", "OPENAI_API_KEY", "/v1", "/responses"),
    "anthropic": ("anthropic", "ANTHROPIC_API_KEY", "", "/v1/messages"),
    "gemini": ("gemini", "GEMINI_API_KEY", "/v1beta", "/models/(.+):streamGenerateContent"),
}


class ModelServer:
    """`script` is a list of steps and of callables `(body) -> step`, or one callable for every request.

    A request that is refused, or that overflows `context_window`, uses up no step. `refusals` holds the
    reasons for the former and `overflows` counts the latter. `pages` maps the paths of GETs to JSON data.
    """

    def __init__(self, script=(), protocol="chat", *, context_window=None, pages=None, tls=None):
        provider, variable, self._root, self._route = PROTOCOLS[protocol]
        self.protocol = protocol
        self.model = f"{provider}/scripted"
        self.environ = {variable: KEY} if variable else {}
        self.context_window = context_window
        self.pages = pages or {}
        self.requests, self.bodies, self.headers, self.paths, self.refusals = [], [], [], [], []
        self.overflows = 0
        self.connections = []
        self._always = script if callable(script) else None
        self._steps = deque(() if callable(script) else script)
        self._lock = threading.Lock()
        self._tls = tls

    def __enter__(self):
        self._http = _Listener(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if self._tls:
            self._http.socket = self._tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_address[1]
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}{self._root}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def extend(self, steps):
        self._steps.extend(steps)

    def answer(self, path, headers, data):
        route = re.fullmatch(self._root + self._route, path.partition("?")[0])
        if not route:
            return fail(404, f"No route for {path}"), None
        body = json.loads(data)
        model = route[1] if route.groups() else body["model"]
        with self._lock:
            self.bodies.append(data)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.paths.append(path)
            self.requests.append(body)
            serial = len(self.requests)
        step = self._refusal(model, body, len(data) // 4) or self._next_step(body)
        written = len(step.text) + len(step.reasoning) + sum(len(name + text) for name, text in step.calls)
        counts = {"input_tokens": len(data) // 4, "output_tokens": written // 4 + 1, "cached_tokens": 0}
        counts |= step.usage if isinstance(step.usage, dict) else {}
        return step, Answer(step, model, body, serial, **counts)

    def _refusal(self, model, body, tokens):
        try:
            CHECKS[self.protocol](model, body)
        except (Refused, LookupError, TypeError) as error:
            self.refusals.append(str(error) if isinstance(error, Refused) else f"Malformed: {error!r}")
            return fail(400, self.refusals[-1])
        if self.context_window and tokens > self.context_window:
            self.overflows += 1
            return fail(400, body=overflow_body(self.protocol, tokens, self.context_window))
        return None

    def _next_step(self, body):
        try:
            step = self._always or self._steps.popleft()
        except IndexError:
            return fail(400, "The script is exhausted: it has no step for this request.")
        return step(body) if callable(step) else step


class _Listener(ThreadingHTTPServer):
    request_queue_size = 128

    def server_bind(self):
        # The inherited method also looks up the host's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_address = self.socket.getsockname()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.append(self.connection)
        with contextlib.suppress(OSError):  # Clients are killed and cancelled on purpose.
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.owner.pages.get(self.path.partition("?")[0])
        self._send(404 if page is None else 200, {}, page or {})

    def do_POST(self):
        owner, length = self.server.owner, int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionError
        step, answer = owner.answer(self.path, self.headers, data)
        if step.body is not None:
            self._send(step.status, step.headers, step.body)
        elif step.status != 200:
            self._send(step.status, step.headers, error_body(owner.protocol, step.status, step.text))
        elif step.hangs:
            self._send(200, {}, self._silence(), finished=False)
        else:
            events, whole = FORMS[owner.protocol](answer)
            body = whole if step.plain else frames(owner.protocol, events, step.cut)
            self._send(200, step.headers, body, finished=step.cut != "abrupt")

    def _silence(self):
        select.select([self.connection], [], [])
        yield from ()

    def _send(self, status, headers, body, finished=True):
        if isinstance(body, dict):
            body = json.dumps(body)
        if isinstance(body, str):
            body = body.encode()
        whole = isinstance(body, bytes)
        self.send_response(status)
        usual = {"Content-Type": "application/json" if whole else "text/event-stream"}
        usual |= {"Content-Length": len(body)} if whole else {"Transfer-Encoding": "chunked"}
        for name, value in (usual | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for piece in filter(None, body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        if finished:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True
