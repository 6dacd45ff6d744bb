"""`config` and `trust`."""

import argparse
import json
import os
import sys

from outlast.cli import options
from outlast.display import inert, literal
from outlast.errors import UsageError
from outlast.home import Home


def define_config(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(act=_report, action="show", name=None, values=[])
    parser.set_defaults(folder=".", project=False, forget=False)
    _add_folder(parser)
    options.add_json(parser)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")

    def add(
        name: str, act: object, summary: str, *, reports: bool = True
    ) -> argparse.ArgumentParser:
        action = actions.add_parser(
            name,
            help=summary,
            description=summary,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,  # or it would undo an option given before it
        )
        action.set_defaults(act=act)
        if reports:
            _add_folder(action)
            options.add_json(action)
        return action

    add("show", _report, "every setting, and where its value comes from")
    add("get", _report, "one setting, or one table").add_argument("name", metavar="NAME")
    setting = add("set", _change, "change a setting; the file's comments are kept")
    unsetting = add("unset", _change, "go back to the default")
    for action in (setting, unsetting):
        action.add_argument("name", metavar="NAME")
        action.add_argument("--project", action="store_true", help="change the project's file")
    setting.add_argument("values", nargs="+", metavar="VALUE", help="several make a list")
    key = add("key", _key, "put a key, typed or piped in, in the OS keyring", reports=False)
    key.add_argument("name", metavar="PROVIDER")
    key.add_argument("values", nargs="*", help=argparse.SUPPRESS)
    key.add_argument("--forget", action="store_true", help="remove the stored key")
    add("instructions", _instructions, "what a session here is told from AGENTS.md and skills")


def run_config(args: argparse.Namespace) -> int:
    """Read and change settings, and store keys.

    Examples:
      outlast config set model anthropic:claude-sonnet-5-6
      outlast config set sandbox.domains example.org '*.example.com'
      outlast config set --project sandbox.hidden .env
      outlast config key anthropic
    """
    args.act(Home(), _workspace(args), args)
    return 0


def _report(home: Home, workspace: str, args: argparse.Namespace) -> None:
    from outlast.config import editing

    settings = editing.settings_in_force(home, workspace, args.name)
    if args.action == "get":
        value = editing.value_in_force(home, workspace, args.name)
        if args.json:
            options.print_json(value)
            return
        if not isinstance(value, dict):
            print(inert(value if isinstance(value, str) else "" if value is None else _toml(value)))
            return
    if args.json:
        options.print_json({s.key: {"value": s.value, "source": s.source} for s in settings})
        return
    for setting in settings:
        if setting.value is None:
            print(inert(f"# {setting.key} is not set"))
        else:
            print(inert(f"{setting.key + ' = ' + _toml(setting.value):<48}  # {setting.source}"))


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _change(home: Home, workspace: str, args: argparse.Namespace) -> None:
    from outlast.config import editing, validation

    key = validation.split_key(args.name)
    path = editing.project_file(home, workspace) if args.project else home.config
    value = editing.parse_value(key, args.values) if args.action == "set" else None
    editing.change(path, key, value, project=args.project)
    if args.json:
        options.print_json({"key": args.name, "value": value, "file": path})
    if value is not None and (note := editing.overruled(home, workspace, key, value)):
        print(inert(note), file=sys.stderr)


def _instructions(home: Home, workspace: str, args: argparse.Namespace) -> None:
    from outlast.agent.instructions import survey_instructions

    text, problems = survey_instructions(home, workspace, os.environ)
    if args.json:
        options.print_json({"text": text, "problems": problems})
        return
    print(inert(text) or "There is no AGENTS.md, CLAUDE.md or skill for this folder.")
    for problem in problems:
        print(inert(problem), file=sys.stderr)


def _key(home: Home, _: str, args: argparse.Namespace) -> None:
    import getpass

    from outlast.client import keys

    if args.values:
        raise UsageError(
            "A key on the command line stays in your history. Leave it out, and type it."
        )
    variable, base_url = keys.key_place(home, args.name, os.environ)
    if args.forget:
        was_stored = keys.forget_key(variable, base_url)
        print(f"Removed the key for {base_url}." if was_stored else "No key was stored.")
        return
    keys.require_keyring(variable)
    try:
        typed = sys.stdin.isatty()
        key = getpass.getpass(f"Key for {base_url} (not shown): ") if typed else input()
    except EOFError, UnicodeDecodeError:
        key = ""
    keys.store_key(variable, base_url, key)
    keys.require_key(home, args.name, os.environ)
    print(f"Stored. It is used for {base_url} whenever {variable} is not set.")


def define_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="SERVER", help="only these")
    parser.set_defaults(folder=".")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("-y", "--yes", action="store_true", help="trust them without asking")
    choice.add_argument("--revoke", action="store_true", help="stop trusting them")
    choice.add_argument("--list", action="store_true", help="show them, and change nothing")
    _add_folder(parser)
    options.add_json(parser, "print JSON, and ask nothing")


def run_trust(args: argparse.Namespace) -> int:
    """Show the MCP servers that this project's .mcp.json names, and ask which may start.

    An answer holds for all of the project's sessions, until that server's definition changes.

    Examples:
      outlast trust
      outlast trust --yes github
      outlast trust --revoke
    """
    from outlast.client.connection import Connection

    folder, unanswered = _workspace(args), False
    with Connection() as connection:
        found = connection.call("extensions.servers", folder=folder)
        for server in _chosen(found["servers"], args.names):
            if not args.json:
                print(literal(f"{server['name']} ({server['standing']}; {server['file']})"))
                print("  " + literal(server["does"]).replace("\n", "\\n"), flush=True)
            settled = ("yours", "refused" if args.revoke else "trusted")
            if args.list or server["standing"] in settled:
                continue
            if (trusted := _answer(args)) is None:
                unanswered = True
                continue
            connection.call(
                "extensions.judge", folder=folder, digest=server["digest"], trusted=trusted
            )
            server["standing"] = "trusted" if trusted else "refused"
            if not args.json:
                print(f"  Now {server['standing']}.")
    if args.json:
        options.print_json(found)
        return 2 if found["problems"] else 0
    for problem in found["problems"]:
        print(inert(problem), file=sys.stderr)
    if not (found["servers"] or found["problems"]):
        print("This folder has no MCP servers. They are read from .mcp.json.")
    if unanswered:
        print("There is no terminal to ask on. To trust them, add --yes.", file=sys.stderr)
    return 2 if found["problems"] else 3 if unanswered else 0


def _chosen(servers: list[dict[str, str]], names: list[str]) -> list[dict[str, str]]:
    known = [server["name"] for server in servers]
    for name in names:
        if name not in known:
            raise UsageError(f"There is no MCP server {name!r} here. See `outlast trust --list`.")
    return [server for server in servers if not names or server["name"] in names]


def _answer(args: argparse.Namespace) -> bool | None:
    if args.yes or args.revoke:
        return bool(args.yes)
    if args.json or not sys.stdin.isatty():
        return None
    try:
        return input("  Let it start? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return None


def _add_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-C", dest="folder", metavar="DIR", help="the project's folder")


def _workspace(args: argparse.Namespace) -> str:
    if not os.path.isdir(folder := options.folder(args.folder)):
        raise UsageError(f"{folder} is not a folder.")
    return os.path.realpath(folder)
