"""`demo`."""

import argparse
import sys
from typing import Any

from outlast.cli.colour import Painter
from outlast.cli.transcript import Transcript
from outlast.errors import OutlastError


def define_demo(parser: argparse.ArgumentParser) -> None:
    pass


def run_demo(args: argparse.Namespace) -> int:
    """Two scripted agents fix one file and mail each other, while their host is killed.

    It needs no key, works in a temporary folder, and leaves nothing behind.
    """
    from outlast.demo.stage import perform

    paint = Painter(sys.stdout)
    transcripts: dict[str, Transcript] = {}

    def show(name: str, event: dict[str, Any]) -> None:
        if event["type"] != "result" or event["tool"] not in ("send", "team"):
            for line in transcripts.setdefault(name, Transcript(paint)).lines(event):
                print(paint("dim", f"{name:>5} │ ") + line, flush=True)

    try:
        findings = perform(lambda text: print(paint("yellow", text), flush=True), show)
    except TimeoutError:
        raise OutlastError("The demo did not finish. `outlast doctor` may show why.") from None
    print()
    for held, text in findings:
        print(paint("green", "ok    ") if held else paint("red", "WRONG "), text)
    return 0 if all(held for held, _ in findings) else 1
