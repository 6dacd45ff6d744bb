"""Reads AGENTS.md and SKILL.md files, whose text goes to the model's provider."""

import functools
import os
import re
from collections.abc import Mapping

from outlast.config import load_config
from outlast.config.loading import project_folders
from outlast.config.text import decode, read_start
from outlast.errors import UsageError
from outlast.home import Home
from outlast.sandbox.places import user_home
from outlast.sandbox.policy import Policy, build_policy
from outlast.system.beneath import open_folder

_PROSE_ENDINGS = (".md", ".mdc", ".markdown", ".rst", "rules")
# Code comes first, so that an `@` inside it is passed over.
_IMPORT = re.compile(r"(?s)```.*?(?:```|\Z)|`[^`\n]*`|(?<![^\s(])@([^\s`\0]+)")


class Reader:
    """Collects in `problems` what the user should hear about a file that was not read whole."""

    def __init__(self, home: Home, workspace: str, env: Mapping[str, str]) -> None:
        self.home, self.workspace, self.env = home, workspace, env
        self.problems: list[str] = []

    def read(self, path: str, limit_bytes: int, *, users_own: bool = False) -> tuple[str, bool]:
        """The start of the file's text, and whether that is all of it."""
        try:
            data = read_start(path, limit_bytes + 1, None if users_own else self._open) or b""
        except UsageError as error:
            self.problems.append(str(error))
            return "", True
        whole = len(data) <= limit_bytes
        text = decode(data[:limit_bytes], "replace")
        if "\0" in text:
            self.problems.append(f"{path} is not UTF-8 text and was left out. Save it as UTF-8.")
            return "", True
        if "\ufffd" in (text if whole else text[:-1]):
            self.problems.append(f"{path} is not UTF-8: some letters were lost. Save it as UTF-8.")
        return text.replace("\r\n", "\n").replace("\r", "\n"), whole

    def imports(self, path: str, text: str, *, anywhere: bool) -> list[str]:
        """The Markdown files that a text names with `@`. A repository can name only its own."""
        found: dict[str, None] = {}
        for word in dict.fromkeys(_IMPORT.findall(text)):
            name = word.rstrip(".,;:!?)")
            if not name.lower().endswith(_PROSE_ENDINGS):
                continue
            if name.startswith("~/"):
                name = os.path.join(user_home(self.env), name[2:])
            target = os.path.abspath(os.path.join(os.path.dirname(path), name))
            # Before the disk is asked, since looking at a network path is a connection.
            if not (anywhere or target.startswith(self._repository)):
                continue
            target = os.path.realpath(target)
            if (anywhere or target.startswith(self._repository)) and os.path.isfile(target):
                found[target] = None
        return list(found)

    @functools.cached_property
    def _repository(self) -> str:
        return os.path.join(project_folders(self.workspace)[0], "")

    def _open(self, path: str, flags: int) -> int:
        """A repository chooses where its links point, and must not get a key into the prompt."""
        target = os.path.realpath(path)
        if not target.lower().endswith(_PROSE_ENDINGS):
            raise UsageError(f"{path} was left out: it links to {target}, which is not Markdown.")
        if self._policy.read_rule(target):
            raise UsageError(f"{path} was left out: {target} is hidden from sessions.")
        # A job may have put a link there since the check.
        parent, name = os.path.split(target)
        root = self._repository if target.startswith(self._repository) else parent
        with open_folder(root, os.path.relpath(parent, root)) as folder:
            return folder.open(name, flags)

    @functools.cached_property
    def _policy(self) -> Policy:
        # As strict as the default sandbox, whatever the session's: nobody asked for these files.
        settings = load_config(self.home, self.workspace).sandbox
        return build_policy(self.home, self.workspace, "workspace-write", settings, self.env)


def find(folder: str, stem: str) -> str | None:
    """`STEM.md` in any usual letter case, so that a repository works alike on every system."""
    for name in (f"{stem}.md", f"{stem.lower()}.md", f"{stem.title()}.md", f"{stem}.MD"):
        if os.path.exists(path := os.path.join(folder, name)):
            return path
    return None
