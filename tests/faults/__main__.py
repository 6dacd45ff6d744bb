"""The long runs: python tests/faults sweep | chaos | soak | fixture"""

import argparse
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from faults import sweep
from faults.scenes import SCENES


def run_sweep(folder, args):
    trials = list(map(sweep.Trial.parse, args.trial)) or sweep.plan(
        folder / "rehearsal", args.scene or SCENES, args.blow or sweep.BLOWS, args.seed
    )
    trials = trials[args.part[0] - 1 :: args.part[1]]
    print(f"{len(trials)} trials", flush=True)
    totals, points = Counter(), set()
    for trial, take in sweep.run(folder, trials):
        totals[trial.blow if take.struck else "not reached"] += 1
        totals.update(strikes=len(take.struck), parks=len(take.parks), broken=bool(take.broken))
        points.update(take.struck)
        if take.broken:
            print(f"{trial} in {take.root}, struck at {take.struck}", flush=True)
            print(*(f"  {each}" for each in take.broken), sep="\n", flush=True)
    print({**totals, "points": len(points)})
    return totals["broken"]


def main():
    parser = argparse.ArgumentParser(prog="python tests/faults")
    runs = parser.add_subparsers(required=True)
    options = runs.add_parser("sweep", help="strike every scene at every fault point")
    options.add_argument("trial", nargs="*", help="only these, as a failure prints them")
    options.add_argument("--scene", action="append", choices=SCENES)
    options.add_argument("--blow", action="append", choices=sweep.BLOWS)
    options.add_argument("--part", nargs=2, type=int, default=(1, 1), metavar=("N", "OF"))
    options.add_argument("--seed", type=int, default=0)
    options.set_defaults(run=run_sweep)
    args = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="outlast-faults-")), time.monotonic()
    failed = args.run(folder, args)
    print(f"{time.monotonic() - began:.0f} s.", f"Failed: see {folder}" if failed else "Passed.")
    if not failed:
        shutil.rmtree(folder)
    return bool(failed)


sys.exit(main())
