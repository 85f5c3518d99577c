"""Large requests and replies share a bounded room, and hold it for as long as they are in memory."""

import asyncio
import socket
from contextlib import ExitStack
from unittest.mock import AsyncMock

import pytest
from starlette.requests import Request
from starlette.responses import Response

from ports_cli.loopback import Reservations
from ports_common.base.errors import Refusal
from ports_common.base.fair_share import Shares
from ports_common.service import bytes_in_flight
from ports_common.service.bytes_in_flight import BytesInFlight
from ports_common.service.rpc import forwarded_metadata
from ports_gateway.in_flight import REQUEST_BYTES
from ports_gateway.run_services import RunServices
from ports_gateway.settings import GatewaySettings
from ports_gateway.uploads import FORM_OVERHEAD_BYTES
from ports_knowledge.parsing.parsed import MAX_FILE_BYTES
from ports_protos.v1.streamer_pb2 import StreamRunRequest
from tests.support.cluster import Cluster
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, ok, refused
from tests.support.tool_server import ToolServer
from tests.support.waiting import eventually

MB = 1_000_000


async def workspace_of(scope):
    return scope["workspace"]


async def echo_size(scope, receive, send):
    await Request(scope, receive).body()
    await Response(b"x" * scope["reply_bytes"])(scope, receive, send)


