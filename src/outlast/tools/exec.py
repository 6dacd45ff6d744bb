"""What `outlast exec` runs: a person's own argv, with its two streams kept apart."""

import dataclasses
import itertools
import os
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from outlast.environment import redactable
from outlast.errors import ToolError
from outlast.tools import commands
from outlast.tools.base import Arguments, Call, Evidence, Outcome, Tool

KEPT_BYTES = 256 * 1024 * 1024  # of each stream; beyond it, only the tail


class ExecArguments(Arguments):
    argv: list[str]
    timeout: float | None = None
    stdin: bytes | None = None
    # Each stands for a secret: its variable, and which of that variable's redactable parts.
    masks: tuple[tuple[str, str, int], ...] = ()

    def masked(self, secrets: Mapping[str, str]) -> ExecArguments:
        """Fit to be stored. The person meant the command to have these, so they can be put back."""
        parts = [
            (secret, name, place)
            for name, value in sorted(secrets.items())
            for place, secret in enumerate(redactable({name: value}))
        ]
        for secret, name, place in sorted(parts, key=lambda part: -len(part[0])):
            if self._holds(secret):
                numbered = (f"[redacted {number}]" for number in itertools.count(1))
                mask = next(itertools.filterfalse(self._holds, numbered))
                self = replace(self._with(secret, mask), masks=(*self.masks, (mask, name, place)))
        return self

    def unmasked(self, secrets: Mapping[str, str]) -> ExecArguments:
        for mask, name, place in reversed(self.masks):
            parts = redactable({name: secrets.get(name, "")})
            if place >= len(parts):
                raise ToolError(
                    f"Not run: it holds the value of {name}, which was lost in a crash. "
                    "Set that variable and run it again."
                )
            self = self._with(mask, parts[place])
        return self

    def _holds(self, text: str) -> bool:
        return any(text in word for word in self.argv) or os.fsencode(text) in (self.stdin or b"")

    def _with(self, old: str, new: str) -> ExecArguments:
        stdin = self.stdin and self.stdin.replace(os.fsencode(old), os.fsencode(new))
        return replace(self, argv=[word.replace(old, new) for word in self.argv], stdin=stdin)


class ExecPlan(Struct):
    label: str
    process: str


class Exec(Tool[ExecArguments, ExecPlan]):
    name = "exec"
    description = "Run a program."
    arguments = ExecArguments
    plan = ExecPlan
    kind = "command"

    async def prepare(self, call: Call, args: ExecArguments) -> ExecPlan:
        label = " ".join(args.argv)
        args = args.unmasked(call.session.secrets)
        launch = dataclasses.replace(
            commands.launch_for(call, args.argv, args.timeout),
            stdin=args.stdin,
            split_stderr=True,
            head_bytes=KEPT_BYTES,
        )
        call.prepared = await call.session.runtime.sandboxes.confine(
            call.session, launch, command=label, call=call, trusted=True
        )
        await call.session.workspace.begin_command(call, label)
        await call.session.runtime.sandboxes.before_start(call)
        return ExecPlan(label, call.key)

    async def perform(self, call: Call, plan: ExecPlan) -> Outcome:
        outcome = await commands.run_in_workspace(call, plan.label, keep=True)
        # A key's output is kept for good, since a repeat must get it again.
        if call.session.state.created.key is None and not call.session.state.running:
            commands.drop_once_stored(call, keep_output=True)
        return outcome

    def reclaim(self, call: Call, plan: ExecPlan) -> None:
        call.session.workspace.reclaim(call)

    async def examine(self, call: Call, plan: ExecPlan) -> Evidence:
        return await commands.examine_in_workspace(call, plan.label)


TOOL = Exec()
