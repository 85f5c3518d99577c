"""Promises 2 and 4: a run has one writer, and what it has recorded is never done again."""

import asyncio

import pytest

from ports_common.base.text import dump_json
from ports_common.runs.steps import ToolResult, step_row
from tests.faults.proxy import Proxy
from tests.faults.rig import outlast_leases, results, story, through, usd
from tests.support.model_server import Call, Reply
from tests.support.runs import ok
from tests.support.tool_server import ToolServer
from tests.support.waiting import eventually

NEVER = asyncio.Event()
VOUCHED_FOR = "SELECT EXISTS (SELECT FROM agent_runs JOIN pg_locks ON locktype = 'advisory' AND objid = lease_holder)"


async def test_a_killed_workers_run_is_stalled_and_then_goes_on_from_its_last_step(rig, api, model, shop):
    script = model.script(Call("shop__refund"), [Reply("Unheard.", hold=NEVER, fill_max_tokens=True), "Done."])
    run = await api.start(script)
    await script.wait_for_request(2)
    assert await rig.value(VOUCHED_FOR)

    await rig.worker.kill()

    async def stalled():
        return (await api.get(run))["stalled"]

    await eventually(stalled)
    assert ((await api.get(run))["status"], await rig.value(VOUCHED_FOR)) == ("running", False)
    await rig.worker.start()
    run = await api.wait(run)
    assert (run["status"], run["stalled"], run["costEstimated"]) == ("succeeded", False, True)
    assert story(run) == ["model ok", "refund ok", "worker_lost error", "model ok"]
    assert ([request.turn for request in script.requests], len(shop.calls)) == ([0, 1, 1], 1)
    assert usd(run["costUsd"]) >= script.bill


async def test_a_frozen_worker_that_was_replaced_records_nothing_and_calls_no_tool(rig, api, model, shop):
    answer_late, finish = asyncio.Event(), asyncio.Event()
    script = model.script(
        [Reply(calls=[Call("shop__refund")], hold=answer_late), Call("shop__lookup")], Reply("Done.", hold=finish)
    )
    run = await api.start(script)
    await script.wait_for_request()
    rig.worker.freeze()
    answer_late.set()
    await rig.cluster.add("worker")
    await script.wait_for_request(3)

    rig.worker.thaw()
    assert await rig.worker.terminate() == 0  # a drain would commit whatever it still could
    finish.set()

    run = await api.wait(run)
    assert story(run) == ["worker_lost error", "model ok", "lookup ok", "model ok"]
    assert ([call.name for call in shop.calls], len(script.requests)) == (["lookup"], 3)
    assert usd(run["costUsd"]) >= script.bill


@pytest.mark.parametrize(
    "write",
    [
        "record_writes(($1::jsonb ->> 'workspace_id')::uuid, jsonb_build_array($1::jsonb))",
        "record_progress($1)",
        "open_intent(record_progress($1), ($1 ->> 'run_id')::uuid,"
        """ '{"call_id": "0-0", "tool_name": "a", "input": "1", "once_keys": []}', false)""",
        "hand_back_run(record_progress($1), ($1 ->> 'run_id')::uuid, 0)",
        "suspend_run($1, '[]', 'agents:run', 1000)",
        "finish_runs(jsonb_build_array($1::jsonb))",
    ],
    ids=lambda write: write.partition("(")[0],
)
async def test_a_write_counts_only_with_the_runs_present_epoch(rig, api, model, write):
    script = model.script(Reply("Unheard.", hold=NEVER))
    await api.start(script)
    await script.wait_for_request()
    [run] = await rig.sql("SELECT * FROM agent_runs")
    request = {
        "workspace_id": run["workspace_id"],
        "run_id": run["id"],
        "tag": 0,
        "lease_seconds": 60,
        "running_ms": 0,
        "first_index": run["next_index"],
        "steps": [step_row(run["next_index"], ToolResult(name="probe", call_id="0-0", input={}, output={}))],
        "ending": {"run_id": run["id"], "status": "succeeded", "answer": "Done."},
    }

    for epoch, recorded in ((run["epoch"] - 1, 0), (run["epoch"], 1)):
        assert await rig.statuses() == {"running": 1}
        await rig.cluster.database.call(f"SELECT {write}", dump_json(request | {"epoch": epoch}))
        assert await rig.value("SELECT count(*) FROM run_steps WHERE name = 'probe'") == recorded