class Client:
    """It sends the end of its body, and takes its reply's, once `moving` is set."""

    def __init__(self, app, workspace, *, sends=0, gets=0, method="POST", declares=True):
        self.status, self.sent, self.got, self.moving = None, 0, b"", asyncio.Event()
        self._pieces = [sends // 2, sends // 2] if sends else [0]
        headers = [(b"content-length", b"%d" % sends)] if declares else []
        scope = {"type": "http", "method": method, "headers": headers, "workspace": workspace, "reply_bytes": gets}
        self.task = asyncio.create_task(app({**scope, "starlette.max_body_size": 4 * MB}, self._receive, self._send))

    async def _receive(self):
        if self.sent:
            await self.moving.wait()
        self.sent += (size := self._pieces.pop())
        return {"type": "http.request", "body": b"x" * size, "more_body": bool(self._pieces)}

    async def _send(self, message):
        self.status = message.get("status", self.status)
        if self.got:
            await self.moving.wait()
        self.got += message.get("body", b"")

    async def finish(self):
        self.moving.set()
        await self.task
        return self.status


@pytest.fixture
async def client():
    app, clients = BytesInFlight(workspace_of, request_bytes=10 * MB, reply_bytes=10 * MB).around(echo_size), []

    async def connect(workspace, **request):
        clients.append(Client(app, workspace, **request))
        for _ in range(10):
            await asyncio.sleep(0)
        return clients[-1]

    yield connect
    await asyncio.gather(*(client.finish() for client in clients))


async def test_uploads_past_a_share_wait_unread_while_small_ones_and_a_neighbours_go_on(client):
    first, *_, waiting = [await client("noisy", sends=2 * MB) for _ in range(5)]
    assert (first.sent, waiting.sent) == (MB, 0)
    assert await (await client("noisy", sends=1000)).finish() == 200
    assert await (await client("quiet", sends=2 * MB)).finish() == 200
    assert waiting.sent == 0
    await first.finish()
    assert await waiting.finish() == 200


async def test_a_body_of_unknown_length_counts_as_the_most_that_it_may_be(client):
    _, _, third = [await client("noisy", sends=200_000, declares=False) for _ in range(3)]
    third.moving.set()
    await client("quiet")
    assert third.status is None


@pytest.mark.parametrize("limit", ["WAIT_SECONDS", "MAX_WAITING_PER_WORKSPACE"])
async def test_an_upload_that_can_wait_no_more_is_refused(client, monkeypatch, limit):
    monkeypatch.setattr(bytes_in_flight, limit, 0)
    first, _, third = [await client("noisy", sends=4 * MB) for _ in range(3)]
    assert (await third.finish(), third.sent) == (429, 0)
    assert b"share is in use" in third.got
    await first.finish()
    assert await (await client("noisy", sends=4 * MB)).finish() == 200


async def test_replies_hold_room_until_they_are_taken(client, monkeypatch):
    monkeypatch.setattr(bytes_in_flight, "WITHOUT_ROOM_SECONDS", 0.01)
    stalled = [await client("noisy", gets=2 * MB, method="GET") for _ in range(5)]
    assert [reader.status for reader in stalled] == [200, 200, 200, 200, 429]
    assert await (await client("quiet", gets=2 * MB, method="GET")).finish() == 200

    write = await client("noisy", gets=2 * MB)
    await write.task
    assert write.status == 200
    assert len(write.got) < MB

    await stalled[0].finish()
    assert len(stalled[0].got) == 2 * MB
    assert (await client("noisy", gets=2 * MB, method="GET")).status == 200


async def test_replies_that_need_no_key_take_no_workspaces_room(client):
    assert [(await client(None, gets=400_000, method="GET")).status for _ in range(3)] == [200, 200, 429]
    assert (await client("quiet", gets=20 * MB, method="GET")).status == 200


def test_a_newcomer_has_room_for_the_largest_document():
    assert Shares(REQUEST_BYTES).reserve >= MAX_FILE_BYTES + FORM_OVERHEAD_BYTES


async def status_of(client, port, head):
    """Sends a request's head, and reads no more than the status of the reply."""
    loop = asyncio.get_running_loop()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.setblocking(False)
    await loop.sock_connect(client, ("127.0.0.1", port))
    await loop.sock_sendall(client, f"{head}\r\nHost: ports\r\n\r\n".encode())
    return int((await loop.sock_recv(client, 12))[-3:])


@pytest.mark.parametrize(
    ("service", "path", "size"), [("gateway", "/api/v1/documents", 30 * MB), ("mcp", "/api/mcp", MB)]
)
async def test_a_service_asks_for_only_so_many_large_bodies_at_once(stack, tenant, service, path, size):
    def start(key):
        head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {key}\r\nContent-Length: {size}\r\nExpect: 100-continue"
        head += "\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream"
        return status_of(sockets.enter_context(socket.socket()), stack.process(service).port, head)

    logged = len(stack.process(service).log())
    with ExitStack() as sockets:
        starts = [asyncio.create_task(start(tenant.key)) for _ in range(120)]
        await eventually(lambda: sum(start.done() for start in starts) >= 20)
        assert await start((await stack.tenant()).key) == 100
        assert {start.result() for start in starts if start.done()} == {100, 429}
        for waiting in starts:
            waiting.cancel()
        await asyncio.wait(starts)

    async def room_is_free_again():
        url = stack.process(service).url + path
        return (await tenant.http.post(url, json={"path": "a", "text": "word " * 20_000})).status_code != 429

    await eventually(room_is_free_again)
    assert "Traceback" not in stack.process(service).log()[logged:]


async def test_a_large_body_without_a_key_is_not_read(stack):
    with socket.socket() as client:
        head = f"PUT /api/v1/agents/a HTTP/1.1\r\nContent-Length: {MB}\r\nExpect: 100-continue"
        assert await status_of(client, stack.process("gateway").port, head) == 401


async def test_json_of_too_many_values_is_refused_before_it_is_parsed(tenant):
    reply = await tenant.http.put(
        "/agents/a", content="[" + "{}," * 500_000, headers={"Content-Type": "application/json"}
    )
    assert "50,000 values" in refused(reply, 422, "invalid_request")


async def large_run(api, model, results):
    async with ToolServer() as shop:
        shop.add_tool("lookup", lambda _: "word " * 45_000)
        ok(await api.http.put("/mcp-servers/shop", json=shop.registration()))
        await api.agent(tools=["shop__lookup"], budgets={"maxSteps": 50, "maxTokens": 10**6})
        calls = [Call("shop__lookup", {"orderId": str(number)}) for number in range(results)]
        return await api.run(model.script(Reply(calls=calls), "Done."))


async def test_a_stream_that_had_to_wait_for_room_loses_and_repeats_nothing(stack, tenant, api, model):
    run = await large_run(api, model, 3)

    class Scarce:
        """Has room only for those who wait for it."""

        held, waits = False, 0

        async def take(self, amount, *, within_seconds=0):
            self.waits += bool(within_seconds)
            self.held = self.held or bool(within_seconds)
            return self.held

        async def give_back(self):
            self.held = False

    settings = GatewaySettings(database_url="unused", streamer_address=stack.process("streamer").address)
    request, room = StreamRunRequest(run_id=run["id"]), Scarce()
    async with RunServices.open(settings, asyncio.Event()) as runs:
        events = [event async for event in runs.stream(request, forwarded_metadata(f"Bearer {tenant.key}"), room)]
    assert room.waits == 3
    assert b"".join(events) == (await tenant.http.get(f"/runs/{run['id']}/stream")).content


async def test_a_stream_polls_for_a_connection_once_however_often_it_tries_to_attach(monkeypatch):
    monkeypatch.setattr("ports_gateway.run_services._connected", connected := AsyncMock())
    with Reservations() as reservations:
        settings = GatewaySettings(database_url="unused", streamer_address=f"127.0.0.1:{reservations.reserve()}")
        async with RunServices.open(settings, asyncio.Event()) as runs:
            with pytest.raises(Refusal) as refusal:
                await anext(runs.stream(StreamRunRequest(), (), room=None))
    assert (refusal.value.code, connected.await_count) == ("unavailable", 1)


@pytest.mark.slow
async def test_a_stream_counts_for_as_long_as_its_client_has_not_taken_it(servers, model):
    slots = {"default": model.slot(contextTokens=10**6)}
    limited = {"gateway": {"PORTS_MAX_STREAMS_PER_WORKSPACE": 1}}
    async with Cluster(
        servers, ["gateway", "admission", "streamer", "worker"], slots=slots, service_env=limited
    ) as cluster:
        api = Api((tenant := await cluster.tenant()).http)
        run = await large_run(api, model, 12)
        assert [step["index"] for step in run["steps"]] == list(range(run["stepCount"]))
        path = f"/runs/{run['id']}/stream"
        with socket.socket() as stalled:
            head = f"GET /api/v1{path} HTTP/1.1\r\nAuthorization: Bearer {tenant.key}"
            assert await status_of(stalled, cluster.process("gateway").port, head) == 200
            assert "may have 1 streams" in refused(await api.http.get(path), 429, "rate_limited")

        async def is_served():
            return (await api.http.get(path)).is_success

        await eventually(is_served)
