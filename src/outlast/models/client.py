"""Asks a model for one whole reply, over connections that all sessions share."""

import asyncio
import contextlib
import random
import ssl
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from outlast.messages import Endpoint, Reply
from outlast.models import exchange, failures, network, ollama, prices, wire
from outlast.models.conversation import Conversation
from outlast.models.errors import Interrupted, KeyRejected, ModelError, Reported, Unreachable
from outlast.models.providers import is_loopback
from outlast.models.stream import ReplyReader

OnRetry = Callable[[str, float], None]

BACKOFF_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30)
_LOCAL_RETRIES = 4  # nothing listens on a local port: waiting longer will not start it


class ModelClient:
    def __init__(self, backoff_s: tuple[float, ...] = BACKOFF_S) -> None:
        self._backoff_s = backoff_s
        self._pool: aiohttp.ClientSession | None = None
        self._contexts: dict[network.Trust, ssl.SSLContext] = {}

    async def ask(
        self,
        conversation: Conversation,
        key: str | None,
        *,
        env: Mapping[str, str],
        on_delta: wire.OnDelta = lambda kind, text: None,
        on_retry: OnRetry = lambda reason, wait_s: None,
    ) -> Reply:
        """Returns a whole reply, with its prices looked up, or raises a `ModelError`.

        After a failed try, `on_delta("reset", "")` takes back whatever that try has shown.
        It can be cancelled at any point.
        """
        endpoint = conversation.endpoint
        key = _checked(key, endpoint)
        options = exchange.request_options(conversation, key) | await self._route(endpoint, env)
        secrets = (key, urlsplit(options["proxy"]).password if options["proxy"] else None)
        retries, reconnected = 0, False
        prices.start_lookup(endpoint)
        while True:
            body = conversation.body()
            reader = ReplyReader(conversation, on_delta)
            failure: ModelError | Interrupted | None
            try:
                return await self._try(conversation, body, options, reader)
            except Reported as report:
                report.body = _hidden_in(report.body, secrets)
                failure = failures.classify(report, endpoint, conversation.has_images)
                unexplained = type(failure) is ModelError or report.status == 500
                if unexplained and conversation.adapt(failures.complaint_of(report)):
                    failure = None
            except (ModelError, Interrupted) as error:
                failure = error
            if reader.shown:
                on_delta("reset", "")
            if failure is None:
                continue
            failure.args = (_hidden(str(failure), secrets),)
            if isinstance(failure, ModelError):
                raise failure from None
            if isinstance(failure, exchange.NoAnswer) and not reconnected:
                reconnected = True
                continue
            wait_s = self._wait_s(failure, retries, endpoint)
            retries += 1
            on_retry(str(failure), wait_s)
            await asyncio.sleep(wait_s)

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()
            self._pool = None

    async def _try(
        self, conversation: Conversation, body: bytes, options: dict[str, Any], reader: ReplyReader
    ) -> Reply:
        endpoint = conversation.endpoint
        pool = self._pool = self._pool or exchange.open_pool()
        reply = await exchange.exchange(pool, conversation, body, options, reader)
        if url := ollama.status_url(endpoint):
            window_tokens = ollama.window_in(await exchange.fetch(pool, url, options), endpoint)
            ollama.check_fit(window_tokens, len(body) - conversation.image_bytes, reply.usage)
        await prices.prepare(endpoint)
        return reply

    def _wait_s(self, failure: Interrupted, retries: int, endpoint: Endpoint) -> float:
        absent = isinstance(failure, exchange.NotListening) and is_loopback(endpoint)
        if retries >= len(self._backoff_s) or (absent and retries >= _LOCAL_RETRIES):
            raise Unreachable(
                f"No reply from {endpoint.model} after {retries + 1} tries: {failure}\n"
                f"Check that {endpoint.base_url} is up, then try again."
            )
        if failure.wait_s:
            return max(failure.wait_s, self._backoff_s[0])
        return self._backoff_s[retries] * random.uniform(0.75, 1)

    async def _route(self, endpoint: Endpoint, env: Mapping[str, str]) -> dict[str, Any]:
        proxy = network.proxy_for(endpoint, env)
        if not any(url.startswith("https:") for url in (endpoint.base_url, proxy or "")):
            return {"proxy": proxy}
        trust = network.trust_in(env)
        if trust not in self._contexts:
            context = await asyncio.to_thread(network.tls_context, trust)
            self._contexts.setdefault(trust, context)
        return {"proxy": proxy, "ssl": self._contexts[trust]}


def _checked(key: str | None, endpoint: Endpoint) -> str | None:
    key = (key or "").strip()  # as read from a file, it may end in a line break
    if not (key.isascii() and key.isprintable()):
        raise KeyRejected(
            f"{endpoint.key_variable} holds a character that no key has. Copy the key again."
        )
    return key or None


def _hidden(text: str, secrets: tuple[str | None, ...]) -> str:
    for secret in secrets:
        if secret and len(secret) >= 8:  # a shorter one is a placeholder, such as "ollama"
            text = text.replace(secret, "[key]")
    return text


def _hidden_in(body: object, secrets: tuple[str | None, ...]) -> object:
    """Done before a message is shortened, which could leave part of a key unrecognised."""
    if isinstance(body, str):
        return _hidden(body, secrets)
    text = _hidden(wire.dump(body).decode(), secrets)
    with contextlib.suppress(ValueError):
        return wire.load(text.encode())
    return text
