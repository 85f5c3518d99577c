"""Stopping a run with a cancel, and a worker with SIGTERM."""

import asyncio

import pytest

from tests.faults.rig import results, story, usd
from tests.support.model_server import Call, Reply
from tests.support.runs import steps_of
from tests.support.waiting import eventually

NEVER = asyncio.Event()


async def test_a_cancel_aborts_a_model_call_and_keeps_and_charges_its_text(api, model):
    attached = asyncio.Event()

    async def speak_once_attached(request):
        await attached.wait()
        return Reply("One two three four.", hold=NEVER, hold_after_chunks=2)

    script = model.script(speak_once_attached)
    run = await api.start(script, deltas=True)
    async with api.stream(run) as frames:
        attached.set()
        heard = ""
        while heard != "One two ":
            heard += (await anext(frames))["text"]

        await api.cancel(run)

        await script.requests[0].wait_for_hang_up()
        assert [frame["type"] async for frame in frames] == ["model_call", "error"]
    run = await api.wait(run)
    [step] = steps_of(run, "model_call")
    assert (run["status"], step["status"], step["output"]["text"]) == ("cancelled", "cancelled", "One two ")
    assert usd((await api.usage())["spentUsd"]) == usd(run["costUsd"]) >= script.bill > 0


@pytest.mark.slow
@pytest.mark.parametrize("nats", ["up", "down"])
async def test_a_cancel_does_not_wait_for_the_next_renewal(rig, api, model, nats):
    await rig.worker.restart(env={"PORTS_LEASE_SECONDS": "3600"})
    script = model.script(Reply("Unheard.", hold=NEVER))
    run = await api.start(script)
    request = await script.wait_for_request()
    if nats == "down":
        await rig.nats.kill()

    await api.cancel(run)

    await request.wait_for_hang_up()
    run = await api.wait(run)
    assert (run["status"], story(run)) == ("cancelled", ["model cancelled"])
    assert usd(run["costUsd"]) >= script.bill


@pytest.mark.slow
async def test_a_cancel_after_a_crash_still_charges_the_call_and_admits_the_unknown_outcome(rig, api, model, shop):
    shop.hold("refund")
    thinking = model.script(Reply("Unheard.", hold=NEVER, fill_max_tokens=True))
    runs = [await api.start(thinking), await api.start(model.script(Call("shop__refund")))]
    await thinking.wait_for_request()
    await shop.next_call("refund")

    await rig.worker.kill()
    for run in runs:
        await api.cancel(run)
    await rig.worker.start()

    in_model, in_tool = [await api.wait(run) for run in runs]
    assert (in_model["status"], story(in_model)) == ("cancelled", ["worker_lost error"])
    assert usd(in_model["costUsd"]) >= thinking.bill
    assert (in_tool["status"], results(in_tool)[0]["output"]["outcomeUnknown"]) == ("cancelled", True)
    assert (len(thinking.requests), len(shop.calls), (await api.usage())["heldUsd"]) == (1, 1, 0)


async def test_a_draining_worker_finishes_the_steps_in_hand_and_hands_the_runs_back(rig, api, model, shop):
    release = shop.hold("refund")
    scripts = [
        model.script(Reply(calls=[Call("shop__lookup")], hold=release), "Done."),
        model.script(Call("shop__refund"), "Done."),
    ]
    runs = [await api.start(script) for script in scripts]
    await scripts[0].wait_for_request()
    await shop.next_call("refund")

    await rig.worker.terminate(wait=False)
    await eventually(lambda: "draining 2 runs" in "".join(rig.worker.child.log_tail()))
    release.set()

    assert await rig.worker.wait() == 0
    assert [story(await api.get(run)) for run in runs] == [["model ok"], ["model ok", "refund ok"]]
    assert await rig.value("SELECT every(status = 'queued' AND crashes = 0 AND NOT bill_in_doubt) FROM agent_runs")
    await rig.worker.start()
    for run, script in zip(runs, scripts, strict=True):
        run = await api.wait(run)
        assert (run["status"], len(script.requests), usd(run["costUsd"])) == ("succeeded", 2, script.bill)
    assert len(shop.calls) == 2


@pytest.mark.slow
async def test_calls_cut_at_the_drain_deadline_are_charged_or_gated_and_cost_no_attempt(
    rig, api, model, shop, tmp_path
):
    await rig.worker.restart(env={"PORTS_DRAIN_SECONDS": "0"})
    await api.agent(tools=["shop__*", "block_thread"])
    unheard = Reply("Unheard.", hold=NEVER, fill_max_tokens=True)
    script = model.script([unheard, unheard, unheard, "Done."])
    run = await api.start(script)
    blocked = await api.start(model.script(Call("block_thread", {"path": str(tmp_path)})))
    await eventually((tmp_path / "effects").exists)

    for number in (1, 2, 3):
        request = await script.wait_for_request(number)
        assert await rig.worker.terminate() == 0
        await request.wait_for_hang_up()
        assert await rig.statuses() == {"queued": 1, "suspended": 1}
        await rig.worker.start()

    run = await api.wait(run)
    assert (run["status"], story(run)) == ("succeeded", [*["worker_lost error"] * 3, "model ok"])
    assert usd(run["costUsd"]) >= script.bill
    assert (await api.get(blocked))["pendingApproval"]["reason"] == "outcome_unknown"


@pytest.mark.slow
async def test_a_draining_worker_ends_a_cancelled_run_instead_of_handing_it_back(rig, api, model, shop):
    await rig.worker.restart(env={"PORTS_LEASE_SECONDS": "3600"})
    release = shop.hold("refund")
    await api.start(model.script(Call("shop__refund")))
    await shop.next_call("refund")
    await rig.worker.terminate(wait=False)
    await eventually(lambda: "draining 1 runs" in "".join(rig.worker.child.log_tail()))

    await rig.sql("UPDATE agent_runs SET cancel_requested = true")  # a cancel whose hint was lost
    release.set()

    assert (await rig.worker.wait(), await rig.statuses()) == (0, {"cancelled": 1})
