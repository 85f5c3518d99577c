"""Promise 1: an accepted run is never lost, and every service finds Postgres and NATS again by itself."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import httpx
import nats
import pytest

from tests.faults.proxy import Proxy
from tests.faults.rig import outlast_leases, story, through
from tests.support.model_server import Call, Reply
from tests.support.runs import refused
from tests.support.waiting import eventually

NEVER = asyncio.Event()


RETRIED = {"Idempotency-Key": "sent during the outage"}


def services(rig):
    return [process for replicas in rig.cluster.processes.values() for process in replicas if process.running]


async def assert_unavailable(rig, api, run, script):
    start = api.post(script, headers=RETRIED)
    requests = start, api.http.get(f"/runs/{run['id']}"), api.http.get(f"/runs/{run['id']}/stream")
    for response in await asyncio.gather(*requests):
        refused(response, 503, "unavailable")
        assert int(response.headers["Retry-After"]) > 0
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=60) as http:
        probes = [http.get(f"{service.ops_url}/{path}") for service in services(rig) for path in ("livez", "readyz")]
        assert [response.status_code for response in await asyncio.gather(*probes)] == [200, 503] * len(services(rig))


@pytest.mark.parametrize("fate", ["killed", pytest.param("frozen", marks=pytest.mark.slow)])
async def test_results_that_arrive_while_postgres_is_away_are_kept(rig, api, model, shop, fate):
    if fate == "frozen":
        await rig.cluster.add("worker")  # one that is idle, and would rescue the runs if it were hasty
    release = shop.hold("refund")
    thinking = model.script(Reply(calls=[Call("shop__lookup")], hold=release), "Done.")
    in_tool, in_model = await api.start(model.script(Call("shop__refund"), "Done.")), await api.start(thinking)
    await shop.next_call("refund")
    await thinking.wait_for_request()
    pids, late = [service.pid for service in services(rig)], model.script("Done.")

    async with api.stream(in_tool) as stream:
        await rig.postgres.kill() if fate == "killed" else rig.postgres.freeze()
        release.set()
        await asyncio.gather(assert_unavailable(rig, api, in_model, late), outlast_leases(1.5))
        assert shop.calls_to("lookup") == []  # nothing starts on a step that is not durable
        await rig.postgres.start() if fate == "killed" else rig.postgres.thaw()
        assert [frame["type"] async for frame in stream] == ["model_call", "tool_call", "model_call", "final"]

    await rig.cluster.wait_ready()
    assert story(await api.wait(in_tool)) == ["model ok", "refund ok", "model ok"]
    assert story(await api.wait(in_model)) == ["model ok", "lookup ok", "model ok"]
    assert (len(shop.calls), len(thinking.requests)) == (2, 2)
    # A frozen Postgres may still carry out the start that got 503. Either way its retry gives one run.
    assert ((await api.run(late, headers=RETRIED))["status"], len(late.requests)) == ("succeeded", 1)
    assert [service.pid for service in services(rig)] == pids


@pytest.mark.slow
async def test_time_lost_to_a_frozen_postgres_is_not_the_runs(rig, api, model, shop):
    await api.run(model.script(Call("shop__lookup"), "The worker has loaded its MCP client."))
    await api.agent(tools=["shop__*"], budgets={"maxWallClockMs": 4000})
    release = shop.hold("refund")
    run = await api.start(
        model.script(Call("shop__refund", {"amount": 1}), Call("shop__refund", {"amount": 2}), "Done.")
    )
    await shop.next_call("refund")

    rig.postgres.freeze()
    release.set()
    await outlast_leases(2.5)
    rig.postgres.thaw()

    await rig.cluster.wait_ready()
    assert ((await api.wait(run))["answer"], len(shop.calls_to("refund"))) == ("Done.", 2)


@pytest.mark.slow
async def test_services_that_start_before_postgres_and_nats_wait_for_them(rig, api, model):
    waiting = services(rig)
    for process in (*waiting, rig.postgres, rig.nats):
        await process.kill()
    for service in waiting:
        await service.start(wait=False)
    waiting.append(await rig.cluster.add("mcp", wait=False))
    await eventually(lambda: all("waiting for Postgres" in "".join(one.child.log_tail()) for one in waiting), 120)

    await rig.postgres.start()
    for service in waiting:
        await service.wait_ready()
    assert (await api.run(model.script("Done.")))["status"] == "succeeded"

    await rig.nats.start()
    await eventually(lambda: live_text_arrives(api, model), 60)


@pytest.mark.slow
async def test_services_ride_out_a_failover_during_which_postgres_is_a_standby(rig, api, model, shop):
    release = shop.hold("refund")
    run = await api.start(model.script(Call("shop__refund"), "Done."))
    await shop.next_call("refund")

    (rig.postgres.child.cwd / "standby.signal").touch()
    await rig.postgres.restart()
    try:
        release.set()
        await outlast_leases(1.5)
        response = await api.post("Hello.")
    finally:
        await rig.sql("SELECT pg_promote()")

    refused(response, 503, "unavailable")
    await rig.worker.wait_ready()
    assert story(await api.wait(run)) == ["model ok", "refund ok", "model ok"]


@pytest.mark.slow
async def test_a_request_that_gave_up_on_a_lock_leaves_no_run(rig, api, model):
    holder = await asyncpg.connect(rig.cluster.urls.admin)
    try:
        await holder.execute("BEGIN; SELECT FROM workspaces FOR UPDATE")
        refused(await api.post(model.script("Done.")), 503, "unavailable")
        await eventually(lambda: rig.value("SELECT count(*) = 0 FROM pg_locks WHERE NOT granted"))
    finally:
        await holder.close()
    assert await rig.statuses() == {}


@pytest.mark.slow
async def test_postgres_restarting_amid_the_rescue_of_250_runs_needs_no_operator(rig, model):
    await rig.worker.restart(env={"PORTS_WORKER_SLOTS": "250"})
    api, release = await rig.workspace(max_active_runs=250), asyncio.Event()
    await api.agent(tools=[])
    script = model.script(Reply("Done.", hold=release))
    for _ in range(250):
        await api.start(script)
    await script.wait_for_request(250)

    await rig.worker.kill()
    await rig.worker.restart(env={"PORTS_WORKER_SLOTS": "60"}, wait=False)
    await rig.cluster.add("worker", env={"PORTS_WORKER_SLOTS": "60"}, wait=False)
    await script.wait_for_request(251)
    await rig.postgres.kill()
    release.set()
    await rig.postgres.start()

    await rig.wait_until_all_ended()
    assert await rig.statuses() == {"succeeded": 250}
    assert await rig.value("SELECT count(*) FROM run_steps WHERE kind = 'model_call'") == 250
    assert await rig.value("SELECT sum(spent_usd) FROM spend") >= script.bill


async def live_text_arrives(api, model):
    """Whether NATS carries a worker's message to a streamer."""
    attached, heard = asyncio.Event(), asyncio.Event()

    async def speak(_):
        await attached.wait()
        return Reply("One two.", hold=heard, hold_after_chunks=1)

    async with api.stream(await api.start(model.script(speak), deltas=True)) as stream:
        attached.set()
        first = asyncio.ensure_future(anext(stream))
        await asyncio.wait([first], timeout=2)
        heard.set()
        return (await first)["type"] == "delta"


