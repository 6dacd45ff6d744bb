"""`!command`: durable and sandboxed like any other. Its output goes with the next message."""

import codecs
import contextlib
import json
import time
from typing import TYPE_CHECKING, Any

from outlast.chat import attachments, calls
from outlast.chat.rows import Row
from outlast.chat.timeline import LIVE_CHARS
from outlast.client.commands import follow_command
from outlast.display import one_line
from outlast.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from outlast.chat.app import Chat
    from outlast.chat.calls import Json
    from outlast.client.connection import Connection

KEPT_CHARS = 30_000  # the end of its output
ASKING_AGAIN_S = 0.2


class Shell:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._request: Json = {}
        self._output = ""
        self._interrupted = False
        self.since: float | None = None
        self.session: str | None = None
        self.outputs: list[str] = []  # not yet sent

    async def run(self, command: str) -> None:
        chat = self._chat
        if not command:
            raise UsageError("Put a command after the !, as in: !git status")
        if self.since:
            chat.draft.give_back(f"!{command}")
            raise UsageError("Your last command is still running. Esc ends it.")
        self._request = {"name": "!", "arguments": json.dumps({"command": command})}
        self._output, self._interrupted, self.since = "", False, time.monotonic()
        try:
            result = await self._follow(command)
        finally:
            self.since = self.session = None
            chat.update_questions()
        code = result.get("exit_code")
        note = result["detail"]["note"] if "detail" in result else result["text"]
        ending = [note, f"[Exit code {code}]" if code else ""]
        text = "\n".join(filter(None, [self._output.rstrip(), *ending])) or "(no output)"
        shown = calls.result(self._request, result | {"text": text}, chat.screen.width, whole=True)
        chat.screen.print([[], *shown])
        self.outputs.append(attachments.block(f"the output of `{one_line(command, 200)}`", text))

    async def interrupt(self) -> None:
        self._interrupted = True
        if self.session:
            await self._chat.connection.call("turn.interrupt", session=self.session)

    def live_rows(self, width: int) -> list[Row]:
        if not self.since:
            return []
        output = calls.live_output(self._output[-LIVE_CHARS:], width)
        return [[], *calls.heading(self._request, "dim", width), *output]

    async def _follow(self, command: str) -> Json:
        chat = self._chat
        place = {"workspace": chat.conversation.folder, "sandbox": chat.info["sandbox"]}
        started = await chat.connection.call("exec.start", argv=command, env=chat.env, **place)
        self.session = started["id"]
        if self._interrupted:
            await self.interrupt()
        decoders = {
            name: codecs.getincrementaldecoder("utf-8")("replace") for name in ("stdout", "stderr")
        }
        result: Json = {}
        items = chat.connection.stream(lambda link: _read(link, started["id"]))
        async with contextlib.aclosing(items):
            async for kind, content in items:
                if kind == "result":
                    result = content
                elif len(text := self._output + decoders[kind].decode(content)) > KEPT_CHARS:
                    self._output = "[The start is left out.]\n" + text[-KEPT_CHARS:]
                else:
                    self._output = text
                chat.screen.refresh()
        return result


def _read(connection: Connection, session: str) -> Iterator[tuple[str, Any]]:
    for kind, content in follow_command(connection, session):
        if kind == "status":  # it waits for the lease, or for an answer
            time.sleep(ASKING_AGAIN_S)
        else:
            yield kind, content
