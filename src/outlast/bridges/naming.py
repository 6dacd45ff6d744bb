"""Sessions are named after the program that brings them."""

import re


def name_for(program: str, default: str) -> str:
    """From "Claude Code" comes claude-code, and from "codex-mcp-client" comes codex."""
    words = re.findall(r"[a-z0-9]+", program[:200].lower())
    plain = [
        word for word in words if word not in ("mcp", "acp", "client", "cli", "user", "parent")
    ]
    return "-".join(plain)[:40].rstrip("-") or default
