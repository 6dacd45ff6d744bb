"""Skills: the prompt lists each one's name, description and path, and the model reads the rest."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from outlast.agent.guidance import Reader, find
from outlast.config.loading import project_folders
from outlast.display import inert
from outlast.errors import UsageError
from outlast.sandbox.places import user_home

SKILL_FOLDERS = (os.path.join(".agents", "skills"), os.path.join(".claude", "skills"))
COMMAND_FOLDER = os.path.join(".claude", "commands")
HEAD_LIMIT_BYTES = 16 << 10
BODY_LIMIT_BYTES = 256 << 10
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
    hint: str  # what a person types after its name
    for_model: bool
    for_user: bool


def list_skills(reader: Reader) -> str:
    """The prompt's section on skills, or "" if there are none."""
    lines: dict[str, str] = {}
    room_bytes = LIST_LIMIT_BYTES
    for path in _skill_files(reader):
        skill = _read_skill(reader, path)
        if skill is None or not skill.for_model or skill.name in lines:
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


def skills_to_call(reader: Reader) -> dict[str, Skill]:
    """Those that a person can call as `/name`, and the command files, which only a person can."""
    found: dict[str, Skill] = {}
    commands = [path for path in _entries(reader, [COMMAND_FOLDER]) if path.lower().endswith(".md")]
    for path in [*_skill_files(reader), *commands]:
        if (skill := _read_skill(reader, path)) and skill.for_user:
            found.setdefault("-".join(re.findall(r"[\w-]+", skill.name.lower())), skill)
    found.pop("", None)
    return found


def body_of(reader: Reader, skill: Skill, arguments: str) -> str:
    text, whole = reader.read(skill.path, BODY_LIMIT_BYTES)
    if not whole:
        raise UsageError(f"{skill.path} is over {BODY_LIMIT_BYTES >> 10} KB. Shorten it.")
    body = inert(_split_front_matter(text)[1]).strip() or skill.description
    body = body.replace("${CLAUDE_SKILL_DIR}", os.path.dirname(skill.path))
    return body.replace("$ARGUMENTS", arguments)


def _skill_files(reader: Reader) -> Iterator[str]:
    return filter(None, (find(folder, "SKILL") for folder in _entries(reader, SKILL_FOLDERS)))


def _entries(reader: Reader, places: Sequence[str]) -> Iterator[str]:
    """Nearest first, since the first skill of a name is the one that counts."""
    bases = [*reversed(project_folders(reader.workspace)), user_home(reader.env)]
    for folder in (os.path.join(base, name) for base in dict.fromkeys(bases) for name in places):
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        if len(names) > FOLDER_LIMIT:
            reader.problems.append(f"Only the first {FOLDER_LIMIT} skills in {folder} are read.")
        # Names that are not Unicode could not be sent to a model.
        for name in filter(str.isprintable, names[:FOLDER_LIMIT]):
            yield os.path.join(folder, name)


def _read_skill(reader: Reader, path: str) -> Skill | None:
    known_problems = len(reader.problems)
    text, _ = reader.read(path, HEAD_LIMIT_BYTES)
    if not text and len(reader.problems) > known_problems:
        return None
    head, body = _split_front_matter(text)
    folder, file_name = os.path.split(path)
    usual_name = os.path.basename(folder) if file_name.lower() == "skill.md" else file_name[:-3]
    try:
        for_model = _field(head, "disable-model-invocation").lower() not in ("true", "yes")
        for_user = _field(head, "user-invocable").lower() not in ("false", "no")
        name = _field(head, "name") or usual_name
        description = _field(head, "description") or _first_paragraph(body)
    except ValueError as error:
        reader.problems.append(f"{path} was left out: {error}.")
        return None
    if not description:
        reader.problems.append(
            f"{path} was left out: it needs a `description:` line between two `---` lines."
        )
        return None
    try:
        hint = _field(head, "argument-hint")[:NAME_LIMIT]
    except ValueError:  # it is only shown, so it is no reason to lose the skill
        hint = ""
    return Skill(
        name[:NAME_LIMIT], description[:DESCRIPTION_LIMIT], path, hint, for_model, for_user
    )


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
        except yaml.YAMLError, RecursionError:
            raise ValueError(f"its {name} is not valid YAML; check the quotes") from None
    else:
        value = re.sub(r"(?m)(^|[ \t])#([ \t].*)?$", "", value)
    return " ".join(value.encode(errors="replace").decode().split())
