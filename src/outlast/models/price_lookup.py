"""Reads one model's listing from genai-prices. As a program: a key on stdin, JSON on stdout."""

import contextlib
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, TieredPrices

from outlast.models.prices import SLOT_S, Listing, Rates, Tiers

_PROVIDER_IDS = {"openai-chat": "openai", "gemini": "google"}


def look_up(provider: str, name: str, base_url: str) -> Listing:
    model = _find(provider, name, base_url)
    if model is None:
        return Listing()
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    slots = []
    for start_s in range(0, 86_400, SLOT_S):
        price = model.get_prices(midnight + timedelta(seconds=start_s))
        kinds = ("input", "output", "cache_read", "cache_write")
        slots.append(Rates(*(_tiers(getattr(price, f"{kind}_mtok")) for kind in kinds)))
    return Listing(model.context_window, slots)


def _find(provider: str, name: str, base_url: str) -> ModelInfo | None:
    """By address, then by provider; a gateway is taken to charge what the model's maker does."""
    bare = name.rpartition("/")[2]
    for model, provider_id, url in (
        (name, None, base_url),
        (name, _PROVIDER_IDS.get(provider, provider), None),
        (bare, None, None),
    ):
        with contextlib.suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, provider_id, url)[1]
    return None


def _tiers(price: Decimal | TieredPrices | None) -> Tiers:
    if isinstance(price, TieredPrices):
        return [(-1, float(price.base)), *((tier.start, float(tier.price)) for tier in price.tiers)]
    return [] if price is None else [(-1, float(price))]


if __name__ == "__main__":
    key = msgspec.json.decode(sys.stdin.buffer.read())
    sys.stdout.buffer.write(msgspec.json.encode(look_up(*key)))
