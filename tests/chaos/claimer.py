"""A tenant's process that claims the calls of an agent's served tools. Some it carries out and then abandons."""

import asyncio

CLAIM = {"waitSeconds": 10, "limit": 3}


async def serve(caller, answerer, agent):
    """Until it is cancelled."""
    async with asyncio.TaskGroup() as group:
        while (response := await caller.send("POST", "/waits/claim", json={"agent": agent, **CLAIM})).is_success:
            for wait in response.json()["items"]:
                group.create_task(answerer.carry_out(wait, wait["context"]))
