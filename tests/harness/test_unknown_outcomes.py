"""A call whose outcome is unknown is never made under a new key, and stays on record however its run ends."""

import pytest

from tests.harness.runs import ending
from tests.support.model_server import Call, Fail, Reply
from tests.support.receiver import Receiver
from tests.support.runs import effects, ok, refused, steps_of, waits_for
from tests.support.tool_server import DROP, Failure
from tests.support.unattended import items, subscribe

REFUND, UPSERT = Call("shop__refund", {"amount": 20}), Call("shop__upsert", {"key": "a"})


@pytest.fixture(autouse=True)
async def agent(api, shop):
    await api.agent(tools=["shop__*"])


def keys(shop):
    return {call.context["idempotencyKey"] for call in shop.calls}


async def in_doubt(api):
    return [run["id"] for run in await items(api.http, "/runs", effect="unknown")]


async def test_an_idempotent_call_that_answers_too_late_is_made_again_with_its_key(api, model, shop):
    ok(await api.http.put("/mcp-servers/shop", json=shop.registration(timeoutSeconds=2)))
    release = shop.hold("upsert")
    run = await api.start(script := model.script(UPSERT, "Done."))
    await shop.next_call("upsert", 2)
    release.set()

    run = await api.wait(run)
    assert (run["status"], effects(run), len(keys(shop))) == ("succeeded", ["done"], 1)
    assert "did not answer" in steps_of(run, "retry")[0]["output"]["message"]
    assert "error" not in script.requests[-1].tool_results[0]


async def test_after_three_attempts_a_person_is_asked_although_the_retries_were_refused(api, model, shop):
    for answer in (DROP, Failure("That request is still in progress."), DROP):
        shop.answer_next("upsert", answer)
    run = await api.run(script := model.script(UPSERT, "Done."))

    assert (waits_for(run), effects(run)) == (("outcome_unknown", None), ["unknown"])
    assert (len(shop.calls), len(script.requests)) == (3, 1)
    run = await api.approve(run)
    assert (run["status"], effects(run), len(shop.calls), len(keys(shop))) == ("succeeded", ["done"], 4, 1)


async def test_a_cancel_leaves_the_unknown_outcome_in_a_step_the_frames_the_webhook_and_the_list(api, model, shop):
    async with Receiver() as receiver:
        await subscribe(api.http, receiver, "run.ended")
        shop.answer_next("refund", DROP)
        run = await api.run(model.script(Reply(calls=[UPSERT, REFUND, Call("shop__refund"), Call("shop__lookup")])))
        cancelled = await api.cancel(run)
        [post] = await receiver.received()
    assert await api.cancel(run) == cancelled == post.event["data"]["run"]

    last = (await api.get(run))["steps"][-1]
    assert (last["kind"], last["callId"], last["input"]) == ("mcp_call", "0-1", REFUND.arguments)
    *_, result, closing = await api.frames(run)
    assert result["output"]["outcomeUnknown"] is last["output"]["outcomeUnknown"] is True
    assert effects(cancelled) == effects(closing) == ["done", "unknown", "not_run"]
    await api.run(model.script(REFUND, "Done."))
    assert await in_doubt(api) == [run["id"]]
    assert len(await items(api.http, "/runs", effect="done")) == 2
    assert "effect" in refused(await api.http.get("/runs", params={"effect": "lost"}), 422, "invalid_request")


@pytest.mark.parametrize(
    ("decision", "then", "status"),
    [("deny", "Sorry.", "succeeded"), ("deny", Fail(400), "failed"), ("allow", "Sorry.", "succeeded")],
)
async def test_neither_a_denial_nor_a_failed_second_call_says_what_became_of_the_first(
    api, model, shop, decision, then, status
):
    for answer in (DROP, Failure("Already refunded.")):
        shop.answer_next("refund", answer)
    run = await api.approve(await api.run(script := model.script(REFUND, then)), decision)

    assert (run["status"], effects((await api.frames(run))[-1]), await in_doubt(api)) == (
        status,
        ["unknown"],
        [run["id"]],
    )
    assert "may have taken effect" in script.requests[-1].tool_results[0]


async def test_a_call_in_flight_a_known_failure_and_a_resolved_call_are_not_in_doubt(api, model, shop):
    for answer in (Failure("No such order."), DROP):
        shop.answer_next("refund", answer)
    release = shop.hold("refund")
    run = await api.start(model.script(REFUND, REFUND, "Done."))
    await shop.next_call("refund")
    assert (effects(await api.get(run)), await in_doubt(api)) == ([], [])
    release.set()

    run = await api.approve(await api.wait(run), "resolve", output="It went through.")
    assert (effects(run), await in_doubt(api)) == (["failed", "done"], [])


@pytest.mark.parametrize(("decision", "calls", "effect"), [("allow", 2, "done"), ("deny", 1, "unknown")])
async def test_a_decision_is_carried_out_although_the_timeout_used_up_the_clock(
    api, model, shop, decision, calls, effect
):
    await api.run(model.script(Call("shop__lookup"), "Warm."))
    await api.agent(tools=["shop__*"], budgets={"maxWallClockMs": 3000})
    ok(await api.http.put("/mcp-servers/shop", json=shop.registration(timeoutSeconds=3)))
    release = shop.hold("refund")
    run = await api.run(model.script(Reply(calls=[REFUND, UPSERT])))
    release.set()

    run = await api.approve(run, decision)
    assert (ending(run), effects(run)) == (("budget_exceeded", "maxWallClockMs"), [effect, "not_run"])
    assert len(shop.calls_to("refund")) == calls
