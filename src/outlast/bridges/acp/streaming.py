"""A reply's text, for a protocol that can only append."""


class AppendOnly:
    """A reply that is cut off is asked for again. Whatever the editor has is not sent twice."""

    def __init__(self) -> None:
        self._sent: list[str] = []
        self._ahead = ""  # what the editor has beyond the present attempt
        self._matched = 0

    @property
    def is_empty(self) -> bool:
        return not self._sent

    def restart(self) -> None:
        self._ahead, self._matched = "".join(self._sent), 0

    def add(self, delta: str) -> tuple[str, bool]:
        """The text to send, and whether it begins again because this attempt went another way."""
        expected = self._ahead[self._matched : self._matched + len(delta)]
        if not delta.startswith(expected):
            return self._begin_again(self._ahead[: self._matched] + delta)
        self._matched += len(expected)
        if fresh := delta[len(expected) :]:
            self._sent.append(fresh)
        return fresh, False

    def finish(self, whole: str) -> tuple[str, bool]:
        """The same as `add`, given the reply as it was stored."""
        sent = "".join(self._sent)
        return (whole[len(sent) :], False) if whole.startswith(sent) else (whole, True)

    def _begin_again(self, text: str) -> tuple[str, bool]:
        self._sent, self._ahead, self._matched = [text], "", 0
        return text, True
