"""The turns that changed files and are not undone, so that `/undo` can step back through them."""

from typing import Any


class ChangingTurns:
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
