"""The provider serves four calls at once and refuses the rest with 429. One workspace starts 80 runs."""

import asyncio
import random
from typing import Any

from benchmarks.neighbours.quiet import QuietWorkspace
from benchmarks.neighbours.scene import Scene
from tests.support.model_server import Fail
from tests.support.runs import Api

RUNS = 80
AT_ONCE = 4
REPLY_SECONDS = (0.4, 0.8)


async def flood(scene: Scene) -> None:
    await scene.start()
    places, chance = asyncio.Semaphore(AT_ONCE), random.Random(0)

    async def serve(_: Any) -> str | Fail:
        if places.locked():
            return Fail(429)
        async with places:
            await asyncio.sleep(chance.uniform(*REPLY_SECONDS))
        return "Done."

    scene.quiet = QuietWorkspace(scene.quiet.tenant, scene.model.script(serve).task)
    scene.quiet.interval_seconds = 1
    api, batch = Api((await scene.tenant()).http), scene.model.script(serve)
    await api.agent()
    async with scene.beside():
        runs = await asyncio.gather(*(api.run(batch) for _ in range(RUNS)))
    scene.expect("runs that succeeded", sum(run["status"] == "succeeded" for run in runs), at_least=RUNS)
    scene.expect("calls refused", len(batch.requests) - RUNS)
