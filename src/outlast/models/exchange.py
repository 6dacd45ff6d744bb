"""One HTTP request to a model, and its response read to the end."""

import asyncio
import contextlib
from functools import lru_cache
from typing import Any

import aiohttp
from aiohttp.http import HttpProcessingError
from yarl import URL

from outlast.messages import Endpoint, Reply
from outlast.models import failures, network, wire
from outlast.models.conversation import Conversation
from outlast.models.errors import Interrupted, ModelError, Reported
from outlast.models.stream import ReplyReader

ERROR_LIMIT_BYTES = 64 * 1024
_CONNECT_TIMEOUT_S = 30
_DRAIN_TIMEOUT_S = 0.25
_PINGS_ONLY_STALLS = 6  # keep-alives alone hold a stream open for this many stall timeouts
_HEADERS = {"Content-Type": "application/json", "User-Agent": "outlast"}


class NoAnswer(Interrupted):
    """The connection closed before a response began, as one does that has been idle too long."""


class NotListening(Interrupted):
    """The connection was refused."""


def open_pool() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=90),
        cookie_jar=aiohttp.DummyCookieJar(),  # sessions with different keys share the pool
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_TIMEOUT_S),
    )


async def exchange(
    pool: aiohttp.ClientSession,
    conversation: Conversation,
    body: bytes,
    options: dict[str, Any],
    reader: ReplyReader,
) -> Reply:
    endpoint, response = conversation.endpoint, None
    try:
        async with (
            asyncio.timeout(endpoint.stall_timeout_s) as watchdog,
            pool.post(_url(endpoint, conversation.encoder.path), data=body, **options) as response,
        ):
            if response.status != 200 or "html" in response.headers.get("Content-Type", ""):
                await _refuse(response, endpoint)
            await _read(response, reader, watchdog, endpoint.stall_timeout_s)
    except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
        if not reader.ended:
            raise _explained(error, endpoint, answered=response is not None) from None
    return reader.finish()


async def fetch(pool: aiohttp.ClientSession, url: str, options: dict[str, Any]) -> bytes:
    """A small document, or nothing if it cannot be had."""
    with contextlib.suppress(aiohttp.ClientError, OSError):
        async with asyncio.timeout(_CONNECT_TIMEOUT_S), pool.get(url, **options) as response:
            return await _start_of(response)
    return b""


def request_options(conversation: Conversation, key: str | None) -> dict[str, Any]:
    # The key goes to the configured address and no other.
    return {"headers": _HEADERS | conversation.encoder.headers(key), "allow_redirects": False}


async def _start_of(response: aiohttp.ClientResponse) -> bytes:
    data = b""
    with contextlib.suppress(aiohttp.ClientError):
        while len(data) < ERROR_LIMIT_BYTES and (chunk := await response.content.readany()):
            data += chunk
    return data[:ERROR_LIMIT_BYTES]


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


async def _refuse(response: aiohttp.ClientResponse, endpoint: Endpoint) -> None:
    if 300 <= response.status < 400:
        target = response.headers.get("Location", "").partition("?")[0][:200]
        raise ModelError(
            f"{endpoint.base_url} redirects to {target!r}, and a key never follows a redirect. "
            "If you trust that address, make it the base URL."
        )
    if response.status < 300:
        raise ModelError(f"{endpoint.base_url} answered with a web page. Check the base URL.")
    data = await _start_of(response)
    try:
        body = wire.load(data)
    except ValueError, RecursionError:
        body = data.decode("utf-8", "replace")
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
        return NotListening(f"cannot connect to {error.host}:{error.port} ({error.strerror})")
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return Interrupted(f"no connection within {_CONNECT_TIMEOUT_S} s")
    if isinstance(error, TimeoutError):
        return Interrupted(f"the model was silent for {endpoint.stall_timeout_s:g} s")
    if answered:
        return Interrupted("the connection broke in the middle of the reply")
    return NoAnswer("the server closed the connection without an answer")


@lru_cache(maxsize=64)
def _url(endpoint: Endpoint, path: str) -> URL:
    try:
        return URL(network.url_of(endpoint, path))
    except ValueError:
        raise aiohttp.InvalidURL(endpoint.base_url) from None
