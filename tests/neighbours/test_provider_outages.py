"""A provider that is down, silent or full delays a run. It neither ends the run nor spends its money or its time."""

import asyncio
from decimal import Decimal

import pytest

from tests.harness.runs import SERVICES, cost, ending, resume, retries
from tests.mcp.plugins import write_plugin
from tests.support.cluster import Cluster
from tests.support.model_server import Call, Fail, Reply
from tests.support.runs import Api, ok, steps_of
from tests.support.unattended import items
from tests.support.waiting import eventually

NEVER = asyncio.Event()
OUTAGE_SECONDS = 60
SLOTS = 8
PLUGIN = '''
from pydantic import BaseModel
from ports_tools import Effect, ToolContext, tool

class Nothing(BaseModel):
    pass

@tool(effect=Effect.READ_ONLY)
async def read_a_missing_file(context: ToolContext, nothing: Nothing) -> Nothing:
    """Inside a transaction, any OSError looks like a broken connection."""
    async with context.database.workspace(context.workspace_id, read_only=True):
        raise FileNotFoundError
'''


@pytest.fixture(scope="module")
async def cluster(servers, model, tmp_path_factory):
    def slot(**fields):
        return model.slot(**fields)

    slots = {name: slot() for name in ("default", "narrow")} | {"dear": slot(inputUsdPerMTok=100, outputUsdPerMTok=100)}
    env = {"PORTS_MODEL_OUTAGE_SECONDS": OUTAGE_SECONDS, "PORTS_WORKER_SLOTS": SLOTS}
    env |= write_plugin(tmp_path_factory.mktemp("plugin"), "careless", PLUGIN)
    async with Cluster(servers, SERVICES, slots=slots, env=env) as cluster:
        yield cluster


@pytest.fixture
async def tenant(cluster):
    return await cluster.tenant()


@pytest.mark.slow
async def test_runs_outlast_an_outage_off_the_worker_and_off_the_clock_and_pay_only_the_bill(api, model):
    await api.agent(budgets={"maxWallClockMs": 3000})
    back = asyncio.Event()
    script = model.script(lambda _: "Done." if back.is_set() else Fail(502))
    runs = [await api.start(script) for _ in range(3 * SLOTS)]

    async def all_have_waited_in_the_queue():
        found = await items(api.http, "/runs")
        return all(run["stepCount"] >= 4 for run in found) and {run["status"] for run in found} == {"queued"}

    await eventually(all_have_waited_in_the_queue)
    cancelled, refused_calls = await api.cancel(runs.pop()), len(script.requests)
    back.set()

    runs = await asyncio.gather(*map(api.wait, runs))
    assert ({run["status"] for run in runs}, cost(cancelled)) == ({"succeeded"}, 0)
    usage = await api.usage()
    assert (Decimal(str(usage["spentUsd"])), usage["estimatedUsd"]) == (script.bill, 0)
    assert refused_calls < sum(len(retries(run)) for run in runs) / 2, "the breaker let most attempts through"


async def test_a_run_gives_up_when_told_to_wait_past_the_stated_time_and_can_be_resumed(api, model):
    await api.agent()
    run = await api.run(model.script([Fail(503), Fail(503, retry_after=OUTAGE_SECONDS), "Done."]))
    assert (ending(run), cost(run)) == (("failed", "model_unavailable"), 0)
    assert (await resume(api, run))["answer"] == "Done."


@pytest.mark.slow
async def test_a_provider_that_is_silent_for_a_runs_whole_time_does_not_use_it_up(api, model):
    await api.agent(budgets={"maxWallClockMs": 5000})
    script = model.script([Reply("Unheard.", hold=NEVER), "Done."])
    run = await api.run(script)

    assert (run["answer"], retries(run), run["costEstimated"]) == ("Done.", ["timeout"], True)
    usage, [silent] = await api.usage(), steps_of(run, "retry")
    assert (usage["estimatedUsd"], usage["months"][0]["estimatedUsd"]) == (silent["costUsd"],) * 2
    assert cost(run) >= script.bill


async def test_a_budget_that_unanswered_calls_use_up_is_blamed_on_the_provider_and_never_passed(api, model):
    await api.agent(modelSlot="dear", tools=[], budgets={"maxCostUsd": 0.3})
    script = model.script([Fail(504), "Done."])
    run = await api.run(script)
    assert ending(run) == ending(run := await resume(api, run)) == ("failed", "model_unavailable")
    assert (len(script.requests), cost(run) <= Decimal("0.3")) == (1, True)
    assert (await api.run(script))["answer"] == "Done."


async def test_a_tool_that_always_loses_postgres_while_the_run_does_not_fails_its_call(api, model):
    await api.agent(tools=["read_a_missing_file"])
    run = await api.run(model.script(Call("read_a_missing_file"), "It failed."))
    assert (run["answer"], [step["status"] for step in steps_of(run, "tool_call")]) == ("It failed.", ["error"])


async def test_a_cancelled_stream_is_charged_for_what_arrived_and_a_margin(api, model):
    await api.agent(tools=[])
    run = await api.start(model.script(Reply("word " * 3000, hold=NEVER, hold_after_chunks=20)), deltas=True)
    async with api.stream(run) as frames:
        async for frame in frames:
            if frame["offset"] + len(frame["text"]) == len("word " * 20):
                break

    [step] = (await api.wait(await api.cancel(run)))["steps"]
    assert step["costEstimated"]
    assert 0 <= step["tokensOut"] - len("word " * 20) - 256 <= step["latencyMs"] / 2 + 1


