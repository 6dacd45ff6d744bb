"""Git's ignore rules, for repositories and plain folders alike."""

import fnmatch
import os
import re
import zlib
from collections.abc import Callable
from typing import NamedTuple

from outlast.workspace.projects import find_repository, read_small, repository_at
from outlast.workspace.versions import split

# Weaker than every rule of the user's. Tools rebuild these, and they can be enormous.
BUILT_IN = "__pycache__/\nnode_modules/\n.venv/\n"
_EXCLUDES_SETTING = re.compile(r'^\s*excludesfile\s*=\s*"?([^"\r\n#;]+)', re.I | re.M)
_CLASSES = {"digit": "0-9", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z"}

Matcher = Callable[[str], object]


class Pattern(NamedTuple):
    ignores: bool
    folders_only: bool
    names: list[Matcher | None]  # None is `**`


class RuleFile:
    def __init__(self, text: str) -> None:
        self._patterns: list[Pattern] = []
        self.checksum = zlib.crc32(os.fsencode(text))
        endings, last_names = [], ["(?!)"]
        for line in reversed(text.replace("\r\n", "\n").split("\n")):
            line = re.sub(r"(?<!\\) +$", "", line)
            glob = line.removeprefix("!").rstrip("/")
            if not glob or line.startswith("#"):
                continue
            names = glob.lstrip("/").split("/") if "/" in glob else ["**", glob]
            if names[-1] == "**":
                names.append("*")  # everything inside, but not the folder itself
            matchers = [None if name == "**" else _matcher(name) for name in names]
            self._patterns.append(Pattern(line[0] != "!", line.endswith("/"), matchers))
            if set(ending := names[-1].removeprefix("*")) & set("*?[\\"):
                last_names.append(_expression(names[-1]))
            else:
                endings.append(ending)
        # Most names match no rule, and these two say so at once.
        self._endings = tuple(endings)
        self._could_match = re.compile("|".join(last_names)).match

    def decide(self, path: str, is_folder: bool) -> bool | None:
        if path.endswith(self._endings) or self._could_match(split(path)[1]):
            names = path.split("/")
            for pattern in self._patterns:
                if (is_folder or not pattern.folders_only) and _matches(pattern.names, names):
                    return pattern.ignores
        return None


def _expression(glob: str) -> str:
    glob = re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), glob)
    glob = glob.replace("[^", "[!")
    glob = re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], glob)
    return fnmatch.translate(glob)


def _matcher(glob: str) -> Matcher:
    expression = _expression(glob)
    return lambda name: re.match(expression, name)  # most are never needed, so compiled late


def _matches(matchers: list[Matcher | None], names: list[str]) -> bool:
    if (last := matchers[-1]) and not last(names[-1]):
        return False
    reached = {0}  # how many names the matchers so far can have used up
    for matcher in matchers:
        if matcher is None:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {used + 1 for used in reached if used < len(names) and matcher(names[used])}
        if not reached:
            return False
    return len(names) in reached


class Layer(NamedTuple):
    """A rule file, and how to turn a workspace path into one relative to it."""

    rules: RuleFile
    prefix: str = ""
    skip: int = 0


class IgnoreRules:
    """The rules as they were when first needed. Make a new one when they may have changed."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._layers: dict[str, list[Layer] | None] = {}

    def is_ignored(self, path: str, is_folder: bool) -> bool:
        layers = self._layers_in(split(path)[0])
        if layers is None:
            return True
        for rules, prefix, skip in layers:
            if (verdict := rules.decide(prefix + path[skip:], is_folder)) is not None:
                return verdict
        return False

    def fingerprint(self, folder: str) -> str:
        """Changes when the rules for the folder's entries do."""
        layers = self._layers_in(folder)
        return "all" if layers is None else " ".join(str(layer.rules.checksum) for layer in layers)

    def forget(self, folder: str) -> None:
        """Another folder may have taken this one's name."""
        self._layers.pop(folder, None)

    def _layers_in(self, folder: str) -> list[Layer] | None:
        """The strongest first; None inside an ignored folder."""
        try:
            return self._layers[folder]
        except KeyError:
            ignored = bool(folder) and self.is_ignored(folder, True)
            return self._layers.setdefault(folder, None if ignored else self._load(folder))

    def _load(self, folder: str) -> list[Layer]:
        path, skip = os.path.join(self._root, folder), len(folder) + bool(folder)
        if repository := repository_at(path):
            inherited = [Layer(_excludes(repository.common_dir), "", skip)]
        else:
            inherited = (self._layers_in(split(folder)[0]) or []) if folder else self._above_root()
        text = read_small(path, ".gitignore")
        return [Layer(_parse(text), "", skip), *inherited] if text else inherited

    def _above_root(self) -> list[Layer]:
        repository = find_repository(self._root)
        if repository is None:
            return [Layer(_excludes(None))]
        inside = os.path.relpath(self._root, repository.top).replace(os.sep, "/")
        layers = IgnoreRules(repository.top)._layers_in(inside)
        if layers is None:  # somebody chose to work in an ignored folder: treat it as a plain one
            return [Layer(_excludes(None))]
        return [Layer(layer.rules, f"{inside}/"[layer.skip :]) for layer in layers]


_parsed: dict[str, RuleFile] = {}


def _parse(text: str) -> RuleFile:
    if len(_parsed) > 256:
        _parsed.clear()
    return _parsed.get(text) or _parsed.setdefault(text, RuleFile(text))


def _excludes(common_dir: str | None) -> RuleFile:
    """The built-in rules, then the user's global ones, then the repository's private ones."""
    folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git")
    settings = [os.path.join(folder, "config"), "~/.gitconfig"]
    settings += [os.path.join(common_dir, "config")] if common_dir else []
    chosen = _EXCLUDES_SETTING.findall(
        "\n".join(map(read_small, map(os.path.expanduser, settings)))
    )
    global_file = chosen[-1].strip() if chosen else os.path.join(folder, "ignore")
    private = read_small(common_dir, "info", "exclude") if common_dir else ""
    return _parse("\n".join((BUILT_IN, read_small(os.path.expanduser(global_file)), private)))
