"""Tool calls as an editor shows them: a kind, places to follow, and differences."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

import acp
from acp import schema

from outlast.display import describe_call, inert

Json = dict[str, Any]
Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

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
    except (ValueError, RecursionError):
        arguments = None
    given = arguments if isinstance(arguments, dict) else {}
    kind, places = _KINDS.get(block["name"], "other"), None
    if kind in ("read", "edit") and isinstance(path := given.get("path"), str):
        line = given.get("offset")
        places = [place(root, path, line if isinstance(line, int) and line > 0 else None)]
    if block["name"] == "write":
        kind = "delete" if given.get("delete") else "move" if given.get("rename_from") else kind
    title = describe_call(block["name"], block["arguments"], 200)
    return acp.start_tool_call(
        block["id"], title, kind=kind, status="pending", locations=places, raw_input=arguments
    )


def finish(result: Json, root: str) -> schema.ToolCallProgress:
    hunks = list(_hunks(result.get("diff", ""), root))
    images = (
        acp.tool_content(acp.image_block(image["base64"], image["media_type"]))
        for image in result.get("images", ())
    )
    return acp.update_tool_call(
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
    return acp.tool_content(acp.text_block(f"{fence}\n{text}\n{fence}"))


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
            yield acp.tool_diff_content(path, "".join(new), before), max(int(header[2]), 1)
