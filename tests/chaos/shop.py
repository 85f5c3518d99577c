"""The tenants' tools. Each logs its call and acts, and then may drop the connection or answer with an error."""

import asyncio
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime

from tests.chaos.evidence import ToolCall
from tests.chaos.tools import REMOTE
from tests.support.tool_server import DROP, RpcError

ANSWERS = {"ok": {"ok": True}, "dropped": DROP, "error": RpcError(-32603, "Internal error")}


class Shop:
    def __init__(self, server):
        self.calls = []
        # By run id, set once a call of that run has arrived.
        self.called = defaultdict(asyncio.Event)
        self._calls_for_order = Counter()
        for name in REMOTE:
            server.add_tool(name, self._serve)

    async def _serve(self, call):
        return ANSWERS[await self.carry_out(call.name, call.arguments, call.context)]

    async def carry_out(self, tool, arguments, context):
        """Returns how the call is to be answered: "ok", "dropped" or "error"."""
        order = arguments["order"]
        self._calls_for_order[order] += 1
        chance = random.Random(f"{order} {self._calls_for_order[order]}")
        answer = chance.choice(("dropped", "error")) if chance.random() < arguments["flaky"] else "ok"
        run_id, approval_id = context["runId"], context["approval"] and context["approval"]["id"]
        self.calls.append(
            ToolCall(run_id, tool, arguments, context["idempotencyKey"], approval_id, datetime.now(UTC), answer)
        )
        self.called[run_id].set()
        await asyncio.sleep(arguments["seconds"])
        return answer
