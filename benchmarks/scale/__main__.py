"""How much one machine holds. Each scenario starts a stack of its own, on loopback."""

import argparse
import json
import resource
import time
from pathlib import Path

import uvloop

from benchmarks import results
from benchmarks.scale import idle, readers, stored, streams, suspended, waiting
from benchmarks.scale.tables import suspended_table, targets_table
from benchmarks.testbed import open_testbed

SCENARIOS = {
    "idle": idle,
    "waiting": waiting,
    "streams": streams,
    "readers": readers,
    "stored": stored,
    "suspended": suspended,
}
OPEN_FILES = 8192


async def main(names: list[str], output: Path, suspended_runs: int) -> None:
    sitting = {}
    async with open_testbed() as testbed:
        for name in names:
            print(f"Measuring {name}", flush=True)
            started = time.monotonic()
            sizes = {"runs": suspended_runs} if name == "suspended" else {}
            sitting[name] = await SCENARIOS[name].measure(testbed, **sizes)
            results.record(output, name, sitting[name])
            rounded = json.loads(json.dumps(sitting[name]), parse_float=lambda text: round(float(text), 3))
            print(f"  in {time.monotonic() - started:.0f} s: {json.dumps(rounded)}", flush=True)
    if figures := sitting.pop("suspended", None):
        print(f"\n{suspended_table(figures)}")
    if sitting:
        print(f"\n{targets_table(sitting)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument(
        "scenarios", nargs="*", metavar="SCENARIO", help=f"any of {', '.join(SCENARIOS)} (default: all)"
    )
    parser.add_argument("--output", type=Path, default=results.FOLDER / "scale.json", metavar="FILE")
    parser.add_argument("--suspended-runs", type=int, default=suspended.RUNS, metavar="N", help="default: %(default)s")
    options = parser.parse_args()
    if options.suspended_runs < 1:
        parser.error("--suspended-runs must be at least 1")
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario is called {', '.join(sorted(unknown))}; choose from {', '.join(SCENARIOS)}")
    # Each stream is a socket here and in the gateway, which inherits the limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < OPEN_FILES:
        parser.error(f"this needs {OPEN_FILES} open files, and the hard limit (ulimit -Hn) is {hard}")
    if 0 <= soft < OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, hard))
    uvloop.run(main(options.scenarios or list(SCENARIOS), options.output, options.suspended_runs))
