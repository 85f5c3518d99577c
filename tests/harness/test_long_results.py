"""A result that the model is shown only part of is marked, and can be read to its end."""

import json
import re

from tests.support.model_server import Call, Reply
from tests.support.runs import steps_of

LEDGER = "".join(f'{number:06} "é"\n' for number in range(14_000))


def read_on(request):
    asked = re.search(r"call read_result (\{.*\})\]$", request.last.text)
    return Call("read_result", json.loads(asked[1])) if asked else "Read it all."


async def test_a_long_result_is_marked_and_its_pages_add_up_to_it_without_another_call(api, model, shop):
    shop.add_tool("refund", lambda _: LEDGER)
    await api.agent(tools=["shop__*"], requireApproval=["*"], budgets={"maxTokens": 2_000_000, "maxCostUsd": 5})
    script = model.script(Call("shop__refund"), read_on)
    run = await api.approve(await api.run(script))

    results = steps_of(run, "mcp_call", "tool_call")
    assert (run["answer"], results[0]["output"], len(shop.calls)) == ("Read it all.", LEDGER, 1)
    assert [step["truncated"] for step in results] == [True] + [False] * (len(results) - 1)
    assert (await api.frames(run))[1]["truncated"] is True
    assert "".join(text.rpartition("\n[")[0] for text in script.requests[-1].tool_results) == LEDGER
    assert all(request.tools == script.requests[0].tools for request in script.requests)


async def test_only_a_cut_result_of_this_run_can_be_read(api, model, shop):
    shop.add_tool("lookup", lambda _: LEDGER)
    await api.agent(tools=["shop__*"])
    mistakes = [{"callId": "9-0", "offset": 0}, {"callId": "0-0", "offset": -1}, {"callId": "0-0", "offset": "5"}, "{"]
    script = model.script(Call("shop__lookup"), Reply(calls=[Call("read_result", each) for each in mistakes]), "Done.")
    run = await api.run(script)

    errors = [step["output"]["error"] for step in steps_of(run, "tool_call")]
    assert [error.split()[0] for error in errors] == ["callId", "offset", "offset", "callId"]
