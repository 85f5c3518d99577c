"""Promise 7: an approval is decided exactly once."""

import asyncio

import pytest

from tests.faults.rig import story
from tests.support.model_server import Call, Reply
from tests.support.runs import ok, refused, steps_of

ROUNDS = 8


@pytest.fixture
async def gated(api):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"])
    return api


async def test_one_of_20_racing_decisions_wins_and_the_next_approval_stays_decidable(gated, model, shop):
    calls = [Call("shop__refund", {"orderId": order}) for order in ("A", "B")]
    run = await gated.run(model.script(Reply(calls=calls), "Done."))
    decisions = ["allow", "deny"] * 10

    responses = await asyncio.gather(*(gated.decide(run, what, actor=f"p{n}") for n, what in enumerate(decisions)))

    [winner] = [n for n, response in enumerate(responses) if response.is_success]
    assert all(f"by p{winner} " in refused(response, 404, "not_found") for response in responses if response.is_error)
    second = await gated.wait(run)
    assert second["pendingApproval"]["input"] == {"orderId": "B"}
    refused(await gated.decide(run, "allow"), 404, "not_found")
    run = await gated.approve(second)
    assert [step["output"]["decision"] for step in steps_of(run, "approval")] == [decisions[winner], "allow"]
    assert [call.arguments["orderId"] for call in shop.calls] == (["A", "B"] if decisions[winner] == "allow" else ["B"])


async def test_a_decision_that_races_a_cancel_either_wins_or_changes_nothing(gated, model, shop):
    script = model.script(Call("shop__refund"), Reply("Unheard.", hold=asyncio.Event()))
    runs = await asyncio.gather(*(gated.run(script) for _ in range(ROUNDS)))

    for number, run in enumerate(runs):
        if number % 2:
            decision, _ = await asyncio.gather(gated.decide(run, "allow"), gated.cancel(run))
        else:
            _, decision = await asyncio.gather(gated.cancel(run), gated.decide(run, "allow"))

        run = await gated.wait(run)
        [approval] = ok(await gated.http.get("/approvals", params={"runId": run["id"], "status": "all"}))["items"]
        assert (decision.status_code, approval["status"]) in ((200, "allowed"), (404, "cancelled"))
        assert (run["status"], story(run).count("allow")) == ("cancelled", decision.is_success)
        effects = [call for call in shop.calls if call.context["runId"] == run["id"]]
        assert len(effects) == story(run).count("refund ok") <= decision.is_success


async def test_a_decision_that_races_expiry_either_wins_or_changes_nothing(rig, gated, model, shop):
    script = model.script(Call("shop__refund"), "Done.")
    runs = await asyncio.gather(*(gated.run(script) for _ in range(ROUNDS)))

    async def race(run, margin_seconds):
        expiry = "UPDATE run_waits SET expires_at = clock_timestamp() + make_interval(secs => $2) WHERE run_id = $1"
        await rig.sql(expiry, run["id"], margin_seconds)
        return await gated.decide(run, "allow")

    margins = (0, 0.002, 0.004, 0.008, 0.016, 0.03, 0.1, 600)
    decisions = [await race(run, margin) for run, margin in zip(runs, margins, strict=True)]

    await rig.wait_until_all_ended()
    assert (decisions[0].status_code, decisions[-1].status_code) == (404, 200)
    for run, decision in zip(runs, decisions, strict=True):
        middle = ["allow", "refund ok"] if decision.is_success else ["expire", "refund denied"]
        assert story(await gated.get(run)) == ["model ok", *middle, "model ok"]
    assert len(shop.calls) == sum(decision.is_success for decision in decisions)


async def test_an_approval_that_nobody_decides_expires_as_a_denial(api, model, shop):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"], approvalTtlMs=100)
    script = model.script(Call("shop__refund"), "Done.")
    run = await api.start(script)

    assert (await api.frames(run, follow=True))[-1]["status"] == "succeeded"

    assert (story(await api.get(run)), shop.calls) == (["model ok", "expire", "refund denied", "model ok"], [])
    assert "Nobody approved it in time" in script.requests[-1].tool_results[0]
