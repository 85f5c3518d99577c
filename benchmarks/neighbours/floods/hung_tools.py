"""Three workspaces each start 90 runs whose tool call hangs."""

import asyncio

from benchmarks.neighbours.scene import Scene
from tests.support.model_server import Call
from tests.support.runs import Api, ok
from tests.support.tool_server import ToolServer

WORKSPACES = 3
RUNS_EACH = 90
SLOTS = 200
HANG_SECONDS = 10


async def flood(scene: Scene) -> None:
    await scene.start()
    shop, script = await scene.enter(ToolServer()), scene.model.script(Call("shop__lookup"), "Done.")
    release, noisy = shop.hold("lookup"), [Api((await scene.tenant()).http) for _ in range(WORKSPACES)]
    for api in noisy:
        ok(await api.http.put("/mcp-servers/shop", json=shop.registration()))
        await api.agent(tools=["shop__lookup"])
    async with scene.beside():
        started = [(api, await api.start(script)) for api in noisy for _ in range(RUNS_EACH)]
        await shop.next_call("lookup", SLOTS)
        await asyncio.sleep(HANG_SECONDS)
        hung = len(shop.calls)
    release.set()
    runs = [await api.wait(run) for api, run in started]
    scene.expect("calls that hung", hung, at_least=SLOTS)
    scene.expect("runs that succeeded", sum(run["status"] == "succeeded" for run in runs), at_least=len(started))
