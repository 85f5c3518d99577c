"""The gateway's links: to the services behind it when they come and go, and to a client whose stream is quiet."""

import asyncio
import subprocess
import sys

import pytest

from ports_gateway import event_stream
from tests.support.cluster import Cluster
from tests.support.runs import Api, ok, refused


async def test_a_quiet_stream_gets_comment_lines_until_its_client_leaves(monkeypatch):
    assert event_stream.KEEPALIVE_SECONDS == 15
    monkeypatch.setattr(event_stream, "KEEPALIVE_SECONDS", 0.01)
    sent, left = asyncio.Queue(), asyncio.Event()

    async def events():
        yield b"data: 1\n\n"
        await asyncio.Event().wait()

    async def receive():
        await left.wait()
        return {"type": "http.disconnect"}

    responding = asyncio.create_task(event_stream.EventStream(events())({}, receive, sent.put))
    _, frame, *comments = [await sent.get() for _ in range(4)]
    left.set()
    await responding
    assert frame["body"] == b"data: 1\n\n"
    assert [(comment["body"], comment["more_body"]) for comment in comments] == [(b": ping\n\n", True)] * 2


@pytest.mark.slow
async def test_a_service_that_is_back_is_used_at_once(servers):
    async with Cluster(servers, ["gateway", "admission", "streamer"]) as cluster:
        api = Api((await cluster.tenant()).http)
        await api.agent()
        for service, request in (("admission", lambda: api.post("Hi.")), ("streamer", lambda: api.http.get("/runs"))):
            for _ in range(2):
                await cluster.process(service).kill()
                refused(await request(), 503, "unavailable")
                await cluster.process(service).start()
                ok(await request())


@pytest.mark.slow
async def test_a_request_on_a_connection_that_the_mcp_service_had_closed_is_sent_again(servers):
    async def answer_once_and_then_hang_up(reader, writer):
        await reader.readuntil(b"{}")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        hung_up_on.append(await reader.read(1))
        writer.close()

    hung_up_on = []
    async with await asyncio.start_server(answer_once_and_then_hang_up, "127.0.0.1", 0) as mcp:
        env = {"PORTS_MCP_URL": f"http://127.0.0.1:{mcp.sockets[0].getsockname()[1]}"}
        async with Cluster(servers, ["gateway"], env=env) as cluster:
            http = (await cluster.tenant()).http
            for _ in range(3):
                ok(await http.post(f"{cluster.url}/api/mcp", json={}))
            assert hung_up_on == [b"P", b"P"]


@pytest.mark.slow
def test_the_gateway_and_the_worker_start_without_the_mcp_sdk():
    check = "import sys, ports_gateway.main, ports_worker.main; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
