"""AGENTS.md: the user's and the project's go in the prompt, and nested ones come when needed."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING

from outlast.agent.guidance import Reader, find
from outlast.agent.skills import list_skills
from outlast.config.loading import project_folders
from outlast.display import inert
from outlast.home import Home
from outlast.messages import ToolMessage

if TYPE_CHECKING:
    from outlast.agent.session import Session

FILE_LIMIT_BYTES = 64 << 10
NESTED_LIMIT_BYTES = 32 << 10
_DEPENDENCIES = frozenset({"node_modules", "site-packages", "vendor", "third_party", ".git"})
_HEADING = (
    "Follow these instructions from the user and the project. Each applies to its own folder and "
    "those below; where two disagree, the later one wins."
)

# The folders that each session's file tools have touched, in the present epoch of its context.
_visited: weakref.WeakKeyDictionary[Session, tuple[int, set[str]]] = weakref.WeakKeyDictionary()


def gather_instructions(home: Home, workspace: str, env: Mapping[str, str]) -> str:
    """AGENTS.md files and the list of skills, for the system prompt."""
    return survey_instructions(home, workspace, env)[0]


def survey_instructions(
    home: Home, workspace: str, env: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The same text, and what the user should hear about files that were not read whole."""
    reader = Reader(home, workspace, env)
    blocks = [_block(reader, home.path, FILE_LIMIT_BYTES, users_own=True)]
    blocks += [_block(reader, folder, FILE_LIMIT_BYTES) for folder in project_folders(workspace)]
    sections = [_HEADING if any(blocks) else "", *blocks, list_skills(reader)]
    return "\n\n".join(filter(None, sections)), reader.problems


def nested_instructions(session: Session, path: str) -> str:
    """What to add to a file tool's result: instructions above `path` that the model lacks.

    Nothing is stored. The context itself says what the model has seen, so the answer stays right
    through a crash, a compaction and a fork.
    """
    epoch, visited = _visited.get(session, (-1, set()))
    if epoch != session.state.epoch:
        _, visited = _visited[session] = (session.state.epoch, set())
    folders = []
    folder, inside = os.path.dirname(path), os.path.join(session.root, "")
    while folder not in visited and folder.startswith(inside) and folder != session.root:
        visited.add(folder)
        folders.append(folder)
        folder = os.path.dirname(folder)
    # What a dependency says to its own developers is no instruction from this project.
    folders = [f for f in folders if _DEPENDENCIES.isdisjoint(f[len(inside) :].split(os.sep))]
    if not folders:
        return ""
    reader = Reader(session.home, session.root, session.env)
    blocks = [_block(reader, folder, NESTED_LIMIT_BYTES) for folder in reversed(folders)]
    for problem in reader.problems:
        session.show("notice", problem)
    new = [block for block in blocks if block and not _has_seen(session, block)]
    return "".join(f"\n\n{block}" for block in new)


def _has_seen(session: Session, block: str) -> bool:
    return any(isinstance(m, ToolMessage) and block in m.text for m in session.state.context)


def _block(reader: Reader, folder: str, limit_bytes: int, *, users_own: bool = False) -> str:
    for stem in ("AGENTS", "CLAUDE"):
        if (path := find(folder, stem)) is None:
            continue
        text, whole = reader.read(path, limit_bytes, users_own=users_own)
        if not whole:
            limit = f"{limit_bytes >> 10} KB"
            reader.problems.append(f"Only the first {limit} of {path} reach the model.")
            text += f"\n[Cut at {limit}. The rest is in the file.]"
        if text.strip():
            source = 'from="the user"' if users_own else f'path="{path}"'
            return f"<instructions {source}>\n{inert(text).strip()}\n</instructions>"
    return ""
