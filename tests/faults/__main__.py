"""The long runs: python tests/faults sweep | chaos | soak | fixture"""

import argparse
import shutil
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from faults import chaos, fixture, soak, sweep
from faults.scenes import SCENES


def run_sweep(folder, args):
    trials = list(map(sweep.Trial.parse, args.trial)) or sweep.plan(
        folder / "rehearsal",
        args.scene or SCENES,
        args.blow or sweep.BLOWS,
        args.seed,
        sweep.BLOWS if args.every_pass else ["kill"],
    )
    # By name, since two rehearsals may differ by a pass.
    part, parts = args.part
    trials = [
        t
        for t in trials
        if zlib.crc32(str((t.scene, t.point, t.blow)).encode()) % parts == part - 1
    ]
    print(f"{len(trials)} trials")
    totals, points = Counter(), set()
    for done, (trial, take) in enumerate(sweep.run(folder, trials), 1):
        if done % 100 == 0:
            print(f"{done} done")
        totals[trial.blow if take.struck else "not reached"] += 1
        totals.update(strikes=len(take.struck), parks=len(take.parks), broken=bool(take.broken))
        points.update(take.struck)
        if take.broken:
            print(f"{trial} in {take.root}, struck at {take.struck}")
            print(*(f"  {each}" for each in take.broken), sep="\n")
    print({**totals, "points": len(points)}, *sorted(points))
    return totals["broken"]


def run_chaos(folder, args):
    take, figures = chaos.run(folder, args.kills, args.seed)
    print(*take.broken[:20], figures, sep="\n")
    return take.broken


def run_soak(folder, args):
    samples = soak.run(folder, seconds=args.minutes * 60, pause_s=args.pause, show=print)
    print(*(faults := soak.growth(samples)), sep="\n")
    return faults


def run_fixture(folder, args):
    print(fixture.make())


def main():
    parser = argparse.ArgumentParser(prog="python tests/faults")
    runs = parser.add_subparsers(required=True)
    options = runs.add_parser("sweep", help="strike every scene at every fault point")
    options.add_argument("trial", nargs="*", help="only these, as a failure prints them")
    options.add_argument("--scene", action="append", choices=SCENES)
    options.add_argument("--blow", action="append", choices=sweep.BLOWS)
    options.add_argument("--every-pass", action="store_true", help="for every blow, not only kill")
    options.add_argument("--part", nargs=2, type=int, default=(1, 1), metavar=("N", "OF"))
    options.add_argument("--seed", type=int, default=0)
    options.set_defaults(run=run_sweep)
    options = runs.add_parser("chaos", help="kill at random while eight sessions share a folder")
    options.add_argument("--kills", type=int, default=1000)
    options.add_argument("--seed", type=int, default=0)
    options.set_defaults(run=run_chaos)
    options = runs.add_parser("soak", help="keep five sessions busy, and watch what grows")
    options.add_argument("--minutes", type=float, default=20)
    options.add_argument("--pause", type=float, default=0.5, help="seconds between rounds")
    options.set_defaults(run=run_soak)
    options = runs.add_parser("fixture", help="keep a home made by this version in tests/fixtures")
    options.set_defaults(run=run_fixture)
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    folder, began = Path(tempfile.mkdtemp(prefix="outlast-faults-")), time.monotonic()
    failed = args.run(folder, args)
    print(f"{time.monotonic() - began:.0f} s.", f"Failed: see {folder}" if failed else "Passed.")
    if not failed:
        shutil.rmtree(folder)
    return bool(failed)


sys.exit(main())
