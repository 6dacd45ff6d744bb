"""One durable command, in a session of its own."""

import asyncio
import contextlib
import os
from typing import TYPE_CHECKING, Annotated

import msgspec

from outlast import LIMIT_KEY_CHARS
from outlast.agent import folders
from outlast.agent.session import Session
from outlast.config import load_config
from outlast.errors import Conflict, UsageError
from outlast.host import opening
from outlast.host.methods import SessionParams, change, repeatable
from outlast.host.opening import Choices
from outlast.journal.events import Called, Created, Intent, Parked, Result
from outlast.messages import ToolCall
from outlast.process import claims, spool
from outlast.process.shells import choose_shell
from outlast.tools.exec import ExecArguments

if TYPE_CHECKING:
    from outlast.host.lifecycle import Host

CHUNK_BYTES = 128 * 1024


class Start(Choices, kw_only=True):
    workspace: str
    argv: Annotated[list[str], msgspec.Meta(min_length=1)] | str  # text is for the shell
    key: Annotated[str, msgspec.Meta(min_length=1, max_length=LIMIT_KEY_CHARS)] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    stdin: bytes | None = None


class Read(SessionParams):
    stdout: Annotated[int, msgspec.Meta(ge=0)] = 0  # offsets
    stderr: Annotated[int, msgspec.Meta(ge=0)] = 0


@change
async def start(host: Host, params: Start) -> object:
    root, argv = folders.admit(host.home, params.workspace), params.argv
    config = load_config(host.home, root)
    if isinstance(argv, str):
        argv = choose_shell(config.shell, params.env).argv(argv)
    if any("\0" in word for word in argv):
        raise UsageError("An argument holds a NUL, which no program can be given.")
    key = params.key and f"exec:{root}\n{params.key}"
    secrets = opening.variables_of(params, config)[1]
    arguments = ExecArguments(argv, params.timeout, params.stdin or None).masked(secrets)
    if not (earlier := _earlier(host, key, arguments)):
        settings = await opening.new_settings(host, params.workspace, params, "exec")
        if not (earlier := _earlier(host, key, arguments)):  # another client may have got in
            name = f"exec-{os.urandom(4).hex()}"
            session = opening.create(host, name, "exec", settings, params, key=key)
            session.record(
                Called(ToolCall("exec", "exec", msgspec.json.encode(arguments).decode()))
            )
            return host.sessions.info(session.id)
    opening.supply(host, host.sessions.load(earlier), params.env)
    return host.sessions.info(earlier)


def _earlier(host: Host, key: str | None, arguments: ExecArguments) -> str | None:
    for created in host.journal.read(key=key, types=[Created]) if key else ():
        if _never_ran(host, created.session):
            continue
        (called,) = host.journal.read(session=created.session, types=[Called])
        first = msgspec.json.decode(called.request.arguments, type=ExecArguments)
        if (first.argv, first.stdin) != (arguments.argv, arguments.stdin):
            raise Conflict(
                "That key was used here for another command or input "
                f"({' '.join(first.argv)[:200]}). Use a new key."
            )
        return created.session
    return None


def _never_ran(host: Host, session: str) -> bool:
    """One that was refused, for a full disk say, leaves its key free. A key's claim is kept."""
    results = host.journal.read(session=session, types=[Result])
    if not results or results[0].exit_code is not None:
        return False
    intents = host.journal.read(session=session, types=[Intent])
    claimed = any(claims.read_claim(host.home, intent.plan["process"]) for intent in intents)
    return not (claimed or host.journal.read(session=session, types=[Parked]))


@repeatable
async def read(host: Host, params: Read) -> object:
    """Waits for output past the offsets. After the last: the `result`, or else the `status`."""
    session = host.sessions.load(params.session)
    state = session.state
    if state.created.role != "exec":
        raise UsageError(f"{session.name} is not an `exec`. Use `outlast log {session.name}`.")
    if not host.journal.read(session=session.id, types=[Called], limit=1):
        raise UsageError(f"{session.name} is a terminal. `outlast term ls` says how it stands.")
    while True:
        lacks_key = session.awaits_key and session.missing_key
        over = not state.calls or state.parked or state.approvals or lacks_key
        intents = host.journal.read(session=session.id, types=[Intent], newest_first=True, limit=1)
        process = intents[0].plan["process"] if intents else ""
        if process:
            stdout = spool.read(host.home, process, params.stdout, CHUNK_BYTES, "out")
            stderr = spool.read(host.home, process, params.stderr, CHUNK_BYTES, "err")
            if stdout[0] or stderr[0]:
                is_behind = CHUNK_BYTES in (len(stdout[0]), len(stderr[0]))
                return {"stdout": stdout, "stderr": stderr, "behind_in": is_behind and process}
        if over or await _waits_for_long(session):
            results = host.journal.read(session=session.id, types=[Result])
            return {"result": next(iter(results), None), "status": host.sessions.info(session.id)}
        seen_bytes = params.stdout + params.stderr
        if not process or await host.keeper.wait_output(process, seen_bytes) != "running":
            await _next_event(session, 0.2)


async def _waits_for_long(session: Session) -> bool:
    if session.waits:
        await _next_event(session, 0.5)
    return bool(session.waits)


async def _next_event(session: Session, timeout_s: float) -> None:
    seq = session.state.seq
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout_s):
            await session.until(lambda: session.state.seq > seq or not session.state.calls)