class SlowToGreet(ToolServer):
    """Once `greeting` is cleared, a client waits in the handshake that comes before its call."""

    def __init__(self):
        super().__init__()
        self.greeting, self.kept_waiting = asyncio.Event(), asyncio.Event()
        self.greeting.set()

    async def _post(self, request):
        if not self.greeting.is_set():
            self.kept_waiting.set()
            await self.greeting.wait()
        return await super()._post(request)


@pytest.mark.slow
async def test_a_worker_frozen_on_its_way_to_a_side_effect_does_not_send_it_once_replaced(rig, api, model):
    async with SlowToGreet() as shop:

        def refund(_):
            shop.greeting.clear()
            return Call("shop__refund")

        ok(await api.http.put("/mcp-servers/shop", json=shop.registration()))
        run = await api.start(model.script(refund, "Done."))
        await shop.kept_waiting.wait()
        rig.worker.freeze()
        shop.greeting.set()
        await rig.cluster.add("worker")
        run = await api.wait(run)
        assert (run["pendingApproval"]["reason"], shop.calls) == ("outcome_unknown", [])
        assert (await api.approve(run))["status"] == "succeeded"  # a person has seen that no refund was made

        rig.worker.thaw()
        assert await rig.worker.terminate() == 0

        assert len(shop.calls) == 1


@pytest.mark.slow
async def test_tools_that_take_three_leases_or_block_their_thread_act_once(rig, api, model, shop, tmp_path):
    await api.agent(tools=["shop__*", "block_thread"])
    release = shop.hold("refund")
    slow = await api.start(model.script(Call("shop__refund"), "Done."))
    blocking = await api.start(model.script(Call("block_thread", {"path": str(tmp_path)}), "Done."))
    await shop.next_call("refund")
    await eventually((tmp_path / "effects").exists)

    bystander, _ = await asyncio.gather(api.run(model.script("Done.")), outlast_leases(3))
    release.set()
    (tmp_path / "release").touch()

    assert bystander["status"] == "succeeded"
    assert story(await api.wait(slow)) == ["model ok", "refund ok", "model ok"]
    assert story(await api.wait(blocking)) == ["model ok", "block_thread ok", "model ok"]
    assert (len(shop.calls), (tmp_path / "effects").read_text()) == (1, "effect\n")


@pytest.mark.slow
async def test_a_tool_that_blocks_the_event_loop_costs_its_worker_no_lease(rig, api, model, tmp_path):
    await rig.worker.restart(env={"PORTS_LEASE_SECONDS": "4"})
    await api.agent(tools=["block_loop"])
    run = await api.start(model.script(Call("block_loop", {"path": str(tmp_path)}), "Done."))
    await eventually((tmp_path / "effects").exists)
    await rig.cluster.add("worker")

    await outlast_leases(2, 4)
    (tmp_path / "release").touch()

    assert story(await api.wait(run)) == ["model ok", "block_loop ok", "model ok"]
    assert (await rig.claims_of(run), (tmp_path / "effects").read_text()) == (1, "effect\n")


@pytest.mark.slow
async def test_three_crashes_in_a_row_interrupt_a_run_and_resume_carries_it_on(rig, api, model, shop):
    unheard = Reply("Unheard.", hold=NEVER, fill_max_tokens=True)
    script = model.script([unheard, Call("shop__refund")], [unheard, unheard, unheard, "Done."])
    run = await api.start(script)
    for request in (1, 3, 4, 5):  # the steps that complete after the first crash start the count afresh
        await script.wait_for_request(request)
        await rig.crash_worker()

    run = await api.wait(run)
    assert (run["status"], run["error"]["code"], len(script.requests)) == ("interrupted", "interrupted", 5)
    assert (await api.frames(run))[-1]["status"] == "interrupted"
    usage = await api.usage()
    assert (usage["activeRuns"], usage["heldUsd"], usage["spentUsd"]) == (0, 0, run["costUsd"])
    assert usd(run["costUsd"]) >= script.bill

    run = await api.wait(ok(await api.http.post(f"/runs/{run['id']}/resume"), 202))
    assert (run["status"], story(run)[-2:], len(shop.calls)) == ("succeeded", ["resume ok", "model ok"], 1)
    assert (await api.usage())["spentUsd"] == run["costUsd"]


