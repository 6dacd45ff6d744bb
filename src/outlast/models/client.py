"""Asks a model for one whole reply, over connections that all sessions share."""

import asyncio
import contextlib
import random
import ssl
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from yarl import URL

from outlast.faults import fault_point
from outlast.messages import Endpoint, Reply
from outlast.models import failures, network, wire
from outlast.models.conversation import Conversation
from outlast.models.errors import Interrupted, KeyRejected, ModelError, Reported, Unreachable
from outlast.models.providers import is_loopback
from outlast.models.stream import ReplyReader

OnRetry = Callable[[str, float], None]

BACKOFF_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30)
_LOCAL_RETRIES = 4  # nothing listens on a local port: waiting longer will not start it
_CONNECT_TIMEOUT_S = 30
_DRAIN_TIMEOUT_S = 0.25
_PINGS_ONLY_STALLS = 6  # keep-alives alone hold a stream open for this many stall timeouts
_ERROR_LIMIT_BYTES = 64 * 1024
_HEADERS = {"Content-Type": "application/json", "User-Agent": "outlast"}


class _NoAnswer(Interrupted):
    """The connection closed before a response began, as one does that has been idle too long."""


class _NotListening(Interrupted):
    """The connection was refused."""


class ModelClient:
    def __init__(self, backoff_s: tuple[float, ...] = BACKOFF_S) -> None:
        self._backoff_s = backoff_s
        self._http: aiohttp.ClientSession | None = None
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
        """Returns a whole reply or raises a `ModelError`. It can be cancelled at any point.

        After a failed try, `on_delta("reset", "")` takes back whatever that try has shown.
        """
        endpoint = conversation.endpoint
        key = _checked(key, endpoint)
        route = await self._route(endpoint, env)
        secrets = (key, urlsplit(route["proxy"]).password if route["proxy"] else None)
        retries, reconnected = 0, False
        while True:
            body = conversation.body()
            reader = ReplyReader(conversation, on_delta)
            failure: ModelError | Interrupted
            try:
                return await self._try(conversation, body, key, route, reader)
            except Reported as report:
                report.body = _hidden_in(report.body, secrets)
                failure = failures.classify(report, endpoint, conversation.has_images)
                unexplained = type(failure) is ModelError or report.status == 500
                if unexplained and conversation.adapt(failures.complaint_of(report)):
                    failure = Interrupted("", wait_s=0)
            except (ModelError, Interrupted) as error:
                failure = error
            if reader.shown:
                on_delta("reset", "")
            reason = _hidden(str(failure), secrets)
            failure.args = (reason,)
            if isinstance(failure, ModelError):
                raise failure from None
            if not reason:
                continue
            if isinstance(failure, _NoAnswer) and not reconnected:
                reconnected = True
                continue
            local = isinstance(failure, _NotListening) and is_loopback(endpoint)
            if retries >= min(len(self._backoff_s), _LOCAL_RETRIES if local else 100):
                raise Unreachable(
                    f"No reply from {endpoint.model} after {retries + 1} tries: {reason}\n"
                    f"Check that {endpoint.base_url} is up, then resume."
                )
            backoff_s = self._backoff_s[retries] * random.uniform(0.75, 1)
            wait_s = max(failure.wait_s, self._backoff_s[0]) if failure.wait_s else backoff_s
            retries += 1
            on_retry(reason, wait_s)
            await asyncio.sleep(wait_s)

    async def close(self) -> None:
        if self._http:
            await self._http.close()
            self._http = None

    async def _route(self, endpoint: Endpoint, env: Mapping[str, str]) -> dict[str, Any]:
        proxy = network.proxy_for(endpoint, env)
        if not any(url.startswith("https:") for url in (endpoint.base_url, proxy or "")):
            return {"proxy": proxy}
        trust = network.trust_in(env)
        if trust not in self._contexts:
            context = await asyncio.to_thread(network.tls_context, trust)
            self._contexts.setdefault(trust, context)
        return {"proxy": proxy, "ssl": self._contexts[trust]}

    def _session(self) -> aiohttp.ClientSession:
        if self._http is None:
            self._http = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=90),
                cookie_jar=aiohttp.DummyCookieJar(),  # sessions with different keys share this pool
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
            )
        return self._http

    async def _try(
        self,
        conversation: Conversation,
        body: bytes,
        key: str | None,
        route: dict[str, Any],
        reader: ReplyReader,
    ) -> Reply:
        endpoint, response = conversation.endpoint, None
        fault_point("model.request.before")
        try:
            async with asyncio.timeout(endpoint.stall_timeout_s) as watchdog:
                async with self._session().post(
                    _url(endpoint, conversation.encoder.path),
                    data=_Body(body),
                    headers=_HEADERS | conversation.encoder.headers(key),
                    allow_redirects=False,  # the key goes to the configured address and no other
                    **route,
                ) as response:
                    if response.status != 200 or "html" in response.headers.get("Content-Type", ""):
                        await _check_head(response, endpoint)
                    await _read(response, reader, watchdog, endpoint.stall_timeout_s)
        except (aiohttp.ClientError, OSError) as error:
            if not reader.ended:
                raise _explained(error, endpoint, answered=response is not None) from None
        reply = reader.finish()
        fault_point("model.request.after")
        return reply


