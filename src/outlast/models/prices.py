"""Prices and context windows, from genai-prices.

That library takes 0.3 s and 30 MB to load, so `prepare` asks it in a process that then exits.
"""

import asyncio
import re
import subprocess
import sys
import time
from functools import lru_cache

import msgspec
from msgspec import Struct

from outlast.messages import Endpoint, Usage
from outlast.models.providers import PRESETS, is_loopback, name_of, provider_of

SLOT_S = 1800  # some prices change with the time of day
_DAY_S = 86_400
_LOOKUP_TIMEOUT_S = 60
_HOSTED_FAMILIES = r"claude|gpt-\d|o\d|gemini"

Tiers = list[tuple[int, float]]  # above this many input tokens, dollars per million


class Rates(Struct, frozen=True):
    input: Tiers
    output: Tiers
    cache_read: Tiers
    cache_write: Tiers


class Listing(Struct, frozen=True):
    context_window: int | None = None
    slots: list[Rates] = []  # one UTC day; empty if the model has no price


_Key = tuple[str, str, str]
_listings: dict[_Key, Listing] = {}
_lookups: dict[_Key, tuple[int, asyncio.Task[None]]] = {}


def start_lookup(endpoint: Endpoint) -> asyncio.Task[None] | None:
    """One lookup for each model and day, shared by all who ask."""
    key = _key(endpoint)
    if key is None:
        return None
    day = int(time.time() // _DAY_S)
    if key not in _lookups or _lookups[key][0] != day or _lookups[key][1].cancelled():
        _lookups[key] = day, asyncio.create_task(asyncio.to_thread(_look_up_elsewhere, key))
    return _lookups[key][1]


async def prepare(endpoint: Endpoint) -> None:
    """Makes `cost_usd` instant and `context_window` known. `ModelClient.ask` does this too."""
    lookup = start_lookup(endpoint)
    if lookup and not lookup.done():
        await asyncio.shield(lookup)


def context_window(endpoint: Endpoint) -> int | None:
    """Never waits: until `prepare` has run, only a configured window is known."""
    key = _key(endpoint)
    listing = _listings.get(key) if key else None
    return endpoint.context_window or (listing.context_window if listing else None)


def cost_usd(endpoint: Endpoint, usage: Usage) -> float | None:
    """At list prices, now. None if the model has none, as a local one does not."""
    slots = _listing(endpoint).slots
    if not slots:
        return None
    rates = slots[int(time.time() % _DAY_S // SLOT_S)]
    fresh = max(usage.input - usage.cache_read - usage.cache_write, 0)
    charges = (
        (fresh, rates.input),
        (usage.output, rates.output),
        (usage.cache_read, rates.cache_read or rates.input),
        (usage.cache_write, rates.cache_write or rates.input),
    )
    return sum(tokens * _rate(tiers, usage.input) for tokens, tiers in charges) / 1e6


def _rate(tiers: Tiers, input_tokens: int) -> float:
    return next((rate for start, rate in reversed(tiers) if input_tokens > start), 0)


@lru_cache(maxsize=64)
def _key(endpoint: Endpoint) -> _Key | None:
    """None for a local model. A local gateway to a hosted one is known by the model's name."""
    provider, name = provider_of(endpoint), name_of(endpoint)
    if provider in PRESETS and PRESETS[provider].local:
        return None
    if is_loopback(endpoint) and not re.match(_HOSTED_FAMILIES, name.rpartition("/")[2]):
        return None
    return provider, name, endpoint.base_url


def _listing(endpoint: Endpoint) -> Listing:
    key = _key(endpoint)
    if key is None:
        return Listing()
    if key not in _listings:  # not prepared: slow, but never wrong
        from outlast.models.price_lookup import look_up

        _listings[key] = look_up(*key)
    return _listings[key]


def _look_up_elsewhere(key: _Key) -> None:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "outlast.models.price_lookup"],
            input=msgspec.json.encode(key),
            capture_output=True,
            check=True,
            timeout=_LOOKUP_TIMEOUT_S,
        )
    except OSError, subprocess.SubprocessError:
        return  # `_listing` will look it up in this process
    _listings[key] = msgspec.json.decode(done.stdout, type=Listing)
