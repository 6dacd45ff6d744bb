"""Tool calls as an editor shows them: a kind, places to follow, and differences."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from acp import schema

from outlast.display import describe_call, inert

Json = dict[str, Any]

_KINDS: dict[str, schema.ToolKind] = {
    "read": "read",
    "search": "search",
    "write": "edit",
    "edit": "edit",
    "delegate": "think",
    **dict.fromkeys(("shell", "check", "job", "terminal"), "execute"),
}
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def start(block: Json, root: str) -> schema.ToolCallStart:
    try:
        arguments = json.loads(block["arguments"])
    except ValueError, RecursionError:
        arguments = None
    given = arguments if isinstance(arguments, dict) else {}
    kind, places = _KINDS.get(block["name"], "other"), None
    if kind in ("read", "edit") and isinstance(path := given.get("path"), str):
        line = given.get("offset")
        places = [place(root, path, line if isinstance(line, int) and line > 0 else None)]
    if block["name"] == "write":
        kind = "delete" if given.get("delete") else "move" if given.get("rename_from") else kind
    title = describe_call(block["name"], block["arguments"], 200)
    return pending(block["id"], title, kind=kind, locations=places, raw_input=arguments)


def pending(call: str, title: str, **fields: Any) -> schema.ToolCallStart:
    return schema.ToolCallStart(
        session_update="tool_call", tool_call_id=call, title=title, status="pending", **fields
    )


def progress(call: str, **fields: Any) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call, **fields)


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def image_blocks(event: Json) -> list[schema.ImageContentBlock]:
    return [
        schema.ImageContentBlock(type="image", data=image["base64"], mime_type=image["media_type"])
        for image in event.get("images", ())
    ]


def finish(result: Json, root: str) -> schema.ToolCallProgress:
    hunks = list(_hunks(result.get("diff", ""), root))
    images = (
        schema.ContentToolCallContent(type="content", content=b) for b in image_blocks(result)
    )
    return progress(
        result["call"],
        status="failed" if result.get("failed") else "completed",
        content=[*(diff for diff, _ in hunks), verbatim(result["text"]), *images],
        locations=[place(root, diff.path, line) for diff, line in hunks] or None,
    )


def place(root: str, path: str, line: int | None = None) -> schema.ToolCallLocation:
    return schema.ToolCallLocation(path=os.path.normpath(os.path.join(root, path)), line=line)


def verbatim(text: str) -> schema.ContentToolCallContent:
    """Editors render Markdown, so output goes in a fence that it cannot close."""
    text = inert(text)
    fence = "`" * max([2, *map(len, re.findall("`+", text))]) + "`"
    block = text_block(f"{fence}\n{text}\n{fence}")
    return schema.ContentToolCallContent(type="content", content=block)


def _hunks(diff: str, root: str) -> Iterator[tuple[schema.FileEditToolCallContent, int]]:
    """ACP takes the old and the new text, so each hunk of a unified diff becomes such a pair."""
    lines = iter(line for line in diff.split("\n") if not line.startswith("\\"))
    old_name = new_name = ""
    for line in lines:
        if line.startswith("--- "):
            old_name, new_name = line[4:], next(lines, "")[4:]
        elif header := _HUNK.match(line):
            old, new = list[str](), list[str]()
            old_count, new_count = int(header[1] or 1), int(header[3] or 1)
            while len(old) < old_count or len(new) < new_count:
                if (mark := (body := next(lines, ""))[:1]) not in (" ", "-", "+"):
                    break  # a long difference is cut short
                old += [body[1:] + "\n"] * (mark != "+")
                new += [body[1:] + "\n"] * (mark != "-")
            path = place(root, (old_name if new_name == "/dev/null" else new_name)[2:]).path
            before = None if old_name == "/dev/null" else "".join(old)
            pair = schema.FileEditToolCallContent(
                type="diff", path=path, old_text=before, new_text="".join(new)
            )
            yield pair, max(int(header[2]), 1)
