"""What the host asks of the keeper, and what it hears back."""

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["unclaimed", "running", "exited", "lost"]

DEFAULT_HEAD_BYTES = 4 * 1024 * 1024


@dataclass(frozen=True)
class Launch:
    """One command. Its `id` makes starting it idempotent; its `owner` can end it with others."""

    id: str
    owner: str
    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)
    timeout_s: float | None = None
    stdin: bytes | None = field(default=None, repr=False)
    redact: Sequence[str] = field(default=(), repr=False)
    split_stderr: bool = False
    # Given to `outlast.sandbox.entry.enter` in the child, just before exec.
    entry: Mapping[str, Any] | None = None
    # How much of each stream is kept whole. Beyond it, only the tail is.
    head_bytes: int = DEFAULT_HEAD_BYTES

    def encode(self) -> bytes:
        fields = json.dumps({**vars(self), "env": None, "stdin": self.stdin is not None})
        env = _encode_env(tuple(self.env), tuple(self.env.values()))
        return b"\n".join((fields.encode("ascii"), env, self.stdin or b""))

    @classmethod
    def decode(cls, data: bytes) -> Launch:
        line, env, stdin = data.split(b"\n", 2)
        fields = json.loads(line.decode("ascii"))
        fields["env"], fields["stdin"] = _decode_env(env), stdin if fields["stdin"] else None
        return cls(**_known(cls, fields))


@dataclass(frozen=True)
class Exit:
    """How a command finished. Exactly one of `code`, `signal` and `start_error` is set."""

    code: int | None = None
    signal: int | None = None
    timed_out: bool = False
    # Outlast stopped it on request, or because the keeper that held its terminal or pipe died.
    ended: bool = False
    # Other processes of its tree were still running when it exited.
    leftovers: bool = False
    duration_s: float = 0.0
    start_error: str | None = None
    # The end of its output, for which the disk had no room.
    unstored_bytes: int = 0
    redacted: bool = False  # a secret was taken out of its output

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Exit:
        return cls(**_known(cls, fields))


@dataclass(frozen=True)
class Member:
    """A live process of a tree. `started` is in the platform's own units: compare it, only."""

    pid: int
    started: int
    command: str


# The environment is most of a launch, and seldom changes from one to the next.
@functools.lru_cache(maxsize=8)
def _encode_env(names: tuple[str, ...], values: tuple[str, ...]) -> bytes:
    return json.dumps(dict(zip(names, values, strict=True))).encode("ascii")


_decode_env = functools.lru_cache(maxsize=2)(json.loads)


def _known(record: type[Launch] | type[Exit], fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Leaves out what another version added, since host and keeper are upgraded apart."""
    known = record.__dataclass_fields__.keys()
    return fields if fields.keys() <= known else {name: fields[name] for name in known & fields}
