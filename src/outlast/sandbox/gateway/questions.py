"""The gateway's line to the host. A question waits through the host's death, and is put again."""

import contextlib
import itertools
import json
import socket
import threading
from typing import Any

from outlast.sandbox.gateway.proxy import WITHDRAWN, Verdict

_REMEMBERED_LIMIT = 4096


class HostLine:
    def __init__(self) -> None:
        self.connection: socket.socket | None = None
        self._changed = threading.Condition()
        self._numbers = itertools.count()
        self._open: dict[int, dict[str, Any]] = {}
        self._answers: dict[int, Verdict] = {}
        self._allowed: dict[tuple[str, str, int], Verdict] = {}  # for while no host is there

    def attach(self, connection: socket.socket) -> None:
        with self._changed:
            self.connection = connection
            for question in self._open.values():
                self.send(question)

    def detach(self, connection: socket.socket) -> None:
        with self._changed:
            if self.connection is connection:
                self.connection = None
                self._changed.notify_all()

    def send(self, message: dict[str, Any]) -> None:
        with self._changed, contextlib.suppress(OSError):
            if self.connection is not None:
                self.connection.sendall(json.dumps(message).encode() + b"\n")

    def ask(self, session: str, host: str, port: int) -> Verdict:
        subject = (session, host, port)
        with self._changed:
            number = next(self._numbers)
            self._open[number] = {"question": number, "subject": subject}
            self.send(self._open[number])
            self._changed.wait_for(
                lambda: (
                    number in self._answers or (not self.connection and subject in self._allowed)
                )
            )
            self._open.pop(number, None)
            verdict = self._answers.pop(number, None) or self._allowed[subject]
            self._allowed.pop(subject, None)
            if not verdict.refusal:
                self._allowed[subject] = verdict
                if len(self._allowed) > _REMEMBERED_LIMIT:
                    del self._allowed[next(iter(self._allowed))]
            return verdict

    def answer(self, number: int, verdict: Verdict) -> None:
        with self._changed:
            if self._open.pop(number, None):
                self._answers[number] = verdict
                self._changed.notify_all()

    def withdraw(self, session: str) -> None:
        """The session's commands have all gone, so nobody needs its questions answered."""
        with self._changed:
            for number in [n for n, asked in self._open.items() if asked["subject"][0] == session]:
                self.send({"withdrawn": number})
                self.answer(number, WITHDRAWN)
