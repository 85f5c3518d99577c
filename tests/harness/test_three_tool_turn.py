"""Whatever happens at each point of a turn with three tool calls, no request has a call without its result.

The model server refuses such a request, and the `tenant` fixture fails any test in which it did.
"""

import asyncio
from collections import defaultdict

import pytest

from tests.harness.runs import CITED, REFUNDS, SEARCH, cost, ending, fork, is_compaction, purposes, retries
from tests.support.model_server import Call, Overflow, Reply
from tests.support.runs import steps_of

TOOLS = ("lookup", "upsert", "refund")
ALL = [f"shop__{tool}" for tool in TOOLS]
POINTS = ("asking", *TOOLS, "answering")


class Turn:
    """A run that calls the three tools in one turn, and stops at one point of it until it is released."""

    def __init__(self, model, point):
        self.point, self.calls = point, defaultdict(int)
        self.reached, self.released = asyncio.Event(), asyncio.Event()
        self.script = model.script(self._ask, self._answer)

    async def pass_by(self, point):
        if point == self.point:
            self.reached.set()
            await self.released.wait()

    async def _ask(self, request):
        await self.pass_by("asking")
        return Reply(calls=[Call(name, {"orderId": self.point}) for name in ALL])

    async def _answer(self, request):
        await self.pass_by("answering")
        return "Done."

    def assert_paired(self):
        assert len(self.script.requests[-1].tool_results) == 3


@pytest.fixture
def turns(model, shop):
    turns = {point: Turn(model, point) for point in POINTS}

    async def serve(call):
        turn = turns[call.arguments["orderId"]]
        turn.calls[call.name] += 1
        await turn.pass_by(call.name)
        return "Served."

    for tool in TOOLS:
        shop.add_tool(tool, serve)
    return list(turns.values())


async def stopped(api, turns):
    runs = [await api.start(turn.script, threadId=turn.point) for turn in turns]
    async with asyncio.timeout(30):
        for turn in turns:
            await turn.reached.wait()
    return runs


def release(turns):
    for turn in turns:
        turn.released.set()


async def assert_can_go_on(api, model, run):
    """A run that has ended makes more requests only through its thread or a fork."""
    assert (await api.run(model.script(), threadId=run["threadId"]))["status"] == "succeeded"
    if calls := steps_of(run, "model_call"):
        forked = await fork(api, run, calls[-1]["index"])
        while forked["pendingApproval"]:  # it calls again what its source has called
            forked = await api.approve(forked, "deny")
        assert forked["status"] == "succeeded"


async def test_a_worker_killed_at_each_point_and_around_a_compaction(api, model, cluster, turns):
    await api.document("refunds.md", REFUNDS)
    await api.agent(tools=ALL)
    await api.agent("citing", guardrails=CITED)
    never = asyncio.Event()
    during = model.script([SEARCH, Reply("Lost.", hold=never), "Notes.", "30 days [1]."], Overflow())
    after = model.script([SEARCH, "Notes.", Reply("Lost.", hold=never), "30 days [1]."], Overflow())
    compacting = [await api.start(script, "citing") for script in (during, after)]
    runs = await stopped(api, turns)
    await during.wait_for_request(3)
    await after.wait_for_request(4)

    await cluster.process("worker").kill()
    release(turns)
    await cluster.process("worker").start()

    for turn, run in zip(turns, runs, strict=True):
        run = await api.wait(run)
        if turn.point == "refund":
            assert run["pendingApproval"]["reason"] == "outcome_unknown"
            run = await api.approve(run, "resolve", output="It went through.")
        assert run["status"] == "succeeded"
        assert turn.calls == {tool: 2 if tool == turn.point != "refund" else 1 for tool in TOOLS}
        turn.assert_paired()
    for script, run in zip((during, after), compacting, strict=True):
        run = await api.wait(run)
        assert (purposes(run), retries(run)) == (["turn", "compaction", "turn"], ["context_window", "worker_lost"])
        assert [citation["title"] for citation in run["citations"]] == ["Refunds"]
        assert cost(run) >= script.bill
    assert during.requests[2].body == during.requests[3].body
    assert after.requests[3].body == after.requests[4].body


async def test_a_cancel_at_each_point(api, model, turns):
    await api.agent(tools=ALL)
    runs = await stopped(api, turns)
    for run in runs:
        await api.cancel(run)
    release(turns)
    for place, (turn, run) in enumerate(zip(turns, runs, strict=True)):
        run = await api.wait(run)
        assert (run["status"], list(turn.calls)) == ("cancelled", list(TOOLS[:place]))
        assert len(steps_of(run, "mcp_call")) == len(turn.calls)
        await assert_can_go_on(api, model, run)


@pytest.mark.slow
async def test_time_running_out_at_each_point(api, model, turns):
    await api.agent(tools=ALL, budgets={"maxWallClockMs": 2500})
    runs = await stopped(api, turns[:-1])
    # It starts last, so once its time is up, so is that of the calls that are awaited past theirs.
    runs += await stopped(api, turns[-1:])
    await api.wait(runs[-1])
    release(turns)
    for place, (turn, run) in enumerate(zip(turns, runs, strict=True)):
        run = await api.wait(run)
        assert (*ending(run), list(turn.calls)) == ("budget_exceeded", "maxWallClockMs", list(TOOLS[:place]))
        await assert_can_go_on(api, model, run)


@pytest.mark.parametrize("denied", TOOLS)
async def test_a_denial_at_each_point(api, model, shop, denied):
    await api.agent(tools=ALL, requireApproval=["shop__*"], budgets={"maxSteps": 2})
    run = await api.run(script := model.script(Reply(calls=[Call(name) for name in ALL])))
    for tool in TOOLS:
        run = await api.approve(run, "deny" if tool == denied else "allow", note="Not this one.")

    assert ending(run) == ("budget_exceeded", "maxSteps")
    assert [call.name for call in shop.calls] == [tool for tool in TOOLS if tool != denied]
    assert ["Not this one." in text for text in script.requests[1].tool_results] == [t == denied for t in TOOLS]


@pytest.mark.parametrize("large", TOOLS)
@pytest.mark.parametrize("limit", [{"maxTokens": 20_000}, {"maxCostUsd": 0.02}, None], ids=["tokens", "cost", "window"])
async def test_a_result_at_each_point_that_uses_up_a_budget_or_the_window(api, model, shop, large, limit):
    shop.answer_next(large, '"x" ' * 10_000)
    await api.agent(tools=ALL, modelSlot="default" if limit else "overstated", budgets=limit or {})
    replies = iter([Reply("Working.", [Call(name) for name in ALL]), "Done."])
    script = model.script(
        lambda request: "Notes." if is_compaction(request) else next(replies),
    )
    run = await api.run(script)

    assert [call.name for call in shop.calls] == list(TOOLS)
    if limit:
        assert (*ending(run), run["answer"]) == ("budget_exceeded", *limit, "Done.")
        assert ["was cut" in text for text in script.requests[1].tool_results] == [tool == large for tool in TOOLS]
    else:
        assert (run["answer"], purposes(run)) == ("Done.", ["turn", "compaction", "turn"])
        assert script.requests[-2].last.text.count("result: ") == 3
