"""Waits and messages through crashes, restores and the loss of NATS."""

import asyncio

import pytest

from tests.faults.rig import story
from tests.support.model_server import Call, Reply
from tests.support.runs import effects, ok, steps_of, waits_for
from tests.support.waiting import eventually

REFUND = Call("shop__refund", {"orderId": "A1"})
ASK = Call("ask_user", {"question": "Which order?"})
CREDIT = "Make it store credit."


async def interrupt(rig):
    """Wakes the run that sleeps, as if it had then lost its worker three times."""
    await rig.sql("UPDATE agent_runs SET crashes = 3")
    await rig.sql("UPDATE run_waits SET expires_at = now() WHERE kind = 'timer'")
    await eventually(lambda: rig.sql("SELECT FROM agent_runs WHERE status = 'interrupted'"))


async def test_a_message_outlives_the_worker_and_the_lost_call_is_charged_before_it(rig, api, model):
    script = model.script([Reply("Unheard.", hold=asyncio.Event()), "Credit it is."])
    run = await api.start(script, threadId="t")
    await script.wait_for_request()
    await api.start(CREDIT, threadId="t", onBusy="steer")
    await rig.crash_worker()

    run = await api.wait(run)

    assert story(run) == ["worker_lost error", "message ok", "model ok"]
    assert [message.text for message in script.requests[1].messages] == [script.task, CREDIT]
    assert run["costUsd"] >= script.bill


async def test_a_message_does_not_hide_a_call_whose_worker_died_in_it(rig, api, model, shop):
    shop.hold("refund")
    script = model.script(REFUND, "It was already paid.")
    run = await api.start(script, threadId="t")
    await shop.next_call("refund")
    await api.start(CREDIT, threadId="t", onBusy="steer")
    await rig.crash_worker()

    run = await api.wait(run)
    assert waits_for(run) == ("outcome_unknown", None)
    later = await api.run(model.script("Somebody is looking."), threadId="t", onBusy="steer")
    run = await api.approve(run, "resolve", output="Paid.")

    assert (later["id"] != run["id"], effects(run), len(shop.calls)) == (True, ["done"], 1)
    assert script.requests[1].last.text == CREDIT


async def test_an_answer_that_comes_while_a_worker_holds_the_run_is_not_asked_for_again(rig, api, model, shop):
    await api.agent(tools=["shop__*", "ask_user"], requireApproval=["shop__refund"])
    paying, script = shop.hold("refund"), model.script(Reply(calls=[REFUND, ASK]), "Done.")
    run = await api.run(script)
    ok(await api.decide(run, "allow"))
    await shop.next_call("refund")

    assert ok(await api.answer(run["waits"][1], "A1"))["waits"] == []
    assert await rig.value("SELECT count(*) FROM run_inbox") == 1
    paying.set()

    assert story(await api.wait(run)) == ["model ok", "allow", "refund ok", "ask_user ok", "ask_user ok", "model ok"]
    assert await rig.value("SELECT count(*) FROM run_waits") == 2


async def test_a_resumed_run_asks_again_and_does_not_forget_what_may_have_run(rig, api, model):
    await api.agent(tools=["ask_user", "sleep"], callerTools=[{"name": "refund"}, {"name": "ship"}])
    run = await api.run(model.script(Reply(calls=[ASK, Call("refund"), Call("ship"), Call("sleep", {"seconds": 600})])))
    await api.claim(tools=["refund"])
    await interrupt(rig)
    assert effects(await api.get(run)) == ["unknown", "not_run"]

    run = await api.wait(ok(await api.http.post(f"/runs/{run['id']}/resume")))

    assert [(wait["kind"], wait["toolName"]) for wait in run["waits"]] == [
        ("question", "ask_user"), ("approval", "refund"), ("tool_result", "ship")
    ]  # fmt: skip
    assert waits_for(run)[0] == "outcome_unknown"


async def test_after_a_restore_a_served_call_waits_for_a_person_and_a_question_stays(rig, api, model):
    await api.agent(tools=["ask_user"], callerTools=[{"name": "refund"}])
    run = await api.run(model.script(Reply(calls=[ASK, Call("refund")])))

    await rig.cluster.database.call("SELECT put_in_doubt($1)", await rig.value("SELECT id FROM workspaces"))

    restored = await api.wait(run)
    assert (restored["waits"][0], waits_for(restored)[0]) == (run["waits"][0], "outcome_unknown")
    assert await api.claim(waitSeconds=0) == []


@pytest.mark.slow
async def test_without_nats_calls_are_claimed_and_held_back_turns_start(rig, api, model):
    await api.agent(tools=[], callerTools=[{"name": "refund"}])
    await rig.nats.kill()
    claiming = asyncio.create_task(api.claim())
    first = await api.start(model.script(Call("refund"), "Done."), threadId="t")
    second = await api.start(model.script("Two."), threadId="t", onBusy="enqueue")

    ok(await api.answer((await claiming)[0], "Paid."))

    assert ((await api.wait(second))["answer"], len(steps_of(await api.get(first), "wait"))) == ("Two.", 1)


async def test_a_repeat_whose_approval_closed_with_its_run_is_asked_about_again(rig, api, model, shop):
    await api.agent(
        tools=["shop__refund", "sleep"], approvalRules=[{"tool": "shop__refund", "oncePer": "input.orderId"}]
    )
    await api.run(model.script(REFUND, "Paid."))
    run = await api.run(model.script(Reply(calls=[REFUND, Call("sleep", {"seconds": 600})])))
    await interrupt(rig)

    run = await api.wait(ok(await api.http.post(f"/runs/{run['id']}/resume")))

    assert (waits_for(run)[0], len(shop.calls)) == ("repeat", 1)


async def test_a_call_that_was_answered_beside_one_that_was_lost_is_not_offered_again(rig, api, model, shop):
    await api.agent(tools=["shop__refund"], requireApproval=["shop__refund"], callerTools=[{"name": "ship"}])
    shop.hold("refund")
    run = await api.run(model.script(Reply(calls=[REFUND, Call("ship")]), "Done."))
    ok(await api.decide(run, "allow"))
    await shop.next_call("refund")
    ok(await api.answer((await api.claim())[0], "Shipped."))
    await rig.crash_worker()

    run = await api.wait(run)

    assert ([wait["kind"] for wait in run["waits"]], effects(run)) == (["approval"], ["unknown", "done"])
    assert (await api.approve(run, "resolve", output="Paid."))["answer"] == "Done."
