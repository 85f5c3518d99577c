"""Promise 8: any streamer gives the same frames, and readers leave nothing behind."""

import asyncio
import random
import re
from contextlib import suppress

import psutil
import pytest

from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import Bus
from ports_streamer.tails import Tails
from tests.faults.pgbouncer import local_pgbouncer
from tests.faults.rig import through
from tests.support.model_server import Call, Reply
from tests.support.processes import open_streams
from tests.support.runs import ok, refused
from tests.support.waiting import eventually

STREAMS = 1000
AT_ONCE = 50


async def assert_every_remainder(api, run, frames):
    for place, frame in enumerate(frames[:-1]):
        assert await api.frames(run, {"Last-Event-ID": str(frame["_id"])}) == frames[place + 1 :]


async def recorded_run(api, model):
    """A run whose frames have gaps between their ids, as an approval and guardrails have no frame."""
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"])
    script = model.script(Reply(calls=[Call("shop__lookup"), Call("shop__refund")]), Call("shop__upsert"), "Done.")
    run = await api.approve(await api.run(script))
    frames = await api.frames(run)
    assert [frame.get("_id") for frame in frames] == [0, 1, 3, 4, 5, 6, None]
    return run, frames


async def test_reattaching_at_any_event_gives_the_exact_remainder_and_writes_nothing(rig, api, model):
    run, frames = await recorded_run(api, model)
    versions = "SELECT xmin::text, xmax::text FROM agent_runs UNION ALL SELECT xmin::text, xmax::text FROM run_steps"
    before = await rig.sql(versions)

    for _ in rig.cluster.processes["streamer"]:
        await assert_every_remainder(api, run, frames)
        await api.get(run)  # shifts the round robin, so that each id meets the other replica

    assert await rig.sql(versions) == before


@pytest.mark.slow
async def test_the_frames_are_the_same_after_every_process_has_restarted(rig, api, model):
    run, frames = await recorded_run(api, model)
    gateway, (first, second) = rig.cluster.process("gateway"), rig.cluster.processes["streamer"]
    for process in (gateway, first, second, rig.postgres, rig.nats):
        await process.kill()
    rig.nats.wipe()
    for process in (rig.postgres, rig.nats, second, gateway):
        await process.start()

    await assert_every_remainder(api, run, frames)


@pytest.mark.parametrize("fate", ["kill", pytest.param("terminate", marks=pytest.mark.slow)])
async def test_a_client_sees_no_gap_when_its_streamer_goes(rig, api, model, shop, fate):
    release = shop.hold("upsert")
    run = await api.start(model.script(Call("shop__lookup"), Call("shop__upsert"), "Done."))

    async with api.stream(run) as stream:
        frames = [await anext(stream) for _ in range(3)]
        [serving] = [streamer for streamer in rig.cluster.processes["streamer"] if await open_streams(streamer)]
        await getattr(serving, fate)()
        release.set()
        frames += [frame async for frame in stream]

    assert [frame.get("_id") for frame in frames] == [0, 1, 2, 3, 4, None]
    assert frames == await api.frames(run)


class SlowToReportAnApproval:
    def __init__(self, database):
        self._database = database
        self.has_seen_it, self.may_report = asyncio.Event(), asyncio.Event()

    async def call_batched(self, *arguments):
        rows = await self._database.call_batched(*arguments)
        if rows[0]["status"] == "suspended":
            self.has_seen_it.set()
            await self.may_report.wait()
        return rows


async def test_a_reader_that_comes_after_a_decision_is_never_shown_its_approval(rig, api, model, shop):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"])
    shop.hold("refund")
    answer, database = asyncio.Event(), SlowToReportAnApproval(rig.cluster.database)
    run = await api.start(model.script(Reply(calls=[Call("shop__refund")], hold=answer)))
    [ids] = await rig.sql("SELECT workspace_id, id FROM agent_runs")

    async with (
        Bus.open(ServiceSettings(database_url="unused", nats_url=rig.cluster.nats_url), "test") as bus,
        (tails := Tails(database, bus)).hearing_statuses(),
    ):
        with tails.open(*ids) as tail:
            await tail.join()
            answer.set()
            await database.has_seen_it.wait()
            ok(await api.decide(await api.wait(run), "allow"))

            joining, stale_read = asyncio.create_task(tail.join()), tail.changed
            await asyncio.sleep(0)
            database.may_report.set()
            await stale_read.wait()
            await joining

            assert tail.run.status in ("queued", "running")


