"""Tickets reach a worker on any NATS: a cluster that loses a node, a changed stream, an account with limits."""

import asyncio
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from urllib.parse import quote

import nats.errors
import pytest
from nats.js import api

from ports_cli.operator.doctor.peers import check_nats
from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import Bus
from ports_common.service.lifecycle import in_background
from ports_worker.leasing import tickets
from tests.support.replicas import nats_cluster, reconfigure
from tests.support.servers import local_nats
from tests.support.waiting import eventually

STREAM, PASSWORD = "PORTS_TICKETS", "p@ss/w:rd,%41 #é"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(tickets, "PULL_SECONDS", 1)
    monkeypatch.setattr(tickets, "RETRY_SECONDS", 0.1)


def settings_for(url):
    return ServiceSettings(database_url="unused", nats_url=url)


@asynccontextmanager
async def account_with(folder, limits):
    async with local_nats(folder) as (server, _):
        account = {"users": [{"user": "ports", "password": "secret"}], "jetstream": limits}
        await reconfigure(server, authorization=None, accounts={"PORTS": account})
        yield f"nats://ports:secret@{server.address}"


async def answer_to(question):
    """A stream and its consumer each elect a leader, and neither answers until it has one."""

    async def answered():
        with suppress(nats.errors.Error):
            info = await question()
            return info if info.cluster is None or info.cluster.leader else None

    return await eventually(answered, 60)


class Worker:
    def __init__(self, bus):
        self.bus, self.taken = bus, 0

    async def free_slots(self):
        return 1

    def on_ticket(self):
        self.taken += 1

    async def gets_a_ticket(self):
        before = self.taken

        async def one_arrives():
            await self.bus.announce_queued()
            return self.taken > before

        await eventually(one_arrives, 60)

    async def stream(self):
        return await answer_to(lambda: self.bus.client.jetstream(timeout=1).stream_info(STREAM))

    async def consumer(self):
        return await answer_to(lambda: self.bus.client.jetstream(timeout=1).consumer_info(STREAM, "workers"))

    async def pulls_from_the_queue(self):
        """A ticket that is published from now on."""
        last = (await self.stream()).state.last_seq

        async def one_is_delivered():
            await self.bus.announce_queued()
            consumer = await self.consumer()
            return consumer.delivered.stream_seq > last and consumer.ack_floor.stream_seq

        await eventually(one_is_delivered, 60)
        return await self.stream()


@asynccontextmanager
async def worker_on(url):
    async with Bus.open(settings_for(url), "test") as bus:
        await eventually(lambda: bus.connected)
        worker = Worker(bus)
        async with in_background(tickets.Tickets(bus, worker.free_slots, worker.on_ticket).keep_pulling()):
            yield worker


async def finding_that_is(status, url):
    async def found():
        finding = await check_nats(settings_for(url))
        return finding.status == status and finding.detail

    return await eventually(found)


@pytest.fixture
async def nodes(tmp_path):
    async with nats_cluster(tmp_path, PASSWORD) as servers_and_url:
        yield servers_and_url


@pytest.mark.slow
@pytest.mark.parametrize("leads_the_consumer_too", [True, False])
async def test_in_a_cluster_the_queue_outlives_its_leader(nodes, leads_the_consumer_too):
    servers, url = nodes
    await finding_that_is("ok", url)
    async with worker_on(url) as worker:
        stream = await worker.pulls_from_the_queue()
        assert stream.config.num_replicas == 3

        async def leaders_are_placed():
            if ((await worker.consumer()).cluster.leader == stream.cluster.leader) == leads_the_consumer_too:
                return True
            with suppress(nats.errors.Error):
                await worker.bus.client.request(f"$JS.API.CONSUMER.LEADER.STEPDOWN.{STREAM}.workers", timeout=5)
            return False

        await eventually(leaders_are_placed, 60)
        await servers[stream.cluster.leader].kill()
        await worker.gets_a_ticket()
        assert (await worker.pulls_from_the_queue()).cluster.leader != stream.cluster.leader
        await finding_that_is("ok", url)


@pytest.mark.slow
async def test_tickets_outlive_the_node_of_a_stream_with_one_replica(nodes):
    servers, url = nodes
    await finding_that_is("ok", url)
    async with Bus.open(settings_for(url), "operator") as operator:
        await eventually(lambda: operator.connected)
        await answer_to(lambda: operator.client.jetstream().add_stream(tickets.STREAM, num_replicas=1))
    async with worker_on(url) as worker:
        await servers[(await worker.pulls_from_the_queue()).cluster.leader].kill()
        await finding_that_is("warning", url)
        await worker.gets_a_ticket()


async def test_a_stream_and_a_consumer_that_an_operator_changed_are_used_as_they_are(tmp_path):
    async with local_nats(tmp_path) as (_, url), Bus.open(settings_for(url), "operator") as operator:
        await eventually(lambda: operator.connected)
        jetstream = operator.client.jetstream()
        await jetstream.add_stream(replace(tickets.STREAM, max_age=600, storage=api.StorageType.FILE))
        await jetstream.add_consumer(STREAM, replace(tickets.CONSUMER, max_waiting=7))
        async with worker_on(url) as worker:
            assert (await worker.pulls_from_the_queue()).config.max_age == 600
            await finding_that_is("ok", url)


@pytest.mark.parametrize(
    ("limits", "storage"),
    [
        ({"max_bytes_required": True}, "memory"),
        ({"max_mem": 0, "max_file": 2**20}, "file"),
        ({"max_ack_pending": 10}, "memory"),
    ],
)
async def test_the_queue_fits_an_account_with_limits(tmp_path, limits, storage):
    async with account_with(tmp_path, limits) as url, worker_on(url) as worker:
        assert (await worker.pulls_from_the_queue()).config.storage == storage
        await finding_that_is("ok", url)


async def test_with_no_room_for_the_queue_tickets_flow_and_the_doctor_says_why(tmp_path):
    async with account_with(tmp_path, {"max_streams": 1}) as url, Bus.open(settings_for(url), "operator") as operator:
        await eventually(lambda: operator.connected)
        await operator.client.jetstream().add_stream(name="OTHER", subjects=["other"])
        async with worker_on(url) as worker:
            await worker.gets_a_ticket()
            assert "maximum number of streams" in await finding_that_is("warning", url)

            await operator.client.jetstream().delete_stream("OTHER")
            await worker.pulls_from_the_queue()
            await finding_that_is("ok", url)


async def test_without_jetstream_each_ticket_goes_to_one_worker(tmp_path):
    async with local_nats(tmp_path) as (server, url):
        await reconfigure(server, jetstream=None)
        async with worker_on(url) as first, worker_on(url) as second:
            await first.gets_a_ticket()
            await second.gets_a_ticket()
            assert "JetStream is off" in await finding_that_is("warning", url)
            before = first.taken + second.taken
            for _ in range(20):
                await first.bus.announce_queued()
            await eventually(lambda: first.taken + second.taken >= before + 20)
            await asyncio.gather(first.bus.client.flush(), second.bus.client.flush())
            assert first.taken + second.taken == before + 20


@pytest.mark.parametrize("login", [{"user": "a@b", "password": PASSWORD}, {"token": PASSWORD}])
async def test_a_percent_encoded_login_is_decoded(tmp_path, login):
    async with local_nats(tmp_path) as (server, _):
        await reconfigure(server, authorization=login)
        url = f"nats://{':'.join(quote(part, safe='') for part in login.values())}@{server.address}"
        assert (await check_nats(settings_for(url))).status == "ok"
        async with worker_on(url) as worker:
            await worker.gets_a_ticket()
