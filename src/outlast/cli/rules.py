"""`rules`."""

import argparse
import os

from outlast.cli import options
from outlast.client.connection import Connection
from outlast.display import literal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def define_rules(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", prog=parser.prog)
    listing = actions.add_parser("list", aliases=["ls"], help="show the rules (the default)")
    adding = actions.add_parser("add", help="allow something before it is asked for")
    adding.add_argument("kind", choices=("command", "prefix", "path", "domain"))
    adding.add_argument("subject", help="quote a command as one word")
    removing = actions.add_parser("remove", aliases=["rm"], help="be asked again")
    removing.add_argument("ids", nargs="+", metavar="ID")
    # An option may come before the action or after it, so neither place has a default.
    for each in (parser, listing, adding, removing):
        each.argument_default = argparse.SUPPRESS
        options.add_json(each)
        if each is not removing:
            each.add_argument("-C", dest="folder", metavar="DIR", help="this folder's project")
        if each in (parser, listing):
            each.add_argument("-a", "--all", action="store_true", help="every project's")


def run_rules(args: argparse.Namespace) -> int:
    """List, add and remove what this project's sessions may do without asking.

    outlast rules
    outlast rules add domain example.org
    outlast rules add prefix "npm test"
    outlast rules remove 3f9a1c07be
    """
    given = vars(args)
    folder = options.folder(given.get("folder", "."))
    with Connection() as connection:
        if args.action == "add":
            subject = options.folder(args.subject) if args.kind == "path" else args.subject
            rule = connection.call("rules.add", workspace=folder, kind=args.kind, subject=subject)
            heading, rules = "Added", [rule]
        elif args.action in ("remove", "rm"):
            heading, rules = "Removed", connection.call("rules.remove", ids=args.ids)
        elif os.path.exists(connection.home.journal):
            heading = ""
            rules = connection.call("rules.list", workspace=None if "all" in given else folder)
        else:
            heading, rules = "", []
    if "json" in given:
        options.print_json(rules)
    elif rules:
        _print(rules, heading)
    else:
        print("No rules. `outlast approve S --remember` makes one.")
    return 0


def _print(rules: list[dict[str, Any]], heading: str) -> None:
    project = None
    for rule in rules:
        if rule["project"] != project:
            project = rule["project"]
            print(f"{heading} in {literal(project)}:" if heading else literal(project))
        subject = literal(rule["subject"]).replace("\n", "\\n")
        print(f"  {rule['id']}  {rule['kind']:<7}  {subject}")
