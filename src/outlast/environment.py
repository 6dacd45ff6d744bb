"""Which of a client's variables are secrets. Those stay in memory, and reach no command unasked."""

import os
import re
from collections.abc import Collection, Mapping

# An editor's MCP servers, in the form of `.mcp.json`. They may hold keys, and so travel as one.
EDITOR_SERVERS = "OUTLAST_SECRET_MCP_SERVERS"
# Matched against the name in upper case, with `_` between its words.
_SECRET_NAME = (
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTHORIZATION)\d*(_|$)"
    r"|(API|ACCESS|PRIVATE|SECRET|SIGNING|LICENSE|MASTER|ENCRYPTION)_?KEYS?\d*(_|$)"
    r"|^(KEY|PASS)$|_(KEYS?|PASS|PWD|PW|PAT|AUTH|CREDS|DSN|JWT|COOKIE|BEARER)_?\d*$"
    r"|(^|_)(WEBHOOK(_URL)?|CONNECTION_?STRING|AUTH_CONFIG|OTLP_(\w+_)?HEADERS|CUSTOM_HEADERS)$"
    r"|^(SSHPASS|BW_SESSION|OP_SESSION_\w+|SECRET\w*)$"
)
_ORDINARY_NAME = (
    r"^GIT_CONFIG_KEY_\d+$|^STARSHIP_SESSION_KEY$|_PUBLIC_KEY$"
    r"|_(DIR|LIMIT|COUNT|LENGTH|TTL|TIMEOUT|ENABLED)$"
)
# Each names an agent or a socket that acts for the user: whoever has it needs no key.
_ACCESS = frozenset({
    "DBUS_SESSION_BUS_ADDRESS", "GNOME_KEYRING_CONTROL", "GPG_AGENT_INFO", "I3SOCK",
    "KITTY_LISTEN_ON", "NVIM", "NVIM_LISTEN_ADDRESS", "SSH_AGENT_PID", "SSH_AUTH_SOCK", "STY",
    "SWAYSOCK", "TMUX", "VSCODE_GIT_IPC_HANDLE", "VSCODE_IPC_HOOK", "VSCODE_IPC_HOOK_CLI",
    "WEZTERM_UNIX_SOCKET", "ZELLIJ_SESSION_NAME",
})  # fmt: skip
# Group 1, where there is one, is the secret part, which may also be printed alone.
_SECRET_VALUES = (
    r"://[^/\s:@]*:([^/\s]+)@",
    r"https?://([\w.-]{20,})@",
    r"[?&](?:key|access_token)=([^&\s]+)",
    r"(?i:\b(?:password|pwd|token|api_?key|accountkey|secret|sig)=)([^&;\s]+)",
    r"(?i:\b(?:bearer|authorization: *\w+) +)([\w.~+/=-]{12,})",
    r"(?<![\w/\\.-])((?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza)[\w-]{20,})",
    r"-----BEGIN [A-Z ]*PRIVATE KEY",
)
_SECRET_VALUE = "|".join(_SECRET_VALUES)
_SWITCHES = ("true", "false", "yes", "no", "on", "off", "0", "1")
_SHORTEST_REDACTED = 8


def is_secret(name: str, value: str) -> bool:
    words = name.upper().replace("-", "_").replace(".", "_")
    if words in _ACCESS or re.search(_SECRET_VALUE, value):
        return True
    if value.lower() in _SWITCHES and not re.search("KEY|PASS", words):  # as in DISABLE_AUTH=1
        return False
    return bool(re.search(_SECRET_NAME, words)) and not re.search(_ORDINARY_NAME, words)


def split_environment(
    env: Mapping[str, str], also_secret: Collection[str] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    """Returns (public, secrets). `also_secret` names variables that are known to hold keys."""
    public: dict[str, str] = {}
    secrets: dict[str, str] = {}
    for name, value in env.items():
        if name in also_secret or is_secret(name, value):
            secrets[name] = value
            # Git refuses to run when one of its numbered settings is missing.
            if name.startswith("GIT_CONFIG_KEY_"):
                public[name] = "outlast.withheld"
            elif name.startswith("GIT_CONFIG_VALUE_"):
                public[name] = ""
        else:
            public[name] = value
    return public, secrets


def redactable(secrets: Mapping[str, str]) -> tuple[str, ...]:
    """The values to remove from output, longest first.

    Words such as `true` or `postgres`, and paths, are left out: removing them would garble
    ordinary output and hide nothing.
    """
    found: set[str] = set()
    for name, value in secrets.items():
        if name.upper() in _ACCESS:
            continue
        found.add(value.strip())
        found.update(
            part for match in re.finditer(_SECRET_VALUE, value) for part in match.groups("")
        )
    return tuple(sorted(filter(_is_distinctive, found), key=lambda text: (-len(text), text)))


def _is_distinctive(value: str) -> bool:
    is_word = value.isalpha() and len(value) < 14 and (value.islower() or value.isupper())
    is_path = os.path.isabs(value) and os.path.exists(value)
    return len(value) >= _SHORTEST_REDACTED and not (is_word or is_path)
