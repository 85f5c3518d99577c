"""Promise 3: a tool with side effects never repeats silently."""

import asyncio

import pytest

from tests.faults.rig import results, story
from tests.support.model_server import Call
from tests.support.runs import ok
from tests.support.tool_server import DROP
from tests.support.waiting import eventually


def approval_of(run):
    return run["pendingApproval"]["toolName"], run["pendingApproval"]["reason"]


async def test_after_a_crash_a_side_effect_waits_for_a_person_and_an_idempotent_call_repeats(rig, api, model, shop):
    releases = shop.hold("refund"), shop.hold("upsert")
    refund = await api.start(model.script(Call("shop__refund"), "Done."))
    upsert = await api.start(model.script(Call("shop__upsert"), "Done."))
    await shop.next_call("refund")
    first = await shop.next_call("upsert")

    await rig.crash_worker()

    refund = await api.wait(refund)
    assert (approval_of(refund), len(shop.calls_to("refund"))) == (("shop__refund", "outcome_unknown"), 1)
    second = await shop.next_call("upsert", 2)
    assert second.context["idempotencyKey"] == first.context["idempotencyKey"]
    releases[1].set()
    assert story(await api.wait(upsert)) == ["model ok", "upsert error", "upsert ok", "model ok"]

    ok(await api.decide(refund, "allow"))
    await shop.next_call("refund", 2)
    await rig.crash_worker()

    again = await api.wait(refund)
    assert (approval_of(again), len(shop.calls_to("refund"))) == (("shop__refund", "outcome_unknown"), 2)
    assert again["pendingApproval"]["id"] != refund["pendingApproval"]["id"]
    releases[0].set()
    assert story(await api.approve(again)) == ["model ok", "allow", "allow", "refund ok", "model ok"]
    assert len({call.context["idempotencyKey"] for call in shop.calls_to("refund")}) == 1


async def test_resolve_records_the_persons_result_without_another_call(api, model, shop):
    shop.answer_next("refund", DROP)
    script = model.script(Call("shop__refund"), "Done.")

    run = await api.approve(await api.run(script), "resolve", output={"refundId": "r-1"})

    assert (story(run), len(shop.calls)) == (["model ok", "resolve", "refund ok", "model ok"], 1)
    assert results(run)[0]["output"] == {"refundId": "r-1"}
    assert "r-1" in script.requests[-1].tool_results[0]


@pytest.mark.parametrize("closed_by", ["deny", "expire"])
async def test_once_an_unknown_outcome_is_denied_later_calls_to_that_tool_are_gated(rig, api, model, shop, closed_by):
    shop.answer_next("refund", DROP)
    script = model.script(Call("shop__refund"), Call("shop__upsert"), Call("shop__refund"), "Done.")
    run = await api.run(script)

    if closed_by == "deny":
        ok(await api.decide(run, "deny"))
    else:
        await rig.sql("UPDATE run_waits SET expires_at = now()")
    await script.wait_for_request(3)

    run = await api.wait(run)
    assert story(run) == ["model ok", closed_by, "refund denied", "model ok", "upsert ok", "model ok"]
    assert (approval_of(run), len(shop.calls_to("refund"))) == (("shop__refund", "repeat"), 1)
    assert "may have taken effect" in script.requests[1].tool_results[0]


async def test_a_cancel_waits_for_a_side_effect_and_records_it(api, model, shop):
    release = shop.hold("refund")
    script = model.script(Call("shop__refund"), "Done.")
    run = await api.start(script)
    await shop.next_call("refund")
    shop.hold("lookup")
    witness = await api.start(model.script(Call("shop__lookup")))
    await shop.next_call("lookup")

    await api.cancel(run)
    await api.cancel(witness)  # when this later cancel has reached the worker, so has the first
    assert story(await api.wait(witness)) == ["model ok", "lookup cancelled"]
    assert (await api.get(run))["status"] == "running"
    release.set()

    run = await api.wait(run)
    assert (run["status"], story(run), len(script.requests)) == ("cancelled", ["model ok", "refund ok"], 1)


@pytest.mark.parametrize("fate", ["dies", pytest.param("hangs", marks=pytest.mark.slow)])
async def test_a_server_lost_mid_call_gives_an_error_if_the_tool_is_read_only_and_else_an_approval(
    api, model, shop, fate
):
    if fate == "hangs":
        ok(await api.http.put("/mcp-servers/shop", json=shop.registration(timeoutSeconds=5)))
    runs = []
    for name in ("lookup", "upsert", "refund"):
        shop.hold(name)
        runs.append(await api.start(model.script(Call(f"shop__{name}"), "Done.")))
    await eventually(lambda: len(shop.calls) == 3)

    if fate == "dies":
        await shop.stop()

    lookup, upsert, refund = await asyncio.gather(*map(api.wait, runs))
    assert story(lookup) == ["model ok", "lookup error", "model ok"]
    assert (story(upsert), approval_of(upsert)) == (
        ["model ok", *["upsert error"] * 3],
        ("shop__upsert", "outcome_unknown"),
    )
    assert (approval_of(refund), len(shop.calls_to("refund"))) == (("shop__refund", "outcome_unknown"), 1)
