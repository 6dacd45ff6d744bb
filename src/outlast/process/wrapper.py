"""The wrapper: it owns one command's tree at a time, and needs neither host nor keeper to finish.

A wrapper whose tree is empty takes the next command. One that has lost its keeper sees its command
through, tells a new keeper about it, and then exits.
"""

import contextlib
import os
import sys
import time

from outlast.faults import fault_point
from outlast.home import Home
from outlast.process import claims
from outlast.process.identity import Identity, own_identity
from outlast.process.records import Launch
from outlast.process.run import Run
from outlast.process.trees import open_tree
from outlast.process.trees.contract import TerminalPlan
from outlast.process.wire import FrameReader, data_frame, frame
from outlast.system import transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.process.wire import Header

# By then the host has usually stored the result and dropped the files, and nothing needs syncing.
_SYNC_AFTER_S = 0.1
_RECONNECT_FIRST_S = 0.02
_RECONNECT_LONGEST_S = 0.5


class Wrapper:
    def __init__(self, home: Home, keeper: Identity) -> None:
        self._home = home
        self._first_keeper = keeper
        self._tree = open_tree()
        self._identity = own_identity()
        self._ledger = claims.Ledger(home, self._identity)
        self._stream: transport.Stream | None = None
        self._reader = FrameReader()
        self._run: Run | None = None
        self._watched_from: int | None = None
        self._unrecorded: dict[str, Header] = {}
        self._retiring = False
        self._sync_at: float | None = None
        self._reconnect_at: float | None = None
        self._reconnect_wait_s = _RECONNECT_FIRST_S

    def serve(self) -> None:
        with contextlib.suppress(OSError):  # if the disk is full, the first claim says so
            self._ledger.create()
        self._connect()
        while self._run is not None or (self._stream is not None and not self._retiring):
            for kind, value in self._tree.next_events(self._timeout_s()):
                if kind == "keeper":
                    self._hear(value)
                elif kind == "stop":
                    self._retiring = True
                    self._end()
                elif self._run is not None:
                    self._run.handle(kind, value)
            self._advance()
        self._wait_for_room()
        self._ledger.sync()
        claims.remove_ledger(self._home, self._identity)

    def _wait_for_room(self) -> None:
        """With its keeper gone, an exit that a full disk refused is known only here."""
        for command_id, fields in self._unrecorded.items():
            while os.path.exists(claims.path(self._home, command_id, "claim")):
                with contextlib.suppress(OSError):
                    self._ledger.record_exit(command_id, fields)
                    break
                if any(kind == "stop" for kind, _ in self._tree.next_events(_RECONNECT_LONGEST_S)):
                    return

    def _timeout_s(self) -> float | None:
        times = [self._sync_at, self._reconnect_at, self._run.due_at if self._run else None]
        due = [each for each in times if each is not None]
        return max(min(due) - time.monotonic(), 0) if due else None

    def _advance(self) -> None:
        now = time.monotonic()
        if self._run is not None:
            self._report(self._run, now)
        if self._sync_at is not None and now >= self._sync_at:
            self._ledger.sync(exited_by=now - _SYNC_AFTER_S)
            self._sync_at = None if self._ledger.is_synced else now + _SYNC_AFTER_S
        if self._reconnect_at is not None and now >= self._reconnect_at and self._run is not None:
            if not os.path.exists(claims.path(self._home, self._run.launch.id, "claim")):
                self._end()  # the home was deleted, so nobody could ever list or end this tree
            self._connect()

    def _report(self, run: Run, now: float) -> None:
        if run.advance(now):
            assert run.exit is not None
            try:
                self._ledger.record_exit(run.launch.id, run.exit)
                self._unrecorded.pop(run.launch.id, None)
            except OSError:
                self._unrecorded[run.launch.id] = run.exit
            recorded = run.launch.id not in self._unrecorded
            self._send({"op": "exit", "exit": run.exit, "recorded": recorded, "done": run.done})
            self._sync_at = self._sync_at or time.monotonic() + _SYNC_AFTER_S
        elif run.done:
            self._send({"op": "done"})
        if run.done:
            self._run = self._watched_from = None
        elif self._watched_from is not None and run.output_bytes > self._watched_from:
            self._watched_from = None
            self._send({"op": "grew"})

    def _hear(self, data: bytes) -> None:
        if not data:
            self._lose_keeper()
        for request, body in self._reader.feed(data):
            operation = request.get("op", "input")
            if operation == "start":
                self._start(request, Launch.decode(body))
            elif self._run is None:
                continue  # about a command that finished while this was on its way
            elif operation == "input":
                self._tree.write(body)
            elif operation == "resize":
                self._tree.resize(request["columns"], request["rows"])
            elif operation == "end":
                self._run.end(request.get("force", False))
            elif operation == "watch":
                watches = (request["from"], self._watched_from)
                self._watched_from = min(each for each in watches if each is not None)
            elif operation == "members":
                self._send({"op": "members", "members": list(map(vars, self._tree.members()))})

    def _start(self, request: Header, launch: Launch) -> None:
        assert self._run is None
        try:
            self._ledger.claim(launch.id)
        except FileExistsError:
            self._send({"op": "taken"})
            return
        except OSError as error:
            self._send({"op": "unclaimable", "reason": error.strerror})
            return
        if not self._first_keeper.is_alive():
            # Its successor may have had this command run, collected and dropped already.
            self._ledger.withdraw(launch.id)
            self._retiring = True
            return
        terminal = TerminalPlan(*request["terminal"]) if "terminal" in request else None
        held = terminal is not None or request.get("piped", False)
        self._run = Run(self._home, self._tree, launch, self._relay if held else None)
        fault_point("wrapper.spawn.before")
        has_started = self._run.spawn(terminal)
        fault_point("wrapper.spawn.after")
        if has_started and request.get("announce"):
            self._send({"op": "started"})

    def _end(self) -> None:
        if self._run is not None:
            self._run.end()

    def _connect(self) -> None:
        try:
            self._stream = transport.connect(transport.address(self._home.path, "keeper"))
        except OSError:
            self._reconnect_at = time.monotonic() + self._reconnect_wait_s
            self._reconnect_wait_s = min(self._reconnect_wait_s * 2, _RECONNECT_LONGEST_S)
            return
        self._reader = FrameReader()
        self._reconnect_at = None
        self._tree.listen(self._stream)
        hello: Header = {"op": "wrapper", "identity": self._identity, "keeper": self._first_keeper}
        if run := self._run:
            hello |= {"id": run.launch.id, "owner": run.launch.owner, "exit": run.exit}
        self._send(hello)

    def _lose_keeper(self) -> None:
        assert self._stream is not None
        self._stream.close()
        self._stream = None
        self._retiring = True
        self._reconnect_wait_s = _RECONNECT_FIRST_S
        self._reconnect_at = time.monotonic() + _RECONNECT_FIRST_S
        if self._run is not None and self._run.is_held:
            self._end()

    def _send(self, header: Header) -> None:
        self._write(frame(header))

    def _relay(self, data: bytes) -> None:
        self._write(data_frame(data))

    def _write(self, data: bytes) -> None:
        if self._stream is not None:
            with contextlib.suppress(OSError):  # the end of the stream arrives as an event
                self._stream.send(data)


def serve(home: Home, keeper: Identity) -> None:
    Wrapper(home, keeper).serve()


if __name__ == "__main__":
    serve(Home(sys.argv[1]), Identity(int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]))
