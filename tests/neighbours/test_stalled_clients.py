"""A client that keeps an HTTP service waiting is dropped, and a slow one is not. The tests move the clock."""

import asyncio
import socket

import pytest
import uvicorn
from starlette.responses import Response
from uvicorn.server import ServerState

from ports_common.service import http_server
from ports_common.service.http_server import CHECK_SECONDS, KEEP_ALIVE_SECONDS, PATIENCE_SECONDS, PROGRESS_BYTES
from tests.support.waiting import eventually

REPLY_BYTES = 2_000_000


async def app(scope, receive, send):
    if scope["path"] == "/busy":
        await asyncio.Event().wait()
    while scope["path"] != "/early" and (await receive()).get("more_body"):
        pass
    await Response(b"x" * REPLY_BYTES if scope["path"] == "/large" else b"")(scope, receive, send)


class Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.loop = asyncio.get_running_loop()

    async def send(self, data):
        """Returns once the server has read it."""
        arrived = asyncio.Event()
        self.server.on_data = arrived.set
        await self.loop.sock_sendall(self.client, data)
        await arrived.wait()
        await asyncio.sleep(0)

    async def read(self, count):
        data = b""
        while len(data) < count and (more := await self.loop.sock_recv(self.client, count - len(data))):
            data += more
        return data

    def is_open_after(self, seconds):
        for _ in range(seconds // CHECK_SECONDS):
            self.server.check_progress()
        return not self.server.transport.is_closing()


class Watched(http_server._Protocol):
    def data_received(self, data):
        super().data_received(data)
        self.on_data()


@pytest.fixture
async def link():
    config, state = uvicorn.Config(app, ws="none", lifespan="off", log_config=None), ServerState()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 * 1024)
        client.connect(listener.getsockname())
        client.setblocking(False)
        accepted, _ = listener.accept()
        transport, server = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: Watched(config, state, {}), accepted
        )
        yield Link(client, server)
        transport.abort()
        for task in list(state.tasks):
            task.cancel()
        await eventually(lambda: not state.tasks and not state.connections)


def post(path, length, more=""):
    return f"POST {path} HTTP/1.1\r\nHost: ports\r\n{more}Content-Length: {length}\r\n\r\n".encode()


async def test_a_connection_that_never_speaks_is_closed(link):
    assert link.is_open_after(PATIENCE_SECONDS)
    assert not link.is_open_after(KEEP_ALIVE_SECONDS)


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\nCookie: ", post("/", 1000)], ids=["head", "body"])
async def test_a_request_that_only_trickles_gets_408(link, start):
    await link.send(start)
    assert link.is_open_after(PATIENCE_SECONDS)
    await link.send(b"x")
    assert not link.is_open_after(CHECK_SECONDS)
    assert await link.read(12) == b"HTTP/1.1 408"


async def test_a_slow_upload_is_served(link):
    await link.send(post("/", 5 * PROGRESS_BYTES))
    for _ in range(5):
        assert link.is_open_after(PATIENCE_SECONDS)
        await link.send(b"x" * PROGRESS_BYTES)
    assert await link.read(12) == b"HTTP/1.1 200"


async def test_an_unfinished_body_is_dropped_after_its_answer_too(link):
    await link.send(post("/early", 1000))
    assert await link.read(12) == b"HTTP/1.1 200"
    await link.send(b"x")
    assert not link.is_open_after(PATIENCE_SECONDS + CHECK_SECONDS)
    assert b"408" not in await link.read(1000)


@pytest.mark.parametrize(
    "request_bytes",
    [post("/busy", 0), post("/busy", 10**6, "Expect: 100-continue\r\n"), post("/busy", 10**6) + b"x" * 70_000],
    ids=["answer", "continue", "read"],
)
async def test_a_client_that_waits_for_the_server_is_kept(link, request_bytes):
    await link.send(request_bytes)
    await eventually(lambda: len(request_bytes) < 1000 or link.server.flow.read_paused)
    assert link.is_open_after(10 * PATIENCE_SECONDS)


async def test_a_reader_is_kept_while_it_reads_and_dropped_when_it_stops(link):
    await link.send(post("/large", 0))
    unsent = link.server.transport.get_write_buffer_size
    for _ in range(3):
        before = await eventually(unsent)
        assert link.is_open_after(PATIENCE_SECONDS // 2)
        await link.read(256 * 1024)
        await eventually(lambda before=before: unsent() < before)
    assert not link.is_open_after(PATIENCE_SECONDS + CHECK_SECONDS)
    with pytest.raises(ConnectionResetError):
        await link.read(REPLY_BYTES)
