"""A quiet workspace's runs, alone and beside each flood. Exits with 1 if anything misses its target."""

import argparse
import importlib
import resource
import sys
import traceback
from contextlib import AsyncExitStack
from pathlib import Path

import uvloop

from benchmarks import results
from benchmarks.neighbours import floods
from benchmarks.neighbours.scene import Scene
from benchmarks.testbed import Testbed, open_testbed
from tests.support.model_server import ModelServer

OPEN_FILES = 8192


async def measure(testbed: Testbed, name: str, output: Path) -> bool:
    try:
        async with AsyncExitStack() as stack:
            scene = Scene(testbed, stack, await stack.enter_async_context(ModelServer()))
            await importlib.import_module(f"{floods.__name__}.{name}").flood(scene)
            report = scene.report()
    except Exception as error:
        traceback.print_tb(error.__traceback__)
        print(f"MISS {name}: it broke off with {error!r:.500}", flush=True)
        return False
    results.record(output, name, report.figures())
    print(f"{'ok  ' if report.met else 'MISS'} {name}: {report}", flush=True)
    return report.met


async def main(names: list[str], output: Path) -> bool:
    async with open_testbed() as testbed:
        met = [await measure(testbed, name, output) for name in names]
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.neighbours", description=__doc__)
    parser.add_argument("floods", nargs="*", metavar="FLOOD", help=f"any of {', '.join(floods.NAMES)} (default: all)")
    parser.add_argument("--output", type=Path, default=results.FOLDER / "neighbours.json", metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.floods) - set(floods.NAMES):
        parser.error(f"no flood is called {', '.join(sorted(unknown))}; choose from {', '.join(floods.NAMES)}")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES if hard < 0 else min(OPEN_FILES, hard), hard))
    sys.exit(0 if uvloop.run(main(options.floods or floods.NAMES, options.output)) else 1)
