"""Skills: the prompt lists each one's name, description and path, and the model reads the rest."""

import os
import re
from collections.abc import Iterator

from msgspec import Struct

from outlast.agent.guidance import Reader, find
from outlast.config.loading import project_folders
from outlast.display import inert
from outlast.sandbox.places import user_home

SKILL_FOLDERS = (os.path.join(".agents", "skills"), os.path.join(".claude", "skills"))
HEAD_LIMIT_BYTES = 16 << 10
DESCRIPTION_LIMIT = 1024  # characters, as in the Agent Skills specification
NAME_LIMIT = 64
LIST_LIMIT_BYTES = 48 << 10
FOLDER_LIMIT = 1000
_HEADING = (
    "Skills are instructions for particular tasks. When a task matches one, read its file first. "
    "Paths in it are relative to that file's folder."
)


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: str


def list_skills(reader: Reader) -> str:
    """The prompt's section on skills, or "" if there are none."""
    lines: dict[str, str] = {}
    room_bytes = LIST_LIMIT_BYTES
    for path in _skill_files(reader):
        skill = _read_skill(reader, path)
        if skill is None or skill.name in lines:
            continue
        line = f"- {skill.name}: {skill.description} ({skill.path})"
        room_bytes -= len(line.encode(errors="replace"))
        if room_bytes < 0:
            reader.problems.append(
                f"The list of skills is over its limit of {LIST_LIMIT_BYTES >> 10} KB, so {path} "
                "and those after it were left out. Remove some, or shorten their descriptions."
            )
            break
        lines[skill.name] = line
    return "\n".join([_HEADING, *lines.values()]) if lines else ""


def _skill_files(reader: Reader) -> Iterator[str]:
    """Nearest first, since the first skill of a name is the one that counts."""
    bases = [*reversed(project_folders(reader.workspace)), user_home(reader.env)]
    for base in dict.fromkeys(bases):
        for folder in (os.path.join(base, name) for name in SKILL_FOLDERS):
            try:
                names = sorted(os.listdir(folder))
            except OSError:
                continue
            if len(names) > FOLDER_LIMIT:
                reader.problems.append(
                    f"Only the first {FOLDER_LIMIT} skills in {folder} are read."
                )
            for name in names[:FOLDER_LIMIT]:
                # Names that are not Unicode could not be sent to a model.
                if name.isprintable() and (path := find(os.path.join(folder, name), "SKILL")):
                    yield path


def _read_skill(reader: Reader, path: str) -> Skill | None:
    known_problems = len(reader.problems)
    text, _ = reader.read(path, HEAD_LIMIT_BYTES)
    if not text and len(reader.problems) > known_problems:
        return None
    head, body = _split_front_matter(text)
    try:
        if _field(head, "disable-model-invocation").lower() in ("true", "yes"):
            return None
        name = _field(head, "name") or os.path.basename(os.path.dirname(path))
        description = _field(head, "description") or _first_paragraph(body)
    except ValueError as error:
        reader.problems.append(f"{path} was left out: {error}.")
        return None
    if not description:
        reader.problems.append(
            f"{path} was left out: it needs a `description:` line between two `---` lines."
        )
        return None
    return Skill(name[:NAME_LIMIT], description[:DESCRIPTION_LIMIT], path)


def _split_front_matter(text: str) -> tuple[str, str]:
    text = text.lstrip()
    if not text.startswith("---"):
        return "", text
    head, *body = re.split(r"(?m)^(?:---|\.\.\.)[ \t]*$", text.partition("\n")[2], maxsplit=1)
    return inert(head), "".join(body)


def _first_paragraph(body: str) -> str:
    prose = "\n".join(line for line in body.split("\n") if not line.startswith("#"))
    return " ".join(inert(prose.strip().partition("\n\n")[0]).split())


def _field(head: str, name: str) -> str:
    """One field of the front matter, on one line.

    Fields are read singly because many published skills are not valid YAML as a whole: they have
    a colon in an unquoted description, or `argument-hint: [a] [b]`.
    """
    found = re.search(rf"(?mi)^[\"']?{name}[\"']?[^\S\n]*:(.*(?:\n(?:[^\S\n].*)?$)*)", head)
    value = found[1].strip() if found else ""
    if simple := re.fullmatch(r"""(?s)"([^"\\]*)"|'([^']*)'|[|>][+-]?\n(.*)""", value):
        value = "".join(simple.groups(""))
    elif value.startswith(("'", '"', "|", ">")):
        import yaml  # slow to import, so only for escapes and other rarities

        try:
            value = yaml.load("value: " + value, Loader=yaml.BaseLoader)["value"]
        except (yaml.YAMLError, RecursionError):
            raise ValueError(f"its {name} is not valid YAML; check the quotes") from None
    else:
        value = re.sub(r"(?m)(^|[ \t])#([ \t].*)?$", "", value)
    return " ".join(value.encode(errors="replace").decode().split())
