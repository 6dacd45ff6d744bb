"""Long pastes, each of which stands in the draft as a label."""

import re

from outlast.display import counted

LABEL = re.compile(r"\[Paste \d+: [\d,]+ lines?\]")


class Pastes:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    def fold(self, text: str) -> str:
        size = counted(text.rstrip("\n").count("\n") + 1, "line")
        self._texts[label := f"[Paste {len(self._texts) + 1}: {size}]"] = text
        return label

    def unfolded(self, text: str) -> str:
        text = LABEL.sub(lambda label: self._texts.get(label[0], label[0]), text)
        return text.encode(errors="replace").decode()  # a paste may hold bytes that are not text

    def used_in(self, text: str) -> dict[str, str]:
        return {label: self._texts[label] for label in LABEL.findall(text) if label in self._texts}

    def adopt(self, text: str, theirs: dict[str, str]) -> str:
        """Another window's text, with labels of this one's: each numbers its own."""
        ours = {label: self.fold(paste) for label, paste in theirs.items()}
        return LABEL.sub(lambda label: ours.get(label[0], label[0]), text)