@pytest.mark.slow
async def test_a_run_that_breaks_its_driver_is_interrupted_and_harms_no_other(rig, api, model):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"])
    run = await api.run(model.script(Call("shop__refund")))
    await rig.sql("UPDATE run_steps SET replay = 'unreadable'")

    assert (await api.approve(run))["status"] == "interrupted"

    assert ((await api.run(model.script("Done.")))["status"], (await api.usage())["heldUsd"]) == ("succeeded", 0)
    assert "the run's driver failed" in rig.worker.log()
    await rig.worker.kill()  # the fixture allows no traceback from a running process


@pytest.fixture
async def proxy(rig):
    async with Proxy(rig.postgres.port) as proxy:
        proxy.env = {
            "PORTS_DATABASE_URL": through(proxy.port, rig.cluster.urls.service),
            "PORTS_DATABASE_POOLER": "true",
        }
        yield proxy


async def test_a_write_whose_reply_is_lost_takes_effect_once(rig, api, model, shop, proxy):
    await rig.worker.restart(env=proxy.env | {"PORTS_LEASE_SECONDS": "60"})
    writes = []

    def lose_every_first_reply(statement):
        if any(name in statement for name in (b"record_writes", b"record_progress", b"suspend_run", b"finish_runs")):
            writes.append(statement)
            return proxy.lose_reply if len(writes) % 2 else None
        return None

    proxy.choose_fault = lose_every_first_reply
    await api.agent(tools=["shop__*"], requireApproval=["shop__upsert"])
    script = model.script(Call("shop__refund"), Call("shop__upsert"), "Done.")

    run = await api.run(script)
    await eventually(lambda: b"".join(writes).count(b"suspend_run") == 2)
    run = await api.approve(run)
    await eventually(lambda: b"".join(writes).count(b"finish_run") == 2)

    assert b"".join(writes).count(b"open_intent") == 4
    assert story(run) == ["model ok", "refund ok", "model ok", "allow", "upsert ok", "model ok"]
    assert ([call.name for call in shop.calls], len(script.requests)) == (["refund", "upsert"], 3)
    assert usd(run["costUsd"]) == usd((await api.usage())["spentUsd"]) == script.bill
    assert await rig.value("SELECT count(*) FROM run_waits") == 1


@pytest.mark.slow
async def test_a_write_that_arrives_after_its_retry_cannot_erase_a_later_intent(rig, api, model, shop, proxy):
    await rig.worker.restart(env=proxy.env)
    proxy.once(b"open_intent", proxy.delay_request)
    shop.add_tool("wire")
    shop.hold("wire")
    run = await api.start(model.script(Call("shop__refund"), Call("shop__wire"), "Done."))
    await shop.next_call("wire")

    proxy.deliver.set()
    await proxy.delivered.wait()
    await rig.crash_worker()

    await eventually(lambda: len(shop.calls) > 2 or rig.value("SELECT count(*) FROM run_waits"))
    assert [call.name for call in shop.calls] == ["refund", "wire"]
    assert (await api.wait(run))["pendingApproval"]["reason"] == "outcome_unknown"


@pytest.mark.slow
async def test_a_claim_whose_reply_is_lost_only_delays_its_run(rig, api, model, shop, proxy):
    await rig.worker.kill()
    script = model.script(Call("shop__refund"), "Done.")
    run = await api.start(script)
    proxy.once(b"take_runs", proxy.lose_reply)
    await rig.worker.restart(env=proxy.env)

    run = await api.wait(run)

    assert (run["status"], proxy.faults, len(results(run))) == ("succeeded", 1, 1)
    assert (len(script.requests), len(shop.calls)) == (2, 1)


@pytest.mark.slow
async def test_a_connection_that_falls_silent_costs_no_lease(rig, api, model, shop, proxy):
    await rig.worker.restart(env=proxy.env | {"PORTS_LEASE_SECONDS": "8"})
    release = shop.hold("refund")
    run = await api.start(model.script(Call("shop__refund"), "Done."))
    await shop.next_call("refund")
    await rig.cluster.add("worker")

    proxy.once(b"renew_leases", proxy.fall_silent)
    await eventually(lambda: proxy.faults)
    await outlast_leases(1, 8)
    release.set()

    assert (story(await api.wait(run)), await rig.claims_of(run)) == (["model ok", "refund ok", "model ok"], 1)