class _Body(aiohttp.BytesPayload):
    """A long history is already in memory, so aiohttp's warning about large bodies is noise."""

    def __init__(self, body: bytes) -> None:
        super().__init__(b"", content_type="application/json")
        self._value, self._size = body, len(body)


async def _read(
    response: aiohttp.ClientResponse, reader: ReplyReader, watchdog: asyncio.Timeout, stall_s: float
) -> None:
    content, now = response.content, asyncio.get_running_loop().time
    progress_s, events = now(), 0
    # Reading on to the end of the response lets its connection be used again.
    while chunk := await content.readany():
        if reader.ended:
            continue
        reader.feed(chunk)
        if content.at_eof():
            return
        if reader.events != events:
            progress_s, events = now(), reader.events
        patience_s = _DRAIN_TIMEOUT_S if reader.ended else stall_s
        watchdog.reschedule(min(now() + patience_s, progress_s + _PINGS_ONLY_STALLS * stall_s))


async def _check_head(response: aiohttp.ClientResponse, endpoint: Endpoint) -> None:
    if 300 <= response.status < 400:
        target = response.headers.get("Location", "").partition("?")[0][:200]
        raise ModelError(
            f"{endpoint.base_url} redirects to {target!r}, and a key never follows a redirect. "
            "If you trust that address, make it the base URL."
        )
    if response.status < 300:
        raise ModelError(f"{endpoint.base_url} answered with a web page. Check the base URL.")
    data = b""
    with contextlib.suppress(aiohttp.ClientError):  # the status alone says enough
        while len(data) < _ERROR_LIMIT_BYTES and (chunk := await response.content.readany()):
            data += chunk
    try:
        body = wire.load(data)
    except (ValueError, RecursionError):
        body = data[:_ERROR_LIMIT_BYTES].decode("utf-8", "replace")
    raise Reported(body, response.status, failures.retry_after_s(response.headers))


def _explained(error: Exception, endpoint: Endpoint, answered: bool) -> ModelError | Interrupted:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return ModelError(
            f"The certificate of {error.host} is not trusted: {error.certificate_error}\n"
            "If a proxy or a private authority signs it, point SSL_CERT_FILE at that authority."
        )
    if isinstance(error, aiohttp.ClientSSLError):
        return ModelError(f"No TLS connection to {error.host}. Should the base URL be http://?")
    if isinstance(error, aiohttp.InvalidURL):
        return ModelError("The base URL or the proxy's is not valid. Check it, and HTTPS_PROXY.")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        said = f"The proxy answered {error.status}."
        return (
            Interrupted(said) if error.status >= 500 else ModelError(f"{said} Check HTTPS_PROXY.")
        )
    if isinstance(error, aiohttp.ClientConnectorError):
        return _NotListening(f"cannot connect to {error.host}:{error.port} ({error.strerror})")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Interrupted(f"no connection within {_CONNECT_TIMEOUT_S} s")
    if isinstance(error, TimeoutError):
        return Interrupted(f"the model was silent for {endpoint.stall_timeout_s:g} s")
    if answered:
        return Interrupted("the connection broke in the middle of the reply")
    return _NoAnswer("the server closed the connection without an answer")


@lru_cache(maxsize=64)
def _url(endpoint: Endpoint, path: str) -> URL:
    try:
        return URL(network.url_of(endpoint, path))
    except ValueError:
        raise aiohttp.InvalidURL(endpoint.base_url) from None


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
    text = _hidden(wire.dump(body).decode(), secrets)[:_ERROR_LIMIT_BYTES]
    with contextlib.suppress(ValueError):
        return wire.load(text.encode())
    return text
