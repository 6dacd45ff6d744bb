"""The MCP server, on stdio."""

import asyncio
import contextlib
import functools
import sys

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from outlast import __version__
from outlast.bridges.mcp import content, joining
from outlast.bridges.mcp.calling import Answer, Calling, Context
from outlast.bridges.mcp.guest import Guest, OpenCall
from outlast.bridges.naming import name_for
from outlast.client.threads import AsyncConnection
from outlast.display import inert
from outlast.errors import OutlastError
from outlast.sandbox.notices import notice


class Bridge:
    def __init__(self, folder: str, name: str | None, sandbox: str | None) -> None:
        self._folder, self._name, self._sandbox = folder, name, sandbox
        self._host = AsyncConnection()
        self._guest: Guest | None = None
        self._joining = asyncio.Lock()
        self._tools: list[types.Tool] = []
        self._unanswered: dict[str, asyncio.Future[OpenCall]] = {}  # by request id

    async def serve(self) -> None:
        server = Server(
            "outlast",
            title="Outlast",
            version=__version__,
            instructions=content.INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        server.add_notification_handler(
            "notifications/cancelled", types.CancelledNotificationParams, self._cancel
        )
        try:
            async with stdio_server() as (reader, writer):
                await server.run(reader, writer, server.create_initialization_options())
        finally:
            if self._guest:
                await self._guest.leave()
            self._host.close()

    async def _join(self, context: Context) -> Guest:
        """A refusal is tried again with the next request: the user may have mended its cause."""
        async with self._joining:
            if self._guest is None:
                client = context.session.client_params
                name = self._name or name_for(client.client_info.name if client else "", "guest")
                join = functools.partial(
                    joining.join, name=name, exact=bool(self._name), sandbox=self._sandbox
                )
                seat = await self._host.run(lambda connection: join(connection, self._folder))
                try:
                    specs = await self._host.call("call.tools", session=seat.info["id"])
                    owed = await self._host.call("guest.owed", session=seat.info["id"])
                except BaseException:
                    seat.lock.release()
                    raise
                self._tools = [content.tool_of(spec) for spec in specs]
                self._guest = Guest(self._host, seat, owed)
                info = seat.info
                _say(f"{info['name']} joined {info['workspace']}. {notice(info['backend'])}")
            return self._guest

    async def _list_tools(
        self, context: Context, _: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        try:
            await self._join(context)
        except OutlastError as error:
            _say(str(error))
            raise MCPError(types.INTERNAL_ERROR, f"Outlast cannot start: {error}") from None
        return types.ListToolsResult(tools=self._tools)

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> Answer:
        request = str(context.request_id)
        try:
            guest = await self._join(context)
            if all(tool.name != params.name for tool in self._tools):
                names = ", ".join(tool.name for tool in self._tools)
                message = f"There is no tool called {params.name[:80]!r}. Use one of: {names}."
                raise MCPError(types.INVALID_PARAMS, message)
            call = await self._open(guest, request, params)
            answer = await Calling(guest, call, context).attend(params.input_responses)
        except OutlastError as error:
            answer = types.CallToolResult(content=[content.text(str(error))], is_error=True)
        self._unanswered.pop(request, None)
        return answer

    async def _open(
        self, guest: Guest, request: str, params: types.CallToolRequestParams
    ) -> OpenCall:
        """Shielded: a call that the host accepted must be known here, to cancel or hand over."""
        opening = asyncio.create_task(guest.open(params.name, params.arguments or {}))
        self._unanswered[request] = opening
        return await asyncio.shield(opening)

    async def _cancel(self, _: Context, params: types.CancelledNotificationParams) -> None:
        """Only this ends a call. The SDK also cancels handlers when the client merely leaves."""
        if (opening := self._unanswered.pop(str(params.request_id), None)) and self._guest:
            with contextlib.suppress(OutlastError):
                await self._guest.cancel(await opening)


def _say(text: str) -> None:
    print(f"outlast: {inert(text).strip()}", file=sys.stderr, flush=True)
