"""Runs the contests in rounds, then what Outlast does alone, and prints the tables as Markdown."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import commands
import report
from contenders import CACHE, Outlast, make_repository
from contests import CONTESTS, sandboxed
from server import Server

SUITES = ("terminal", "workspace", "check", "interfaces", "console")  # programs beside this one
PARTS = (*CONTESTS, "large_folder", "commands", *SUITES)


def compete(parts, rounds, server, project):
    """Each figure's values, by contender. They take turns, so that drift touches all alike."""
    figures = defaultdict(lambda: defaultdict(list))
    for name in filter(CONTESTS.__contains__, parts):
        contest, entrants = CONTESTS[name]
        print(name, file=sys.stderr)
        for entrant in entrants * (1 if name == "kill" else rounds):
            with entrant(server, project) as contender:
                for figure, value in contest(contender).items():
                    figures[figure][entrant.name].append(value)
    if "large_folder" in parts:
        large = project.with_name("large")
        make_repository(large, 50_000)
        for _ in range(rounds):
            with Outlast(server, large) as outlast:
                step_ms = sandboxed(outlast)["sandboxed_shell_ms"]
            figures["sandboxed_50000_files_ms"][Outlast.name].append(step_ms)
    return figures


def alone(parts, server, project):
    if "commands" in parts:
        yield "commands", commands.measure(server, project)
    for name in filter(SUITES.__contains__, parts):
        program = [sys.executable, Path(__file__).with_name(f"{name}.py")]
        yield name, json.loads(subprocess.run(program, stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(prog="benchmarks/run", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    parts, server = args.parts or PARTS, Server()
    with tempfile.TemporaryDirectory(
        dir=CACHE
    ) as folder:  # /tmp may be memory, where fsync is free
        project = Path(folder, "project")
        make_repository(project)
        if figures := compete(parts, args.rounds, server, project):
            print(report.comparison(figures), report.targets(figures), sep="\n\n", flush=True)
            if args.chart:
                args.chart.write_text(report.chart(figures), encoding="utf-8")
        for name, single in alone(parts, server, project):
            print("", report.listing(name, single), sep="\n", flush=True)


main()