async def test_runs_and_streams_advance_without_nats_and_after_it_has_lost_its_data(rig, api, model, shop):
    await rig.nats.kill()
    release = shop.hold("lookup")
    run = await api.start(model.script(Call("shop__lookup"), "Done."))

    async with api.stream(run) as stream:
        assert (await anext(stream))["type"] == "model_call"
        rig.nats.wipe()
        await rig.nats.start()
        release.set()
        assert [frame["type"] async for frame in stream] == ["tool_call", "model_call", "final"]

    await eventually(lambda: live_text_arrives(api, model), 60)


@pytest.mark.slow
async def test_tickets_flow_again_after_nats_has_lost_its_data(rig, api, model):
    await rig.nats.kill()
    rig.nats.wipe()
    await rig.nats.start()
    client = await nats.connect(rig.cluster.nats_url)

    async def a_ticket_is_acknowledged():
        assert (await api.run(model.script("Done.")))["status"] == "succeeded"
        try:
            return (await client.jetstream().consumer_info("PORTS_TICKETS", "workers")).ack_floor.stream_seq
        except nats.js.errors.NotFoundError:
            return False

    try:
        await eventually(a_ticket_is_acknowledged, 60)
    finally:
        await client.close()


@pytest.mark.slow
async def test_a_connection_that_nats_closes_with_an_error_is_made_again(rig, api, model):
    async with Proxy(rig.nats.port) as proxy:
        env = {"PORTS_NATS_URL": through(proxy.port, rig.cluster.nats_url), "PORTS_LEASE_SECONDS": "3600"}
        await rig.worker.restart(env=env)
        await eventually(lambda: live_text_arrives(api, model), 60)

        proxy.tell_clients(b"-ERR 'Maximum Subscriptions Exceeded'\r\n")

        await eventually(lambda: "lost NATS" in "".join(rig.worker.child.log_tail()))
        await eventually(lambda: live_text_arrives(api, model), 30)
        script = model.script(Reply("Unheard.", hold=NEVER))
        run = await api.start(script)
        request = await script.wait_for_request()
        await api.cancel(run)
        await request.wait_for_hang_up()


@pytest.mark.slow
async def test_runs_and_streams_advance_while_nats_is_frozen(rig, api, model):
    rig.nats.freeze()
    async with AsyncExitStack() as stack:
        runs = [await api.start(model.script(Call("shop__lookup"), "Done."), deltas=True) for _ in range(5)]
        for stream in [await stack.enter_async_context(api.stream(run)) for run in runs]:
            assert [frame["type"] async for frame in stream] == ["model_call", "tool_call", "model_call", "final"]
