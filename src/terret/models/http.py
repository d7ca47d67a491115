"""The one door to the network, with the user's proxy and certificates."""

import asyncio
import contextlib
import ipaddress
import re
from collections.abc import AsyncIterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from terret import __version__
from terret.core.errors import Fault, ModelError, UsageError
from terret.models.endpoints import Endpoint
from terret.models.json_text import decode

if TYPE_CHECKING:
    from pyreqwest.client import Client
    from pyreqwest.exceptions import DetailedPyreqwestError
    from pyreqwest.request import StreamRequest
    from pyreqwest.response import Response

CONNECT_SECONDS = 20
PAGE_BYTES = 4 << 20
_CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_CLOSED = re.compile(r"connection (?:closed|reset)|broken pipe", re.IGNORECASE)
_PROXY_SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")


class Incoming:
    def __init__(self, response: "Response") -> None:
        self.status = response.status
        self.header = response.get_header
        self._reader = response.body_reader

    async def chunk(self) -> bytes | None:
        chunk = await self._reader.read_chunk()
        _honour_cancel()
        return None if chunk is None else bytes(chunk)

    async def page(self) -> bytes:
        """The rest of the body, up to about PAGE_BYTES."""
        data = bytearray()
        while len(data) < PAGE_BYTES and (chunk := await self.chunk()) is not None:
            data += chunk
        return bytes(data)


class Http:
    """Keeps its connection between requests. It follows no redirect: data goes only where the user said."""

    def __init__(self, endpoint: Endpoint, environ: Mapping[str, str]) -> None:
        self._endpoint = endpoint
        self._proxy = _proxy_for(endpoint.base, environ) if endpoint.remote else None
        self._bundles = {environ[name] for name in _CA_VARIABLES if environ.get(name)}
        self._client: Client | None = None

    @contextlib.asynccontextmanager
    async def send(self, url: str, body: bytes | None = None) -> AsyncIterator[Incoming]:
        """POST the body, or GET if there is none."""
        from pyreqwest.exceptions import DetailedPyreqwestError

        try:
            async with contextlib.AsyncExitStack() as stack:
                kept = self._client is not None
                try:
                    response = await stack.enter_async_context(self._request(url, body))
                except DetailedPyreqwestError as error:
                    # A server may close a kept connection just as it is used again, as llama.cpp does.
                    if not (kept and _CLOSED.search(" ".join(_causes(error)))):
                        raise
                    await self.close()
                    response = await stack.enter_async_context(self._request(url, body))
                _honour_cancel()
                yield Incoming(response)
        except DetailedPyreqwestError as error:
            raise self._failure(type(error).__name__, _causes(error)) from None

    def _request(self, url: str, body: bytes | None) -> "StreamRequest":
        client = self._client = self._client or self._connect()
        if body is None:
            request = client.get(url)
        else:
            request = client.post(url).header("content-type", "application/json").body_bytes(body)
        # Any other limit holds events back until that many bytes have come.
        return request.streamed_read_buffer_limit(0).build_streamed()

    async def look(self, url: str, seconds: float) -> Any:
        """A page of JSON, or None if the server does not give one in time."""
        with contextlib.suppress(ModelError, TimeoutError):
            async with asyncio.timeout(seconds), self.send(url) as incoming:
                return decode(await incoming.page()) if incoming.status == 200 else None
        return None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await client.close()

    def _connect(self) -> "Client":
        from pyreqwest.client import ClientBuilder
        from pyreqwest.proxy import ProxyBuilder

        builder = ClientBuilder().no_proxy().follow_redirects(False).user_agent(f"terret/{__version__}")
        builder = builder.default_headers(self._endpoint.headers())
        builder = builder.connect_timeout(timedelta(seconds=CONNECT_SECONDS))
        if self._proxy:
            builder = builder.proxy(ProxyBuilder.all(self._proxy.geturl()))
        if "https" not in (self._endpoint.base.scheme, self._proxy and self._proxy.scheme):
            # This client never speaks TLS. Only this flag skips loading the system's certificates,
            # which takes time, and fails on a machine that has none.
            return builder.danger_accept_invalid_certs(True).build()
        for bundle in self._bundles:
            # A stale variable, meant for another program, must not stop a run.
            with contextlib.suppress(OSError):
                builder = builder.add_root_certificate_pem(Path(bundle).read_bytes())
        return builder.build()

    def _failure(self, kind: str, causes: list[str]) -> ModelError:
        endpoint = self._endpoint
        cause = endpoint.redact(causes[-1]).rstrip(".")
        if "certificate" in " ".join(causes).lower():
            advice = "If your company signs its own, set SSL_CERT_FILE to its CA bundle."
            return ModelError(
                Fault.REQUEST, f"The certificate of {endpoint.host} is not trusted ({cause}). {advice}"
            )
        if kind == "BuilderError":
            return ModelError(
                Fault.REQUEST, f"No request can go to {endpoint.address} ({cause}). Check the address."
            )
        if not kind.startswith("Connect"):
            return ModelError(Fault.NETWORK, f"The connection to {endpoint.host} broke ({cause}).")
        if self._proxy:
            advice = (
                f"Check the proxy at {self._proxy.netloc.rpartition('@')[2]}, or add the host to NO_PROXY."
            )
        else:
            advice = (
                "Check the address and the network."
                if endpoint.remote
                else "Check that the server is running."
            )
        return ModelError(Fault.NETWORK, f"Cannot reach {endpoint.address} ({cause}). {advice}")


def _honour_cancel() -> None:
    """pyreqwest drops a cancel, and so a timeout, that arrives together with data."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError


def _causes(error: "DetailedPyreqwestError") -> list[str]:
    return [error.message, *(cause["message"] for cause in error.details.get("causes") or ())]


def _proxy_for(target: SplitResult, environ: Mapping[str, str]) -> SplitResult | None:
    names = [case for name in (f"{target.scheme}_proxy", "all_proxy") for case in (name, name.upper())]
    name = next((name for name in names if environ.get(name, "").strip()), None)
    exempt = f"{environ.get('no_proxy', '')},{environ.get('NO_PROXY', '')}".lower().replace(",", " ").split()
    if name is None or any(_covers(entry, target) for entry in exempt):
        return None
    value = environ[name].strip()
    with contextlib.suppress(ValueError):
        proxy = urlsplit(value if "://" in value else f"http://{value}")
        # Desktop settings write socks://, and mean that the proxy resolves names too.
        proxy = proxy._replace(scheme="socks5h") if proxy.scheme == "socks" else proxy
        if proxy.scheme in _PROXY_SCHEMES and proxy.hostname and proxy.port != 0:
            return proxy
    raise UsageError(
        f"{name} is not a proxy's address. Write it like http://HOST:PORT or socks5://HOST:PORT."
    )


def _covers(entry: str, target: SplitResult) -> bool:
    """An entry of NO_PROXY is `*`, a domain, an address or a range, with or without a port."""
    host = target.hostname or ""
    name, _, port = entry.rpartition(":")
    if port.isdecimal() and (name.endswith("]") or ":" not in name):
        if int(port) != (target.port or (443 if target.scheme == "https" else 80)):
            return False
        entry = name
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*.')}")
