"""One terminal: its program's output on the way to viewers and the screen, and their input."""

import asyncio
import contextlib
import time
from collections import deque
from typing import TYPE_CHECKING

from outlast.errors import Conflict, Refused
from outlast.process.keeper.command import Command
from outlast.process.keeper.viewer import Viewer
from outlast.process.screen import backlog, queries
from outlast.process.screen.keys import encode_key
from outlast.process.screen.lazy import LazyScreen
from outlast.process.trees.contract import Nursery
from outlast.process.wire import data_frame

if TYPE_CHECKING:
    from outlast.process.wire import Header

MAX_PENDING_INPUT_BYTES = 4 * 1024 * 1024

_REMEMBERED_INPUTS = 256
_ESCAPE = 0x1B


class Terminal:
    def __init__(self, command: Command, request: Header, nursery: Nursery) -> None:
        self.command = command
        self.screen = LazyScreen(request["columns"], request["rows"])
        self.viewers: set[Viewer] = set()
        self.ending: Header | None = None
        self._about = {"command": request["command"], "cwd": request["cwd"], "opened": time.time()}
        self._secrets: list[str] = request["redact"]
        self._typed: deque[str] = deque(maxlen=_REMEMBERED_INPUTS)
        self._unfinished = b""
        self._output_bytes = 0
        self._output_at = 0.0
        self._disturbed_at = time.monotonic()  # when it was last given a reason to print
        self._changed = asyncio.Event()
        self.pty = nursery.open_pty(request["columns"], request["rows"], self._on_output)
        command.on_data = self._on_output
        command.on_done.append(self._on_done)

    @property
    def plan(self) -> tuple[int, int, str | None]:
        return self.screen.columns, self.screen.rows, self.pty.device if self.pty else None

    def describe(self) -> Header:
        return {
            "id": self.command.id,
            "owner": self.command.owner,
            **self._about,
            "columns": self.screen.columns,
            "rows": self.screen.rows,
            "viewers": len(self.viewers),
            "running": self.ending is None,
            "exit": self.command.exit,
            "hides_input": self.pty is not None and self.pty.hides_input(),
        }

    def write(self, data: bytes) -> bool:
        if self.pty is None:
            self.command.write(data_frame(data))
        elif self.pty.pending_bytes + len(data) <= MAX_PENDING_INPUT_BYTES:
            self.pty.write(data)
        else:
            return False
        return True

    async def type(self, text: str, keys: list[str], once: str | None) -> None:
        """Input that carries the same `once` as earlier input is not typed again."""
        emulator = await self.screen.soon()
        if once is not None and once in self._typed:
            return
        if self.ending is not None:
            raise Conflict(f"Terminal {self.command.id} has ended, so nothing was typed.")
        typed = text.replace("\r\n", "\r").replace("\n", "\r")
        typed += "".join(encode_key(key, emulator.has_application_cursor) for key in keys)
        if not self.write(typed.encode("utf-8", "replace")):
            raise Refused(
                f"Nothing was typed: a terminal holds at most {MAX_PENDING_INPUT_BYTES >> 20} MB "
                "of input that its program has not read. Put long input in a file."
            )
        self._disturbed_at = time.monotonic()
        emulator.set_mark(after_this_line="\r" in typed)
        if once is not None:
            self._typed.append(once)

    def resize(self, columns: int, rows: int) -> None:
        if self.ending is None and (columns, rows) != (self.screen.columns, self.screen.rows):
            self._disturbed_at = time.monotonic()
            self.screen.resize(columns, rows)
            if self.pty is None:
                self.command.send({"op": "resize", "columns": columns, "rows": rows})
            else:
                self.pty.resize(columns, rows)

    async def wait(
        self, after: int | None, quiet_s: float, timeout_s: float, counts_past: bool = False
    ) -> bool:
        """For output beyond `after` bytes, then for quiet. The end of the program is both.

        With `counts_past`, the quiet may have begun before this call, but not before `type`.
        """
        began_at = self._disturbed_at if counts_past else time.monotonic()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self.ending is None and after is not None and self._output_bytes <= after:
                    self._changed.clear()
                    await self._changed.wait()
                while self.ending is None:
                    left_s = max(self._output_at, began_at) + quiet_s - time.monotonic()
                    if left_s <= 0:
                        break
                    await asyncio.sleep(min(left_s, 0.1))
                return True
        return False

    async def read(self) -> Header:
        emulator = await self.screen.soon()
        return {
            **self.describe(),
            **emulator.text(self._secrets),
            "cursor": emulator.cursor,
            "full_screen": emulator.is_full_screen,
            "output_bytes": self._output_bytes,
        }

    async def rejoin(self, viewer: Viewer) -> None:
        """One that cannot keep up is repainted only a few times a second."""
        await self.wait(None, quiet_s=0.005, timeout_s=0.25, counts_past=True)
        self._admit(viewer, self.screen.replay())

    async def show_to(self, viewer: Viewer) -> None:
        self._admit(viewer, (await self.screen.soon()).repaint())

    def _admit(self, viewer: Viewer, repaint: bytes) -> None:
        if viewer.is_gone or not viewer.show(repaint):
            return
        if self.ending is None:
            self.viewers.add(viewer)
        else:
            self.see_off(viewer)

    def see_off(self, viewer: Viewer) -> None:
        self.viewers.discard(viewer)
        operation = "detached" if self.ending is None else "ended"
        if self.ending is None and viewer.port is not None:
            viewer.port.discard_pending()
        is_full_screen = self.screen.is_full_screen
        viewer.see_off({"op": operation, "exit": self.command.exit, "full_screen": is_full_screen})

    def _on_output(self, output: bytes) -> None:
        if self._unfinished or _ESCAPE in output:
            self._show_sequences(output)
        else:
            self._show(output, is_only_text=True)
        self._output_bytes += len(output)
        self._output_at = time.monotonic()
        self._changed.set()

    def _show_sequences(self, output: bytes) -> None:
        data, self._unfinished = queries.split_unfinished(self._unfinished + output)
        is_only_text = backlog.is_only_text(data)
        if not is_only_text and queries.may_ask(data):
            *pieces, data = queries.QUERIES.split(queries.without_clipboard(data))
            for before, query in zip(pieces[::2], pieces[1::2], strict=True):
                self._show(before, is_only_text)
                if answer := queries.answer(query, lambda: self.screen.now().cursor):
                    self.write(answer)
        self._show(data, is_only_text)

    def _show(self, data: bytes, is_only_text: bool) -> None:
        if data:
            for viewer in tuple(self.viewers):
                if not viewer.show(data):
                    self.viewers.discard(viewer)
            self.screen.feed(data, is_only_text)

    def _on_done(self, status: Header) -> None:
        if self.pty is not None:
            self.pty.close()
        self.ending, self.command.exit = status, status.get("exit")
        self._changed.set()
        self.screen.shorten()
        for viewer in tuple(self.viewers):
            self.see_off(viewer)
