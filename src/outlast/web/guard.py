"""Stands before every route, static file and WebSocket.

A browser sends a cookie to every port of a host, and counts all those ports as one site. Agents'
own servers listen there too. So the console lives under a random path, to which its cookie is
confined, and a request that a page on another port made is refused even if it has the cookie.
"""

import base64
import hashlib
import re
import secrets
import time

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "outlast"
TICKET_LIFE_S = 120

_FOREIGN = "Refused: this request did not come from the console's own page."
_NO_KEY = "This console needs its link. Open the one that `outlast web` printed."
_INLINE_SCRIPT = re.compile(rb"<script[^>]*>(.*?)</script>", re.DOTALL)
_HEADERS = {
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, prefix: str) -> None:
        self._app, self._port, self._prefix = app, port, prefix
        suffix = "" if port == 80 else f":{port}"
        self._hosts = (f"127.0.0.1{suffix}", f"localhost{suffix}")
        self._token, self._cookie = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._ticket, self._ticket_expires = "", 0.0

    @property
    def link(self) -> str:
        return self._link_with(self._token)

    def link_for_one_use(self) -> str:
        """For a browser's command line, which other programs can read for as long as it runs."""
        self._ticket = secrets.token_urlsafe(32)
        self._ticket_expires = time.monotonic() + TICKET_LIFE_S
        return self._link_with(self._ticket)

    def _link_with(self, token: str) -> str:
        return f"http://127.0.0.1:{self._port}/?token={token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        own_answer = self._answer(scope, headers)
        if scope["type"] == "http":
            host = headers.get("host") if own_answer is None else None
            await (own_answer or self._app)(scope, receive, _with_policy(send, host))
        elif own_answer is None:
            await self._app(scope, receive, send)
        else:
            await send({"type": "websocket.close"})  # before it is accepted, this is a 403

    def _answer(self, scope: Scope, headers: Headers) -> Response | None:
        """None lets the request through."""
        hosts, origins = headers.getlist("host"), headers.getlist("origin")
        if len(hosts) != 1 or hosts[0] not in self._hosts:
            return PlainTextResponse(_FOREIGN, 403)
        only_reads = scope.get("method") in ("GET", "HEAD")
        if origins != [f"http://{hosts[0]}"] and (origins or not only_reads):
            return PlainTextResponse(_FOREIGN, 403)
        if only_reads and self._redeem(QueryParams(scope["query_string"]).get("token", "")):
            return self._welcome()
        if headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return PlainTextResponse(_FOREIGN, 403)
        # Another port can add a cookie of the same name, which must not hide this one.
        cookies = ";".join(headers.getlist("cookie")).split(";")
        if not any(_same(each.strip(), f"{COOKIE}={self._cookie}") for each in cookies):
            return PlainTextResponse(_NO_KEY, 401)
        if not scope["path"].startswith(f"{self._prefix}/"):
            return RedirectResponse(f"{self._prefix}/")
        return None

    def _redeem(self, token: str) -> bool:
        if time.monotonic() < self._ticket_expires and _same(token, self._ticket):
            self._ticket_expires = 0
            return True
        return _same(token, self._token)

    def _welcome(self) -> Response:
        # Not a redirect: one that began on another site would arrive without a strict cookie.
        page = f'<!doctype html><meta http-equiv="refresh" content="0; url={self._prefix}/">'
        response = HTMLResponse(page, headers={"Cache-Control": "no-store"})
        response.set_cookie(
            COOKIE, self._cookie, path=self._prefix, httponly=True, samesite="strict"
        )
        return response


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())


def _with_policy(send: Send, host: str | None) -> Send:
    """Adds the security headers. A page's are held back until its scripts are known."""
    start: Message = {}
    page = bytearray()

    async def send_with_policy(message: Message) -> None:
        if message["type"] == "http.response.start":
            headers = MutableHeaders(scope=message)
            headers.update(_HEADERS | {"Content-Security-Policy": _policy(None, b"")})
            if host and headers.get("content-type", "").startswith("text/html"):
                start.update(message)
                return
        elif start:
            page.extend(message.get("body", b""))
            if message.get("more_body"):
                return
            MutableHeaders(scope=start)["Content-Security-Policy"] = _policy(host, bytes(page))
            await send(start)
            message = {"type": "http.response.body", "body": bytes(page)}
        await send(message)

    return send_with_policy


def _policy(host: str | None, page: bytes) -> str:
    rules = [
        "default-src 'none'",
        "frame-ancestors 'none'",
        "base-uri 'none'",
        "form-action 'none'",
    ]
    if host:
        # A browser hashes a script after it has made its line ends "\n".
        scripts = filter(None, _INLINE_SCRIPT.findall(page.replace(b"\r\n", b"\n")))
        digests = (base64.b64encode(hashlib.sha256(each).digest()).decode() for each in scripts)
        hashes = " ".join(f"'sha256-{digest}'" for digest in digests)
        rules += [
            f"script-src 'self' 'unsafe-eval' {hashes}",  # NiceGUI sends its calls as source text
            "style-src 'self' 'unsafe-inline'",
            "img-src 'self' data:",
            "font-src 'self'",
            f"connect-src 'self' ws://{host}",
        ]
    return "; ".join(rules)
