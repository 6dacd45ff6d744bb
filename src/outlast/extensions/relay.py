"""The process that stands in for an MCP server on HTTP, so that the host sees a stdio server.

The official SDK takes a second to import and some 60 MB, which the host cannot spare. The URL and
the headers arrive in `initialize`, so that neither is in an argv or an environment.
"""

import asyncio
import contextlib
import logging
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import msgspec
from mcp import Client, MCPError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

_INTERNAL_ERROR = -32603
_CONNECT_TIMEOUT_S = 30
_DAY_S = 86_400  # calls are timed by the host

Message = dict[str, Any]
Inbox = asyncio.Queue[Message | None]


class _Expired(Exception):
    """The server has forgotten this connection, and refused the request without running it."""


async def _screen(response: httpx2.Response) -> None:
    if response.request.method != "POST":
        return
    if response.status_code == 401:
        raise PermissionError(
            'it answered 401 Unauthorized. Give its token in "headers": there is no OAuth login.'
        )
    # The protocol's answer to a forgotten session is 404. The reference server's is 400.
    if response.status_code == 400 and "mcp-session-id" in response.request.headers:
        response.status_code = 404


@contextlib.asynccontextmanager
async def _connect(transport: str, url: str, headers: dict[str, str]) -> AsyncIterator[Client]:
    if transport == "sse":
        streams = sse_client(url, headers, _CONNECT_TIMEOUT_S, _DAY_S)
        async with Client(streams, mode="legacy", validate_tool_results=False) as client:
            yield client
        return

    async with (
        httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(_CONNECT_TIMEOUT_S, read=None),
            event_hooks={"response": [_screen]},
        ) as http,
        Client(
            streamable_http_client(url, http_client=http), validate_tool_results=False, cache=None
        ) as client,
    ):
        yield client


def _send(message: Message) -> None:
    sys.stdout.buffer.write(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
    sys.stdout.buffer.flush()


async def _forward(client: Client, request: Message) -> None:
    params = request["params"]
    try:
        result = await (
            client.list_tools(cursor=params.get("cursor"))
            if request["method"] == "tools/list"
            else client.call_tool(params["name"], params["arguments"])
        )
    except ConnectionClosedError:
        raise  # for the next call, the host starts another relay
    except MCPError as error:
        if isinstance(error, SessionNotFoundError) and "again" not in request:
            raise _Expired(request | {"again": True}) from None
        _send({"id": request["id"], "error": {"code": error.code, "message": error.message}})
    except (ValueError, RuntimeError) as error:  # a reply that is not MCP
        _send({"id": request["id"], "error": {"code": _INTERNAL_ERROR, "message": str(error)}})
    else:
        plain = result.model_dump(mode="json", by_alias=True, exclude_none=True)
        _send({"id": request["id"], "result": plain})


async def _relay(client: Client, inbox: Inbox) -> None:
    calls: dict[object, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while (message := await inbox.get()) is not None:
            calls = {name: task for name, task in calls.items() if not task.done()}
            if "id" in message:
                calls[message["id"]] = group.create_task(_forward(client, message))
            elif call := calls.get(message["params"].get("requestId")):
                call.cancel()


def _open_inbox() -> Inbox:
    inbox: Inbox = asyncio.Queue()
    loop = asyncio.get_running_loop()

    def read_requests() -> None:
        with open(0, "rb", closefd=False) as requests:
            for line in requests:
                loop.call_soon_threadsafe(inbox.put_nowait, msgspec.json.decode(line))
        loop.call_soon_threadsafe(inbox.put_nowait, None)

    threading.Thread(target=read_requests, daemon=True).start()
    return inbox


async def _serve() -> None:
    inbox = _open_inbox()
    if (greeting := await inbox.get()) is None:
        return
    while True:
        try:
            async with _connect(**greeting["params"]["remote"]) as client:
                offers = client.server_capabilities.model_dump(mode="json", exclude_none=True)
                hello = {"capabilities": offers, "instructions": client.instructions}
                _send({"id": greeting["id"], "result": hello})
                await _relay(client, inbox)
                return
        except* _Expired as expired:
            inbox.put_nowait(_first_cause(expired).args[0])


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def main() -> None:
    logging.disable()  # the SDK logs URLs, which may hold a key, and whole tracebacks
    try:
        asyncio.run(_serve())
    except* (httpx2.HTTPError, httpx2.InvalidURL, MCPError, OSError, ValueError) as errors:
        cause = _first_cause(errors)
        if isinstance(cause, httpx2.HTTPStatusError):  # its own message repeats the URL
            answer = cause.response
            print(f"It answered {answer.status_code} {answer.reason_phrase}.", file=sys.stderr)
        else:
            print(f"{type(cause).__name__}: {cause}", file=sys.stderr)
    else:
        return
    sys.exit(1)


if __name__ == "__main__":
    main()
