"""The places in a session that `/undo` and `/rewind` can go back to."""

from typing import Any


class Requests:
    """The user's messages that began a step, and the last step before each."""

    def __init__(self) -> None:
        self.begun: list[tuple[int, str]] = []
        self._queued: dict[int, str] = {}
        self._delivered: list[str] = []
        self._is_fork = False

    def apply(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "inherited":
                self._is_fork = True
            case "queued" if event["sender"] == "user":
                self._queued[event["seq"]] = event["text"]
            case "delivered":
                texts = (self._queued.pop(seq, "") for seq in event["messages"])
                self._delivered += filter(None, texts)
            case "replied":
                # What came before a fork's first step is another session's to go back into.
                if self._delivered and not (self._is_fork and event["step"] == 1):
                    self.begun.append((event["step"] - 1, self._delivered[0]))
                self._delivered = []


class ChangingTurns:
    """Those that changed files and are not undone."""

    def __init__(self) -> None:
        self._starts: list[int] = []  # the last step before each of them
        self._undone: list[int] = []
        self._start: int | None = None  # of the turn in progress

    @property
    def last_start(self) -> int | None:
        return self._starts[-1] if self._starts else None

    def __len__(self) -> int:
        return len(self._starts)

    def apply(self, event: dict[str, Any]) -> None:
        match event["type"], event.get("kind"):
            case "replied", _ if self._start is None:
                self._start = event["step"] - 1
            case "turn_ended", _:
                self._start = None
            case "changed", "undo":
                self._undone, self._starts = self._starts[-1:], self._starts[:-1]
            case "changed", "redo":
                self._undone, self._starts = [], self._starts + self._undone
            case ("changed", _) | ("started", "delegate"):
                if self._start is not None and self._start != self.last_start:
                    self._starts.append(self._start)
