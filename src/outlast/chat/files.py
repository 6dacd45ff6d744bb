"""The workspace's files, for completing `@`."""

import contextlib
import itertools
import os
import re
import subprocess
from collections.abc import Iterator

from outlast.ripgrep import find_ripgrep

MOST_FILES = 500_000
MOST_MATCHES = 50


class FileIndex:
    def __init__(self, folder: str, paths: list[str]) -> None:
        self.folder = folder
        folders: set[str] = set()
        for path in paths:
            while (path := path.rpartition("/")[0]) and path not in folders:
                folders.add(path)
        self._paths = sorted([*paths, *(name + "/" for name in folders)])
        self._paths.sort(key=len)
        self._lowered = [path.lower() for path in self._paths]
        self._names = [path.rstrip("/").rpartition("/")[2] for path in self._lowered]

    def matches(self, typed: str) -> list[str]:
        """Names that start so, then paths that hold it, then those with its letters in order."""
        found: dict[str, None] = {}
        for path in itertools.chain(self._listing(typed), self._search(typed)):
            found[path] = None
            if len(found) == MOST_MATCHES:
                break
        return list(found)

    def _listing(self, typed: str) -> list[str]:
        """What the typed folder holds, as in a shell: this reaches ignored and outside files."""
        folder, slash, start = typed.rpartition("/")
        found = []
        with (
            contextlib.suppress(OSError, ValueError),
            os.scandir(os.path.join(self.folder, os.path.expanduser(folder + slash))) as entries,
        ):
            for entry in entries:
                if entry.name.startswith(start) and (start or entry.name[0] != "."):
                    found.append(folder + slash + entry.name + "/" * entry.is_dir())
        return sorted(filter(str.isprintable, found))

    def _search(self, typed: str) -> Iterator[str]:
        if not typed or typed.startswith(("/", "~", "../")) or typed.endswith("/"):
            return
        needle, paths = typed.lower().replace("\\", "/").removeprefix("./"), self._paths
        yield from itertools.compress(paths, (name.startswith(needle) for name in self._names))
        yield from itertools.compress(paths, (needle in path for path in self._lowered))
        scattered = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, needle)))
        yield from itertools.compress(paths, map(scattered.match, self._lowered))


def scan(folder: str) -> FileIndex:
    options = ("--no-config", "--files", "--hidden", "--no-require-git", "--glob=!.git")
    with subprocess.Popen(
        [find_ripgrep(), *options, "--path-separator=/"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
        errors="surrogateescape",
    ) as process:
        assert process.stdout is not None
        paths = [line.removesuffix("\n") for line in itertools.islice(process.stdout, MOST_FILES)]
        process.kill()
    return FileIndex(folder, list(filter(str.isprintable, paths)))
