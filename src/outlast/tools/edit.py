"""`edit`: replace exact text in a file, and change no other byte."""

from typing import Annotated

from msgspec import Meta

from outlast.errors import ToolError
from outlast.tools.base import Arguments, Call
from outlast.workspace.file_tool import FileTool, Plan
from outlast.workspace.paths import for_writing


class EditArguments(Arguments):
    path: str
    old: str
    new: str
    all: Annotated[bool, Meta(description="Replace every match")] = False


class Edit(FileTool[EditArguments]):
    name = "edit"
    description = (
        "Replace the text `old` with `new` in a file. `old` must match exactly, whitespace "
        "included, in one place. The file's encoding and line endings are kept."
    )
    arguments = EditArguments

    async def prepare(self, call: Call, args: EditArguments) -> Plan:
        if not args.old:
            raise ToolError("`old` is empty. Give the text to replace, or use `write`.")
        if args.old == args.new:
            raise ToolError("`old` and `new` are the same. Give the text that you want as `new`.")
        path = for_writing(call.session, args.path).path
        return await self.draw_up(call, lambda to: to.edit(path, args.old, args.new, args.all))


TOOL = Edit()
