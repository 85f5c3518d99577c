"""Keeps a stack on loopback under a steady, mixed load. Exits with 1 if a visit fails or a gauge keeps rising."""

import argparse
import sys
from pathlib import Path

import uvloop

from benchmarks import results
from benchmarks.soak import levels
from benchmarks.soak.load import soak

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    parser.add_argument("--pace", type=float, default=3, help="visits a second (default: %(default)s)")
    parser.add_argument("--output", type=Path, default=results.FOLDER / "soak.json", metavar="FILE")
    options = parser.parse_args()
    if options.minutes < 1 or options.pace <= 0:
        parser.error("--minutes must be at least 1, and --pace above 0")
    figures = uvloop.run(soak(options.minutes, options.pace))
    results.record(options.output, "soak", figures)
    print(levels.summary(figures), levels.levels_table(figures), sep="\n\n")
    sys.exit(not levels.passed(figures))
