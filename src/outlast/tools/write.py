"""`write`: create, replace, rename or delete a file."""

from typing import Annotated

from msgspec import Meta

from outlast.errors import ToolError
from outlast.tools.base import Arguments, Call
from outlast.workspace.file_tool import FileTool, Plan
from outlast.workspace.paths import for_writing


class WriteArguments(Arguments):
    path: str
    content: str | None = None
    rename_from: Annotated[str, Meta(description="Instead of content: move this file to path")] = ""
    delete: Annotated[bool, Meta(description="Instead of content: delete the file")] = False


class Write(FileTool[WriteArguments]):
    name = "write"
    description = (
        "Create a file, with its folders, or replace one that you have read. Others' changes "
        "since your read are merged in. For part of a file, use edit."
    )
    arguments = WriteArguments

    async def prepare(self, call: Call, args: WriteArguments) -> Plan:
        content = args.content
        asked = sum(map(bool, (content, args.rename_from, args.delete)))
        if asked > 1 or (asked == 0 and content is None):
            raise ToolError("Give exactly one of `content`, `rename_from` and `delete`.")
        path = for_writing(
            call.session, args.path, follow=not (args.delete or args.rename_from)
        ).path
        if args.delete:
            return await self.draw_up(call, lambda writer: writer.delete(path))
        if args.rename_from:
            source = for_writing(call.session, args.rename_from, follow=False).path
            return await self.draw_up(call, lambda writer: writer.rename(source, path))
        return await self.draw_up(call, lambda writer: writer.write(path, content or ""))


TOOL = Write()