async def drop_streams_at_random(rig, model, apis):
    """Each workspace has runs that keep recording steps. Returns once every reader and every trace of one is gone."""
    chance, ending, turn = random.Random(8), asyncio.Event(), asyncio.Semaphore(AT_ONCE)
    gateway, streamers = rig.cluster.process("gateway"), rig.cluster.processes["streamer"]

    async def keep_going(request):
        if request.turn == 15:
            await ending.wait()
        return "Done." if ending.is_set() else Reply(request.messages[0].text, [Call("kb_list_docs")], delay_seconds=1)

    for api in apis:
        await api.agent()
    runs = [(api, await api.start(model.script(keep_going))) for api in apis for _ in range(5)]
    files = [psutil.Process(process.pid).num_fds() for process in (gateway, *streamers)]
    heard = []

    async def read_and_drop(api, run, seconds, turns):
        """Half go at a random time, perhaps before attaching. The rest go after some frames, however slow those are."""
        reading = asyncio.create_task(read(api, run, turns))
        await asyncio.wait([reading], timeout=seconds)
        reading.cancel()
        with suppress(asyncio.CancelledError):
            await reading

    async def read(api, run, turns):
        url = api.http.base_url
        reader, writer = await asyncio.open_connection(url.host, url.port)
        try:
            request = f"GET {url.path}runs/{run['id']}/stream HTTP/1.0\r\n"
            writer.write(f"{request}Authorization: {api.http.headers['Authorization']}\r\n\r\n".encode())
            assert b" 200 " in await reader.readline()
            while turns and (line := await reader.readline()):
                if marker := re.search(rb"script-\w+", line):
                    heard.append(marker[0].decode() in run["input"])
                    turns -= 1
        finally:
            writer.transport.abort()

    async def in_turn(*arguments):
        async with turn:
            await read_and_drop(*arguments)

    patience = [chance.expovariate(3) if number % 2 else None for number in range(STREAMS)]
    await asyncio.gather(*(in_turn(*chance.choice(runs), seconds, chance.randint(1, 10)) for seconds in patience))

    async def all_closed():
        return not any([await open_streams(streamer) for streamer in streamers])

    def files_are_closed():
        now = [psutil.Process(process.pid).num_fds() for process in (gateway, *streamers)]
        return all(after <= before + 5 for before, after in zip(files, now, strict=True))  # the pool may have filled

    await eventually(all_closed)
    await eventually(files_are_closed)
    await eventually(lambda: rig.value("SELECT count(*) = 0 FROM pg_stat_activity WHERE state LIKE 'idle in%'"))
    ending.set()
    for api, run in runs:
        assert (await api.frames(run))[-1]["status"] == "succeeded"
    assert len(heard) >= STREAMS / 2
    assert all(heard)
    return runs


@pytest.mark.slow
async def test_1000_dropped_streams_leak_nothing_from_a_pool_of_five(rig, api, model):
    await drop_streams_at_random(rig, model, [api])


@pytest.mark.slow
async def test_dropped_streams_leak_nothing_between_two_workspaces_behind_pgbouncer(rig, model):
    apis = [await rig.workspace(), await rig.workspace()]
    async with local_pgbouncer(rig.cluster.urls.service) as pooler:
        env = {"PORTS_DATABASE_URL": through(pooler.port, rig.cluster.urls.service), "PORTS_DATABASE_POOLER": "true"}
        for process in [process for replicas in rig.cluster.processes.values() for process in replicas]:
            if process.running:
                await process.restart(env=env, wait=False)
        await rig.cluster.wait_ready()

        runs = await drop_streams_at_random(rig, model, apis)

        for api in apis:
            listed = {run["id"] for run in ok(await api.http.get("/runs"))["items"]}
            assert listed == {run["id"] for owner, run in runs if owner is api}
            for run in (run for owner, run in runs if owner is not api):
                refused(await api.http.get(f"/runs/{run['id']}/stream"), 404, "not_found")
