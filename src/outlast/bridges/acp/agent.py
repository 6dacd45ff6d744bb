"""The ACP agent, on stdio."""

import asyncio
import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import acp
from acp import schema

from outlast import __version__
from outlast.bridges.acp.prompts import message_of
from outlast.bridges.acp.servers import environment_with
from outlast.bridges.acp.thread import Thread
from outlast.bridges.naming import name_for
from outlast.client.credentials import call_with_keys
from outlast.client.threads import AsyncConnection
from outlast.errors import MissingKey, NotFound, OutlastError, Refused, UsageError
from outlast.system import disk

Json = dict[str, Any]

PAGE_SESSIONS = 100
_MODES = {
    "read-only": ("Read only", "Reads the project and changes nothing."),
    "workspace-write": ("Workspace", "Changes this folder, and asks for anything beyond it."),
    "off": ("No sandbox", "Commands run with all your rights."),
}
_CODES = ((MissingKey, -32000), (NotFound, -32002), (UsageError, -32602), (OutlastError, -32603))
_AUTHENTICATION = schema.AuthMethodAgent(
    id="environment",
    name="Use the configured model and key",
    description="Run `outlast` in a terminal to choose a model and store its key, or set "
    "OUTLAST_MODEL and the provider's key in this agent's environment. Then try again.",
)


