"""A project's MCP servers start only once the user has seen and trusted their definitions."""

import re
import shlex

from outlast.environment import is_secret, redactable
from outlast.extensions import variables
from outlast.extensions.definitions import Declared
from outlast.extensions.sources import Source
from outlast.journal.events.extensions import ServerJudged
from outlast.journal.store import Journal

# What has a space or a substitution in it may be code, which the user must see.
_KEY = r"(?i:bearer |basic |token )?[^\s$`]+"
_KEY_IN_A_WORD = r"[\w.~+%-]+=*"


def verdict(journal: Journal, project: str, source: Source) -> bool | None:
    """None if the user has not been asked about this definition."""
    if not isinstance(source.origin, Declared) or source.origin.users_own:
        return True
    key = judged(project, source, trusted=True).lookup_key()
    latest = journal.read(key=key, types=[ServerJudged], limit=1, newest_first=True)
    return latest[0].trusted if latest else None


def judged(project: str, source: Source, *, trusted: bool) -> ServerJudged:
    return ServerJudged(project, source.name, source.digest, trusted)


def subject(source: Source) -> str:
    """What an approval asks about."""
    return f"{source.name} [{source.digest[:8]}], which {describe(source)}"


def describe(source: Source) -> str:
    """All that the user would be agreeing to. Variables are shown by name, never by value."""
    assert isinstance(source.origin, Declared)
    definition = source.origin.definition
    if definition.url:
        headers = [
            f"header {name}: {_masked(name, text)}" for name, text in definition.headers.items()
        ]
        parts = [f"connects to {_masked('', definition.url)}", *headers]
    else:
        settings = [
            f"{name}={shlex.quote(_masked(name, text))}" for name, text in definition.env.items()
        ]
        command = shlex.join([definition.command, *(_masked("", arg) for arg in definition.args)])
        parts = [" ".join(["runs", *settings, command])]
        parts += [f"in {definition.cwd}"] if definition.cwd else []
        parts += [] if source.is_confined else ["outside the sandbox"]
        parts += [f"may write {path}" for path in source.grants.writable]
        parts += [f"may reach {domain}" for domain in source.grants.domains]
    given = [*variables.referenced(variables.texts_of(definition)), *source.grants.secrets]
    parts += ["is given your " + ", ".join(dict.fromkeys(given))] if given else []
    return "; ".join(parts)


def _masked(name: str, text: str) -> str:
    """The question is stored, so a key that is written out in the file is not repeated in it."""
    if is_secret(name, "") and re.fullmatch(_KEY, text):
        return "..."
    if is_secret("", text):
        for part in redactable({name: text}):  # the password, and never its host or path
            if re.fullmatch(_KEY_IN_A_WORD, part) and text.count(part) == 1:
                text = text.replace(part, "...")
    return text
