"""Talking to the keeper directly, which works with no host and starts nothing."""

import time

from outlast.errors import HostUnavailable
from outlast.home import Home
from outlast.process.wire import FrameReader, frame, raise_if_error
from outlast.system import locks, transport

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.process.wire import Header

ANSWER_TIMEOUT_S = 30.0


class KeeperConnection:
    """Making one raises OSError if no keeper is running. Any thread may `send` or `close`."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._stream = transport.connect(transport.address(home.path, "keeper"))
        self._reader = FrameReader()
        self._frames: list[tuple[Header, bytes]] = []
        self.send = self._stream.send
        self.close = self._stream.close

    def receive(self, timeout_s: float | None) -> tuple[Header, bytes]:
        """ConnectionError at the end of the connection."""
        while not self._frames:
            if not (data := self._stream.receive(timeout_s)):
                raise ConnectionError("the keeper closed the connection")
            self._frames = self._reader.feed(data)[::-1]
        return self._frames.pop()

    def ask(self, request: Header) -> Header:
        self.send(frame(request))
        try:
            reply = self.receive(ANSWER_TIMEOUT_S + request.get("timeout_s", 0))[0]
        except TimeoutError:
            raise HostUnavailable(
                f"The keeper does not answer; it may be paused. See {self._home.keeper_log}."
            ) from None
        del reply["n"]
        return raise_if_error(reply)


def ask_keeper(home: Home, request: Header) -> Header | None:
    """None if no keeper is running, or it died before it answered."""
    try:
        connection = KeeperConnection(home)
        try:
            return connection.ask(request)
        finally:
            connection.close()
    except OSError:
        return None


def keeper_status(home: Home) -> Header | None:
    """Its `pid`, `commands`, `has_host`, `gave_up_on_host` and `retiring`."""
    return ask_keeper(home, {"op": "status"})


def stop_keeper(home: Home) -> bool:
    """Ends every tree and the keeper. False if none was running."""
    if ask_keeper(home, {"op": "stop"}) is None:
        return False
    deadline = time.monotonic() + ANSWER_TIMEOUT_S
    while locks.probe(home.keeper_lock) == "held" and time.monotonic() < deadline:
        time.sleep(0.005)
    return True
