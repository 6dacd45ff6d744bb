"""What was typed before."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping

from prompt_toolkit.history import History

from outlast.chat.pastes import Pastes
from outlast.environment import split_environment
from outlast.home import Home

LIMIT_ENTRY_CHARS = 50_000
LIMIT_HISTORY_BYTES = 1024 * 1024
MOST_ENTRIES = 1_000
MOST_LONG_ENTRIES = 20


class FolderHistory(History):
    """One file for the home, in JSON Lines. A folder sees only what was typed in it.

    A long entry would push all the others out, so its line only names a file of its own.
    """

    def __init__(self, home: Home, folder: str, env: Mapping[str, str]) -> None:
        super().__init__()
        self.pastes = Pastes()
        self._path, self._folder, self._env = home.join("chat-history.jsonl"), folder, env
        self._long = home.join("chat-history-long")

    def load_history_strings(self) -> Iterator[str]:
        texts = []
        for path in (self._path + ".old", self._path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                for line in file:
                    # Torn by a crash, or a long entry that has given way to later ones.
                    with contextlib.suppress(ValueError, TypeError, OSError):
                        folder, entry = json.loads(line)
                        if folder == self._folder:
                            is_long = isinstance(entry, list)
                            texts.append(self._read_long(*entry) if is_long else str(entry))
        return reversed(texts[-MOST_ENTRIES:])

    def store_string(self, string: str) -> None:
        whole, secrets = self.pastes.unfolded(string), split_environment(self._env)[1].values()
        if any(len(secret) > 7 and secret in whole for secret in secrets):
            return
        with contextlib.suppress(OSError):  # a full disk must not cost the message too
            entry = [self._write_long(string)] if len(whole) > LIMIT_ENTRY_CHARS else string
            with open(self._path, "ab") as file:
                file.write(json.dumps([self._folder, entry]).encode() + b"\n")
                size_bytes = file.tell()
            if size_bytes > LIMIT_HISTORY_BYTES:
                os.replace(self._path, self._path + ".old")

    def _read_long(self, name: str) -> str:
        with open(os.path.join(self._long, name), "rb") as file:
            return self.pastes.adopt(*json.load(file))

    def _write_long(self, text: str) -> str:
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._long, 0o700)
        for old in sorted(os.listdir(self._long), reverse=True)[MOST_LONG_ENTRIES - 1 :]:
            with contextlib.suppress(OSError):  # another window may be at it too
                os.unlink(os.path.join(self._long, old))
        name = f"{time.time_ns()}-{os.urandom(4).hex()}.json"
        with open(os.path.join(self._long, name), "wb") as file:
            file.write(json.dumps([text, self.pastes.used_in(text)]).encode())
        return name
