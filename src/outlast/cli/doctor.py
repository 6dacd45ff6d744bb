"""`doctor`."""

import argparse
import sys

from outlast import __version__
from outlast.cli import options
from outlast.cli.colour import Painter
from outlast.display import inert
from outlast.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from outlast.doctor.findings import Finding

_COLOURS = {"working": "green", "weakened": "yellow", "unavailable": "yellow"}
_NAME_WIDTH, _STATUS_WIDTH = 22, 13


def define_doctor(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--verify", action="store_true", help="look for damage in the home")
    instead.add_argument("--backup", metavar="DIR", help="copy the home to a new folder")


def run_doctor(args: argparse.Namespace) -> int:
    """Try each capability, and say whether it is working, weakened or unavailable.

    It changes nothing and starts no host. It exits with 1 if something that sessions need is
    unavailable, or if --verify finds damage.

      outlast doctor --verify
    """
    home = Home()
    if args.verify:
        return _verify(home, args.json)
    if args.backup is not None:
        return _back_up(home, options.folder(args.backup), args.json)
    from outlast.doctor.report import examine

    findings = examine(home, options.folder("."))
    is_ready = not any(finding.blocks for finding in findings)
    if args.json:
        facts = {"ok": is_ready, "version": __version__, "platform": sys.platform}
        options.print_json(facts | {"capabilities": list(map(_fields, findings))})
    else:
        _show(findings)
    return 0 if is_ready else 1


def _fields(finding: Finding) -> dict[str, object]:
    from outlast.doctor.support import support_here

    support = support_here(finding.name)
    return finding._asdict() | (support._asdict() if support else {})


def _show(findings: list[Finding]) -> None:
    import shutil

    from outlast.doctor.support import CAVEATS, support_here

    paint = Painter(sys.stdout)
    indent = " " * (_NAME_WIDTH + _STATUS_WIDTH)
    width = max(shutil.get_terminal_size((100, 24)).columns - len(indent), 30)
    print(f"Outlast {__version__}, Python {sys.version.split()[0]}, {sys.platform}\n")
    for finding in findings:
        support = support_here(finding.name)
        text = finding.detail or (support.mechanism if support else "defaults")
        paragraphs = inert(text + (f"\nFix: {finding.fix}" if finding.fix else "")).splitlines()
        lines = [line for paragraph in paragraphs for line in _wrap(paragraph, width)]
        colour = "red" if finding.blocks else _COLOURS[finding.status]
        status = paint(colour, finding.status.ljust(_STATUS_WIDTH))
        print(finding.name.ljust(_NAME_WIDTH) + status + f"\n{indent}".join(lines))
    if caveat := CAVEATS.get(sys.platform):
        print(f"\n{caveat}")
    if blocking := ", ".join(finding.name for finding in findings if finding.blocks):
        print(f"\nMend this before you start a session: {blocking}.")


def _wrap(paragraph: str, width: int) -> list[str]:
    import textwrap

    if paragraph.startswith(" "):  # a command, which must stay whole to be copied
        return [paragraph]
    return textwrap.wrap(paragraph, width, break_long_words=False, break_on_hyphens=False)


def _verify(home: Home, as_json: bool) -> int:
    from outlast.journal.upkeep import verify_home

    problems = verify_home(home)
    if as_json:
        options.print_json({"ok": not problems, "problems": problems})
    else:
        print(inert("\n".join(problems) or f"No damage found in {home.path}."))
    return 1 if problems else 0


def _back_up(home: Home, target: str, as_json: bool) -> int:
    from outlast.journal.upkeep import back_up_home

    back_up_home(home, target)
    if as_json:
        options.print_json({"backup": target})
    else:
        print(inert(f"Copied to {target}. To use the copy, set OUTLAST_HOME to it."))
    return 0
