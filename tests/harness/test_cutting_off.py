"""Archiving an agent, or changing its server, reaches the runs that are under way."""

import asyncio

from tests.support.model_server import Call, Reply
from tests.support.runs import effects, ok, refused, steps_of
from tests.support.tool_server import ToolServer
from tests.support.unattended import items

REFUNDS = Reply(calls=[Call("shop__refund", {"amount": amount}) for amount in (1, 2, 3)])


async def test_archiving_an_agent_cancels_its_active_runs_and_no_others(api, model, shop):
    for slug in ("helper", "other"):
        await api.agent(slug, tools=["shop__*"], requireApproval=["shop__lookup"])
    waiting, others = [await api.run(model.script(Call("shop__lookup")), slug) for slug in ("helper", "other")]
    release = shop.hold("refund")
    paying = await api.start(model.script(REFUNDS))
    thinking = await api.start(script := model.script(Reply(hold=asyncio.Event())))
    await asyncio.gather(shop.next_call("refund"), script.wait_for_request())

    stale = await api.http.delete("/agents/helper", headers={"If-Match": '"0"'})
    refused(stale, 412, "precondition_failed")
    assert (await api.get(waiting))["status"] == "suspended"
    for _ in range(2):
        ok(await api.http.delete("/agents/helper"), 204)
    release.set()

    ended = await asyncio.gather(*map(api.wait, (waiting, paying, thinking)))
    assert [run["status"] for run in ended] == ["cancelled"] * 3
    assert (effects(ended[1]), len(shop.calls)) == (["done", "not_run", "not_run"], 1)
    assert [approval["runId"] for approval in await items(api.http, "/approvals")] == [others["id"]]


async def test_a_changed_or_deleted_server_takes_effect_at_the_next_call(api, model, shop):
    await api.agent(tools=["shop__*"])
    async with ToolServer() as moved:
        releases = shop.hold("refund"), moved.hold("refund")
        run = await api.start(model.script(REFUNDS, "Done."))
        await shop.next_call("refund")
        ok(await api.http.put("/mcp-servers/shop", json=moved.registration(headers={"X-Key": "the new one"})))
        releases[0].set()
        assert (await moved.next_call("refund")).headers["x-key"] == "the new one"
        ok(await api.http.delete("/mcp-servers/shop"))
        releases[1].set()

        run = await api.wait(run)
    assert (effects(run), len(shop.calls), len(moved.calls)) == (["done", "done", "not_run"], 1, 1)
    assert "no longer available" in steps_of(run, "mcp_call")[-1]["output"]["error"]
