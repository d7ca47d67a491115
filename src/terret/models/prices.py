"""What a reply cost: by the user's own prices, or by the price list."""

import asyncio
import contextlib
import hashlib
import importlib.util
import os
import sys
from collections.abc import Mapping
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec

from terret.core.messages import Usage
from terret.models.settings import Prices

FREE = Prices(input=0, output=0)
LOOKUP_SECONDS = 30
CACHE_VERSION = 1


class Rate(msgspec.Struct, frozen=True, kw_only=True):
    """Prices with the conditions under which they hold. Of those that hold, the last counts."""

    prices: Prices
    above_tokens: int = -1
    since: date | None = None
    hours: tuple[time, time] | None = None  # UTC

    def holds(self, input_tokens: int, now: datetime) -> bool:
        if self.hours:
            start, end = self.hours
            if not (start <= now.time() < end if start <= end else not end <= now.time() < start):
                return False
        return input_tokens > self.above_tokens and (self.since is None or now.date() >= self.since)


def cost_at(rates: list[Rate], usage: Usage, now: datetime) -> float | None:
    prices = next((rate.prices for rate in reversed(rates) if rate.holds(usage.input_tokens, now)), None)
    if prices is None:
        return None
    fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    read = prices.input if prices.cache_read is None else prices.cache_read
    write = prices.input if prices.cache_write is None else prices.cache_write
    prompt = fresh * prices.input + usage.cached_tokens * read + usage.cache_write_tokens * write
    return (prompt + usage.output_tokens * prices.output) / 1_000_000


class Pricing:
    """Loading the list takes more memory than all the rest of Terret, so a child reads it, once a model."""

    def __init__(
        self, fixed: Prices | None, price_list: str | None, model: str, environ: Mapping[str, str]
    ) -> None:
        self._fixed = [Rate(prices=fixed)] if fixed else []
        self._entry = (price_list, model) if price_list and not fixed else None
        self._environ = environ
        self._lookup: asyncio.Task[list[Rate]] | None = None

    def prepare(self) -> None:
        """Start the look-up, to run while the model replies."""
        if self._entry and self._lookup is None:
            self._lookup = asyncio.create_task(_listed_rates(*self._entry, _cache_folder(self._environ)))

    async def cost(self, usage: Usage) -> float | None:
        self.prepare()
        rates = await asyncio.shield(self._lookup) if self._lookup else self._fixed
        return cost_at(rates, usage, datetime.now(UTC))

    async def close(self) -> None:
        lookup, self._lookup = self._lookup, None
        if lookup and lookup.cancel():
            await asyncio.wait([lookup])


def _cache_folder(environ: Mapping[str, str]) -> Path:
    if home := environ.get("TERRET_HOME"):
        return Path(home, "cache", "prices")
    return Path(environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "terret", "prices")


async def _listed_rates(provider: str, model: str, folder: Path) -> list[Rate]:
    package = importlib.util.find_spec("genai_prices")
    if package is None or package.origin is None:
        return []
    installed = os.stat(package.origin).st_mtime_ns  # An upgrade brings new prices.
    name = hashlib.sha256(repr((CACHE_VERSION, installed, provider, model)).encode()).hexdigest()[:32]
    file = folder / f"{name}.json"
    with contextlib.suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(file.read_bytes(), type=list[Rate])
    try:
        data = await _ask_the_list(provider, model)
        rates = msgspec.json.decode(data, type=list[Rate])
    except (OSError, msgspec.DecodeError):
        return []
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    return rates


async def _ask_the_list(provider: str, model: str) -> bytes:
    # -P and the folder keep the workspace, which the agent can write to, off the child's import path.
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "terret.models.price_list", provider, model),
        cwd="/",
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            return (await child.communicate())[0]
    finally:
        if child.returncode is None:
            child.kill()
            await child.communicate()
