"""A workspace's database server that misbehaves is refused. It cannot stall a service or fill its memory."""

import asyncio
import struct
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_network

import pytest

from ports_common.base.egress import EgressGuard
from ports_common.base.errors import Refusal
from ports_knowledge.data.connectors import ConnectorRequest, Target, connect
from ports_knowledge.data.queries import QueryDefinition
from ports_knowledge.store import tenant_database

LOOPBACK = EgressGuard([ip_network("127.0.0.0/8")])


def message(kind, body=b""):
    return kind + struct.pack("!I", len(body) + 4) + body


def query(sql, **more):
    return QueryDefinition(connector="shop", description="Rows.", sql=sql, **more)


async def run(url, definition):
    async with connect(LOOPBACK, Target.of(ConnectorRequest(url=url))) as session:
        return await tenant_database.run(session, definition, [])


@asynccontextmanager
async def server_that(converse):
    async def serve(reader, writer):
        sessions.append(asyncio.current_task())
        with suppress(OSError):
            await reader.read(1024)
            await converse(reader, writer)
            await reader.read()
        writer.transport.abort()

    sessions = []
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"postgresql://ann:secret@127.0.0.1:{server.sockets[0].getsockname()[1]}/shop?sslmode=disable"
        await asyncio.gather(*sessions)


SIGNED_IN = message(b"R", bytes(4)) + message(b"S", b"server_version\x0018.0\0") + message(b"Z", b"I")


@pytest.mark.parametrize(
    ("first", "endlessly", "cause"),
    [
        (b"", message(b"N", b"Mhello\0\0") * 1000, "Cannot connect .* 50,000 messages"),
        (SIGNED_IN, message(b"D", b"\0\1" + struct.pack("!I", 60_000) + bytes(60_000)), "failed: .* 10 MiB"),
        (SIGNED_IN, b"D\x7f\xff\xff\xff" + bytes(60_000), "10 MiB"),
        (SIGNED_IN, b"D\0\0\0\0", "not Postgres"),
    ],
    ids=["endless notices", "endless rows", "one huge row", "no length"],
)
async def test_a_reply_past_all_reason_is_cut_off(first, endlessly, cause):
    async def converse(reader, writer):
        writer.write(first)
        if first:
            await reader.read(1024)
        while True:
            writer.write(endlessly)
            await writer.drain()
            await asyncio.sleep(0)

    async with server_that(converse) as url:
        with pytest.raises(Refusal, match=cause):
            await run(url, query("SELECT 1", timeout_ms=30_000))


async def test_a_server_cannot_have_the_password_hashed_for_minutes():
    async def converse(reader, writer):
        writer.write(message(b"R", struct.pack("!I", 10) + b"SCRAM-SHA-256\0\0"))
        nonce = (await reader.read(1024)).rpartition(b"r=")[2]
        writer.write(message(b"R", struct.pack("!I", 11) + b"r=" + nonce + b"x,s=c2FsdA==,i=0020000000"))

    async with server_that(converse) as url:
        with pytest.raises(Refusal, match="scram_iterations may be at most"):
            await run(url, query("SELECT 1"))


async def test_the_most_that_a_real_server_sends_is_within_the_limits(database_urls):
    widest = await run(database_urls.service, query("SELECT repeat('😀', 200000) FROM generate_series(1, 100)"))
    longest = await run(database_urls.service, query("SELECT generate_series(1, 5000) AS n", max_rows=1000))
    assert (widest.rows, widest.truncated, len(longest.rows), longest.truncated) == ([], True, 1000, True)
