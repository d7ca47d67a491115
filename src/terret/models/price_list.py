"""Prints one model's rates from the data that genai-prices ships with. It fetches nothing."""

import sys
from datetime import UTC, date, datetime, time
from typing import Any

import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ConditionalPrice, StartDateConstraint, TieredPrices, TimeOfDateConstraint

from terret.models.prices import Rate
from terret.models.settings import Prices

_UNITS = ("input", "output", "cache_read", "cache_write")


def rates_of(provider: str, model: str) -> list[Rate]:
    try:
        _, entry = get_snapshot().find_provider_model(model, None, provider, None)
    except LookupError:
        return []
    listed = entry.prices if isinstance(entry.prices, list) else [ConditionalPrice(prices=entry.prices)]
    rates = []
    for one in listed:
        units = {unit: price for unit in _UNITS if (price := getattr(one.prices, f"{unit}_mtok")) is not None}
        if not {"input", "output"} <= units.keys():
            continue
        when = one.constraint
        since = when.start_date if isinstance(when, StartDateConstraint) else None
        hours = (
            (_utc(when.start_time), _utc(when.end_time)) if isinstance(when, TimeOfDateConstraint) else None
        )
        steps = {
            tier.start for price in units.values() if isinstance(price, TieredPrices) for tier in price.tiers
        }
        for above in sorted({-1, *steps}):
            prices = Prices(**{unit: _above(price, above) for unit, price in units.items()})
            rates.append(Rate(prices=prices, above_tokens=above, since=since, hours=hours))
    return rates


def _above(price: Any, tokens: int) -> float:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= tokens), price.base)
    return float(price)


def _utc(moment: time) -> time:
    return datetime.combine(date.today(), moment, moment.tzinfo or UTC).astimezone(UTC).time()


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode(rates_of(*sys.argv[1:])))
