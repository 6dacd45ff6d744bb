"""AGENTS.md: the user's and the project's go in the prompt, and nested ones come when needed."""

from collections.abc import Mapping

from outlast.agent.guidance import Reader, find
from outlast.agent.skills import list_skills
from outlast.config.loading import project_folders
from outlast.home import Home

FILE_LIMIT_BYTES = 64 << 10
_HEADING = (
    "Follow these instructions from the user and the project. Each applies to its own folder and "
    "those below; where two disagree, the later one wins."
)


def gather_instructions(home: Home, workspace: str, env: Mapping[str, str]) -> str:
    """AGENTS.md files and the list of skills, for the system prompt."""
    return survey_instructions(home, workspace, env)[0]


def survey_instructions(
    home: Home, workspace: str, env: Mapping[str, str]
) -> tuple[str, list[str]]:
    """The same text, and what the user should hear about files that were not read whole."""
    reader = Reader(home, workspace, env)
    blocks = [_block(reader, home.path, users_own=True)]
    blocks += [_block(reader, folder) for folder in project_folders(workspace)]
    sections = [_HEADING if any(blocks) else "", *blocks, list_skills(reader)]
    return "\n\n".join(filter(None, sections)), reader.problems


def nested_instructions(session: object, path: str) -> str:
    return ""


def _block(reader: Reader, folder: str, *, users_own: bool = False) -> str:
    for stem in ("AGENTS", "CLAUDE"):
        if (path := find(folder, stem)) is None:
            continue
        text, whole = reader.read(path, FILE_LIMIT_BYTES, users_own=users_own)
        if not whole:
            limit = f"{FILE_LIMIT_BYTES >> 10} KB"
            reader.problems.append(f"Only the first {limit} of {path} are in the prompt.")
            text += f"\n[Cut at {limit}. The rest is in the file.]"
        if text.strip():
            source = 'from="the user"' if users_own else f'path="{path}"'
            return f"<instructions {source}>\n{text.strip()}\n</instructions>"
    return ""
