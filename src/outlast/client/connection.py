"""Requests to the host that carry on through its death. Imports little: every command needs it."""

import json
import os
import time

from outlast import LIMIT_FRAME_BYTES, PROTOCOL_VERSION, errors
from outlast.client import hosting
from outlast.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Iterator
    from typing import Any

    from outlast.system.transport.contract import Stream

    Json = dict[str, Any]

MOST_LOSSES = 20  # in a row, with no answer between them
HELLO_TIMEOUT_S = 1.5


def environment() -> dict[str, str]:
    """This process's variables, without any that are not valid text."""
    return {name: value for name, value in os.environ.items() if _is_text(name + value)}


def _is_text(text: str) -> bool:
    return text.isascii() or text.encode(errors="replace").decode() == text


class Connection:
    """For one thread at a time, except that any thread may `close` it."""

    def __init__(self, home: Home | None = None, *, start: bool = True) -> None:
        self.home = home or Home()
        self.start = start  # whether to start a host if there is none
        self._stream: Stream | None = None
        self._feed: Connection | None = None
        self._lines: list[bytes] = []
        self._partial: list[bytes] = []
        self._lost = self._closed = False

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed = True
        if stream := self._stream:
            stream.close()
        if self._feed:
            self._feed.close()

    def call(self, method: str, /, **params: Any) -> Any:
        """The host's answer. A lost one is asked for again under the same `request_id`."""
        request_id = params.pop("request_id", None) or os.urandom(12).hex()
        for _ in range(MOST_LOSSES):
            try:
                return self._exchange(method, request_id, params)
            except ConnectionError:
                self._reset(lost=True)
            except KeyboardInterrupt, errors.HostUnavailable:
                self._reset(lost=False)  # its answer must not be taken for the next request's
                raise
        raise errors.HostUnavailable(f"The host keeps dying. {hosting.log_tail(self.home)}")

    def follow(
        self,
        session: str | None,
        after: int | None,
        *,
        env: dict[str, str] | None = None,
        timeout_s: float | None = None,
    ) -> Generator[tuple[str, Any]]:
        """Yields (kind, content) until the connection is closed.

        `snapshot` (a list of states) comes first. Then `event` for each event after `after`, once
        and in order; `status` when a state changes, and never ahead of its events; `live` for text
        that is not stored. `reconnecting` means that live text so far is void, and that another
        snapshot follows. With `env`, the session is woken and offered the keys in it.
        """
        deadline = None if timeout_s is None else time.monotonic() + timeout_s
        # A connection of its own, so that this one stays free for requests meanwhile.
        with Connection(self.home, start=self.start) as feed:
            self._feed = feed
            while not self._closed:
                if env is not None:
                    feed.call("session.supply", session=session, env=env)
                try:
                    params = {"session": session, "after": after}
                    snapshot = feed._exchange("sessions.follow", "follow", params)
                    session = session and snapshot[0]["id"]
                    yield "snapshot", snapshot
                    while True:
                        message = feed._read(deadline)
                        if message["method"] == "event":
                            after = message["params"]["seq"]
                        yield message["method"], message["params"]
                except ConnectionError:
                    feed._reset(lost=True)
                    if not self._closed:
                        yield "reconnecting", None

    def history(self, session: str | None, after: int = 0) -> Iterator[Json]:
        while (page := self.call("sessions.events", session=session, after=after))["after"] > after:
            after = page["after"]
            yield from page["events"]

    def _exchange(self, method: str, request_id: str, params: Json) -> Any:
        frames = _frame(method, request_id, params)
        if self._stream is None:
            self._connect()
            hello = {"protocol": PROTOCOL_VERSION, "folder": _folder()}
            self._send(_frame("hello", "hello", hello))
            self._await_greeting()
        self._send(frames)
        while (message := self._read(None)).get("id") != request_id:
            pass
        self._lost = False
        return message["result"]

    def _connect(self) -> None:
        if self._closed:
            raise errors.HostUnavailable("This connection was closed.")
        self._stream = hosting.reach(self.home, start=self.start, after_loss=self._lost)
        if self._stream is None:
            raise errors.HostUnavailable("No host is running. `outlast host start` starts one.")
        if self._closed:
            self._stream.close()

    def _await_greeting(self) -> None:
        for _ in range(int(hosting.START_TIMEOUT_S / HELLO_TIMEOUT_S)):
            try:
                self._read(time.monotonic() + HELLO_TIMEOUT_S)
                return
            except TimeoutError:
                hosting.refuse_if_paused(self.home)
        raise errors.HostUnavailable(f"The host does not answer. {hosting.explain(self.home)}")

    def _send(self, frame: bytes) -> None:
        assert self._stream is not None
        try:
            self._stream.send(frame)
        except OSError as error:
            raise ConnectionError from error

    def _read(self, deadline: float | None) -> Json:
        assert self._stream is not None
        while not self._lines:
            data = self._stream.receive(deadline and max(deadline - time.monotonic(), 0.001))
            if not data:
                raise ConnectionError
            self._partial.append(data)
            if b"\n" in data:
                *lines, rest = b"".join(self._partial).split(b"\n")
                self._lines, self._partial = lines[::-1], [rest]
        if deadline is not None and time.monotonic() > deadline + 1:
            raise TimeoutError  # a stream that never pauses must not outlast its deadline
        message: Json = json.loads(self._lines.pop())
        if error := message.get("error"):
            kind = getattr(errors, str(error.get("data")), errors.OutlastError)
            raise kind(error["message"])
        if message.get("method") == "stopped":
            self._reset(lost=False)
            raise errors.HostWasStopped("The host was stopped by `outlast host stop`.")
        return message

    def _reset(self, *, lost: bool) -> None:
        if self._stream is not None:
            self._stream.close()
        self._stream, self._lines, self._partial, self._lost = None, [], [], lost


def _frame(method: str, request_id: str, params: Json) -> bytes:
    request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    try:
        frame = json.dumps(request, ensure_ascii=False, allow_nan=False).encode() + b"\n"
    except ValueError as error:
        raise errors.UsageError(
            f"A name, path or number in this request is not valid UTF-8 or JSON: {error}"
        ) from None
    if len(frame) > LIMIT_FRAME_BYTES:  # the host would hang up, and seem to have died
        raise errors.Refused(f"A request may be {LIMIT_FRAME_BYTES >> 20} MB at most. Send less.")
    return frame


def _folder() -> str:
    try:
        folder = os.getcwd()
    except OSError:
        return ""
    return folder if _is_text(folder) else ""