def _reporting[**P, T](method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Editors show an error's message, and its code decides whether they offer to sign in."""

    @functools.wraps(method)
    async def reporting(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except OutlastError as error:
            code = next(code for kind, code in _CODES if isinstance(error, kind))
            raise acp.RequestError(code, str(error)) from None

    return reporting


class Agent:
    def __init__(self, choices: Json) -> None:
        self._choices = choices
        self._host = AsyncConnection()
        self._threads: dict[str, Thread] = {}
        self._unused: set[str] = set()  # editors open a session with every panel
        self._editor_name = "editor"

    async def serve(self) -> None:
        try:
            await acp.run_agent(cast(acp.Agent, self))  # it takes a part of the protocol
        finally:
            with contextlib.suppress(OutlastError, TimeoutError):
                async with asyncio.timeout(2):
                    await asyncio.gather(*map(self._close, list(self._threads)))
            self._host.close()

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(
        self, protocol_version: int, client_info: schema.Implementation | None = None, **_: Any
    ) -> schema.InitializeResponse:
        self._editor_name = name_for(client_info.name if client_info else "", "editor")
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="outlast", title="Outlast", version=__version__),
            auth_methods=[_AUTHENTICATION],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                # Not `close`: the protocol has it cancel the work, which is to outlast the editor.
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                ),
            ),
        )

    async def authenticate(self, method_id: str, **_: Any) -> schema.AuthenticateResponse:
        """The key is looked for afresh with each new session."""
        return schema.AuthenticateResponse()

    @_reporting
    async def new_session(
        self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        if not os.path.isabs(cwd):
            raise UsageError(f"The folder {cwd!r} must be given as an absolute path.")
        name = f"{self._editor_name}-{os.urandom(3).hex()}"
        env = environment_with(mcp_servers)
        params = {"workspace": cwd, "name": name, "env": env, **self._choices}
        info = (await self._call("session.start", **params))["session"]
        self._open(info, env)  # followed from its first prompt: the editor lacks its id yet
        self._unused.add(info["id"])
        return schema.NewSessionResponse(session_id=info["id"], modes=self._modes(info))

    @_reporting
    async def load_session(
        self, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        info = await self._find(session_id)
        thread = self._open(info, environment_with(mcp_servers))
        await thread.replay()
        thread.follow()
        return schema.LoadSessionResponse(modes=self._modes(info))

    @_reporting
    async def resume_session(
        self, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        info = await self._find(session_id)
        self._open(info, environment_with(mcp_servers)).follow(info["seq"])
        return schema.ResumeSessionResponse(modes=self._modes(info))

    @_reporting
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        if cursor and not cursor.isdecimal():
            raise UsageError("That cursor is not one of Outlast's. List again without it.")
        folder = cwd and disk.canonical(cwd)
        found = [
            info
            for info in await self._host.call("sessions.list")
            if info["role"] in ("agent", "peer") and info["task"]
            if not folder or folder in (info["workspace"], info["origin"])
        ]
        found.sort(key=lambda info: -info["updated"])
        end = (start := int(cursor or 0)) + PAGE_SESSIONS
        page = [
            schema.SessionInfo(
                session_id=info["id"],
                cwd=cwd or info["workspace"],
                title=info["task"],
                updated_at=datetime.fromtimestamp(info["updated"], UTC).isoformat(),
            )
            for info in found[start:end]
        ]
        more = str(end) if end < len(found) else None
        return schema.ListSessionsResponse(sessions=page, next_cursor=more)

    @_reporting
    async def prompt(
        self, session_id: str, prompt: Sequence[object], **_: Any
    ) -> schema.PromptResponse:
        thread, (text, images) = self._thread(session_id), message_of(prompt)
        if not (text.strip() or images):
            raise UsageError("The message is empty. Say what the session should do.")
        # An editor has no other way to lift a limit, so each prompt brings a fresh allowance.
        limits = {name: self._choices[name] for name in ("max_steps", "max_cost")}
        return schema.PromptResponse(stop_reason=await thread.prompt(text, images, limits))

    async def cancel(self, session_id: str, **_: Any) -> None:
        with contextlib.suppress(OutlastError):  # a notification has no answer
            await self._thread(session_id).cancel()

    @_reporting
    async def set_session_mode(
        self, session_id: str, mode_id: str, **_: Any
    ) -> schema.SetSessionModeResponse:
        if mode_id not in _MODES:
            raise UsageError(f"There is no mode {mode_id[:80]!r}. Use one of: {', '.join(_MODES)}.")
        thread = self._thread(session_id)
        if mode_id == "off" and self._choices["sandbox"] != "off":
            raise Refused(
                "An editor may turn the sandbox off only under `outlast acp --sandbox off`."
            )
        choices = {"sandbox": mode_id, "env": thread.env, "attended": True}
        await self._call("session.configure", session=thread.id, **choices)
        return schema.SetSessionModeResponse()

    async def _close(self, session_id: str) -> None:
        self._threads.pop(session_id).close()
        if session_id in self._unused:
            self._unused.remove(session_id)
            info = await self._host.call("sessions.info", session=session_id)
            if not (info["task"] or info["queued"] or info["steps"]):
                await self._host.call("turn.archive", session=session_id)

    def _open(self, info: Json, env: dict[str, str]) -> Thread:
        if earlier := self._threads.get(info["id"]):
            earlier.close()
        self._threads[info["id"]] = thread = Thread(self._editor, self._host, info, env)
        return thread

    async def _find(self, session_id: str) -> Json:
        info: Json = await self._host.call("sessions.info", session=session_id)
        if info["id"] != session_id:
            raise NotFound(f"No session has the id {session_id!r}. {info['name']} is {info['id']}.")
        if info["model"] is None:
            raise UsageError(f"{info['name']} has no model. `outlast log` shows what it did.")
        return info

    def _thread(self, session_id: str) -> Thread:
        if session_id not in self._threads:
            raise NotFound(f"The session {session_id[:80]!r} is not open here. Load it first.")
        return self._threads[session_id]

    def _modes(self, info: Json) -> schema.SessionModeState:
        modes = [
            schema.SessionMode(id=mode, name=name, description=description)
            for mode, (name, description) in _MODES.items()
            if mode != "off" or "off" in (self._choices["sandbox"], info["sandbox"])
        ]
        return schema.SessionModeState(current_mode_id=info["sandbox"], available_modes=modes)

    async def _call(self, method: str, **params: object) -> Any:
        return await self._host.run(lambda connection: call_with_keys(connection, method, **params))
