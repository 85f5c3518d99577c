"""The shared connections to Postgres and NATS, which must never hold up whoever uses them."""

import asyncio

import pytest

from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import Bus
from tests.support.servers import open_database
from tests.support.waiting import eventually

LOOP_TURNS = 12


async def test_a_statement_can_be_cancelled_at_any_turn_of_the_event_loop(rig):
    async with open_database(rig.cluster.urls.service) as database:
        for turns in range(LOOP_TURNS):
            await database.call("SELECT 1")
            call = asyncio.create_task(database.call("SELECT pg_sleep(2)"))
            for _ in range(turns):
                await asyncio.sleep(0)
            call.cancel()
            with pytest.raises(asyncio.CancelledError):
                await call


@pytest.mark.slow
async def test_nothing_waits_for_a_nats_that_has_stopped_reading(rig):
    heard = asyncio.Event()

    async def hear(_):
        heard.set()

    async def is_heard():
        await bus.publish("test.back")
        return heard.is_set()

    settings = ServiceSettings(database_url="unused", nats_url=rig.cluster.nats_url)
    async with Bus.open(settings, "test") as bus, bus.listen("test.back", hear):
        await eventually(lambda: bus.connected)
        rig.nats.freeze()

        async with asyncio.timeout(30):
            for _ in range(2000):
                await bus.publish("test.flood", bytes(50_000))
                async with bus.listen("test.brief", hear):
                    await asyncio.sleep(0)
        assert bus.client.pending_data_size < 10_000_000

        rig.nats.thaw()
        await eventually(is_heard, 60)
