"""AGENTS.md: the user's and the project's go in the prompt, and nested ones come when needed."""

import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from outlast.agent.guidance import Reader, find
from outlast.agent.skills import list_skills
from outlast.config.loading import project_folders
from outlast.display import inert
from outlast.home import Home
from outlast.messages import ToolMessage
from outlast.sandbox.places import user_home

if TYPE_CHECKING:
    from outlast.agent.session import Session

FILE_LIMIT_BYTES = 64 << 10
NESTED_LIMIT_BYTES = 32 << 10
MOST_FILES = 50  # for one file and those that it names
_DEPENDENCIES = frozenset({"node_modules", "site-packages", "vendor", "third_party", ".git"})
_HEADING = (
    "Follow these instructions from the user and the project. Each applies to its own folder and "
    "those below; where two disagree, the later one wins."
)

# The folders that each session's file tools have touched, in the present epoch of its context.
_visited: weakref.WeakKeyDictionary[Session, tuple[int, set[str]]] = weakref.WeakKeyDictionary()


def survey_instructions(
    home: Home, workspace: str, env: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The prompt's AGENTS.md files and list of skills, and what the user should hear of them."""
    reader = Reader(home, workspace, env)
    blocks = [_users_block(reader)]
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


def _users_block(reader: Reader) -> str:
    user = user_home(reader.env)
    places = (
        find(reader.home.path, "AGENTS"),
        find(reader.home.path, "CLAUDE"),
        os.path.join(user, ".codex", "AGENTS.md"),
        os.path.join(user, ".claude", "CLAUDE.md"),
    )
    return _first(reader, places, FILE_LIMIT_BYTES, users_own=True)


def _block(reader: Reader, folder: str, limit_bytes: int) -> str:
    shared = (
        os.path.join(folder, "AGENTS.override.md"),
        find(folder, "AGENTS"),
        find(folder, "CLAUDE"),
        os.path.join(folder, ".claude", "CLAUDE.md"),
    )
    personal = (os.path.join(folder, "CLAUDE.local.md"),)
    blocks = (_first(reader, places, limit_bytes) for places in (shared, personal))
    return "\n\n".join(filter(None, blocks))


def _first(
    reader: Reader, places: Iterable[str | None], limit_bytes: int, *, users_own: bool = False
) -> str:
    for path in places:
        if not (path and os.path.exists(path)):
            continue
        if text := _with_imports(reader, path, limit_bytes, users_own=users_own):
            source = 'from="the user"' if users_own else f'path="{path}"'
            return f"<instructions {source}>\n{text}\n</instructions>"
    return ""


def _with_imports(reader: Reader, first: str, limit_bytes: int, *, users_own: bool) -> str:
    """The file, and then those that it names with `@`. They share its limit."""
    paths, parts, room_bytes = [first], [], limit_bytes
    for path in paths:
        text, whole = reader.read(path, room_bytes, users_own=users_own)
        room_bytes = max(room_bytes - len(text.encode()), 0)
        known = set(map(os.path.realpath, paths))
        named = reader.imports(path, text, anywhere=users_own)
        paths += [each for each in named if each not in known][: MOST_FILES - len(paths)]
        if not whole:
            limit = f"{limit_bytes >> 10} KB"
            whose = first if path == first else f"{first} and the files that it names"
            reader.problems.append(f"Only the first {limit} of {whose} reach the model.")
            text += f"\n[Cut at {limit}. The rest is in the file.]"
        if text := inert(text).strip():
            parts.append(text if path == first else f'<file path="{path}">\n{text}\n</file>')
        if not whole:
            break
    return "\n\n".join(parts)