@pytest.mark.slow
async def test_a_provider_that_takes_two_calls_at_once_serves_a_batch_and_its_neighbour_in_turn(api, model, cluster):
    in_flight, served, release = [], [], asyncio.Event()

    async def serve(request):
        if len(in_flight) == 2:
            return Fail(429)
        in_flight.append(request)
        await release.wait()
        await asyncio.sleep(0.1)
        in_flight.remove(request)
        served.append(request.last.text)
        return "Done."

    neighbour, batch, own = Api((await cluster.tenant()).http), model.script(serve), model.script(serve)
    for each in (api, neighbour):
        await each.agent(modelSlot="narrow")
    runs = [await api.start(batch) for _ in range(60)]
    theirs = await neighbour.start(own)
    release.set()

    ended = await asyncio.gather(neighbour.wait(theirs), *map(api.wait, runs))
    assert ({run["status"] for run in ended}, sum(map(cost, ended))) == ({"succeeded"}, batch.bill + own.bill)
    assert served.index(own.task) < 50


async def test_workspaces_whose_calls_hang_leave_a_slot_for_a_newcomer(api, model, shop, cluster):
    release = shop.hold("lookup")
    hog, hung = api, model.script(Call("shop__lookup"), "Done.")
    await hog.agent(tools=["shop__*"])
    runs = [await hog.start(hung) for _ in range(2 * SLOTS)]
    await shop.next_call("lookup", SLOTS)

    newcomer = Api((await cluster.tenant()).http)
    await newcomer.agent()
    assert ((await newcomer.run(model.script()))["status"], len(shop.calls)) == ("succeeded", SLOTS)
    release.set()
    assert {run["status"] for run in await asyncio.gather(*map(hog.wait, runs))} == {"succeeded"}


async def test_a_server_that_hangs_on_listing_is_named_within_the_runs_time(api, model, shop):
    writers = []
    async with await asyncio.start_server(lambda _, writer: writers.append(writer), "127.0.0.1", 0) as silent:
        url = f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}/mcp"
        ok(await api.http.put("/mcp-servers/stuck", json={"url": url}))
        await api.agent(tools=["shop__*", "stuck__*"], budgets={"maxWallClockMs": 3000})
        run = await api.run(model.script())
        for writer in writers:
            writer.close()

    assert ending(run) == ("failed", "tool_server_unavailable")
    assert run["error"]["message"] == "The MCP server stuck did not list its tools within 3 s."
    ok(await api.http.put("/mcp-servers/stuck", json=shop.registration()))
    assert (await resume(api, run))["status"] == "succeeded"


async def test_a_cap_that_cannot_pay_for_a_first_call_says_so_and_a_resume_gets_the_whole_budget(cluster, model):
    tenant = await cluster.tenant(monthly_spend_usd=Decimal("0.01"))
    api, script = Api(tenant.http), model.script()
    await api.agent(modelSlot="dear")
    run = await api.run(script)
    assert (ending(run), cost(run), script.requests) == (("failed", "spend_cap_exceeded"), 0, [])

    ok(await api.http.put("/schedules/often", json={"agent": "helper", "input": script.task, "cron": "* * * * * *"}))

    async def ended_ticks():
        return [tick for tick in await items(api.http, "/schedules/often/history") if tick["runStatus"] == "failed"]

    tick, *_ = await eventually(ended_ticks)
    ok(await api.http.delete("/schedules/often"))
    assert (tick["status"], tick["error"]["code"]) == ("refused", "spend_cap_exceeded")

    operator = cluster.client(await cluster.operator_key())
    ok(await operator.put(f"/workspaces/{tenant.external_id}", json={"monthlySpendUsd": 50}))
    run = await resume(api, run)
    assert (run["status"], run["budgets"]["maxCostUsd"]) == ("succeeded", 1)


@pytest.mark.slow
async def test_erasing_a_subject_whose_runs_are_in_a_slow_tool_charges_only_their_bill(api, model, shop):
    await api.agent(tools=["shop__*"], budgets={"maxCostUsd": 25})
    shop.hold("refund")
    script = model.script(Call("shop__refund"))
    for _ in range(4):
        await api.start(script, subject="ann")
    await shop.next_call("refund", 4)

    ok(await api.http.delete("/subjects/ann"))
    usage = await api.usage()
    assert (Decimal(str(usage["spentUsd"])), usage["heldUsd"], usage["estimatedUsd"]) == (script.bill, 0, 0)


@pytest.mark.slow
async def test_two_workers_share_a_slots_limit_and_a_crash_in_the_wait_costs_nothing(servers, model):
    slots = {"default": model.slot(requestsPerMinute=1)}
    services, env = dict.fromkeys(SERVICES, 1) | {"worker": 2}, {"PORTS_LEASE_SECONDS": 2, "PORTS_WORKER_SLOTS": 2}
    async with Cluster(servers, services, slots=slots, env=env) as cluster:
        tenant, script = await cluster.tenant(), model.script()
        await (api := Api(tenant.http)).agent()
        first, *waiting = [await api.run(script), *[await api.start(script) for _ in range(4)]]

        async def all_are(status):
            return len(await items(api.http, "/runs", status=status)) == 4

        async def all_have_said_so():
            async with cluster.database.workspace(tenant.id) as connection:
                return await connection.fetchval("SELECT every(at_risk_usd IS NOT DISTINCT FROM 0) FROM agent_runs")

        await eventually(lambda: all_are("running"))
        await eventually(all_have_said_so)
        for worker in cluster.processes["worker"]:
            await worker.kill()
        await cluster.process("worker").start()
        for run in waiting:
            await api.cancel(run)
        await eventually(lambda: all_are("cancelled"))
        assert (len(script.requests), (await api.usage())["spentUsd"]) == (1, first["costUsd"])
