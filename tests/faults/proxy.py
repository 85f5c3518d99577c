"""A loopback TCP proxy that mistreats chosen statements on their way to Postgres.

Its client needs PORTS_DATABASE_POOLER, which makes it send a statement's text every time, before the arguments. It also
puts each statement in a transaction, which the proxy commits for it where a statement alone would have committed.
"""

import asyncio
from contextlib import suppress

PARSE = b"P"
EXECUTE = b"E\0\0\0\x09\0"
COMMIT = b"Q\0\0\0\x0bCOMMIT\0"
READY_FOR_QUERY = b"Z\0\0\0\5I"
CHUNK_BYTES = 1 << 16


class Proxy:
    def __init__(self, target_port):
        self._target_port = target_port
        self._links = {}
        # Takes a statement's text, and returns None or one of the faults below.
        self.choose_fault = lambda _: None
        self.faults = 0
        self.deliver = asyncio.Event()
        self.delivered = asyncio.Event()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def once(self, function, fault):
        """Mistreat the next statement that calls this SQL function."""
        before = self.faults
        self.choose_fault = lambda statement: fault if function in statement and self.faults == before else None

    def tell_clients(self, data):
        for client in self._links.values():
            client.write(data)

    async def lose_reply(self, request, client, server, replies):
        """The statement commits, and its client hears only that the connection has gone."""
        server.write(request + COMMIT)
        await replies.readuntil(READY_FOR_QUERY)

    async def delay_request(self, request, client, server, replies):
        """The client loses its connection at once, and the statement arrives when `deliver` is set."""
        client.transport.abort()
        await self.deliver.wait()
        await self.lose_reply(request, client, server, replies)
        self.delivered.set()

    async def fall_silent(self, request, client, server, replies):
        """Nothing is forwarded any more and nothing is closed, as when a firewall forgets a connection."""
        await asyncio.Future()

    async def _link(self, requests, client):
        self._links[asyncio.current_task()] = client
        server, answering, statement = None, None, b""
        try:
            with suppress(OSError, EOFError, asyncio.CancelledError):
                replies, server = await asyncio.open_connection("127.0.0.1", self._target_port)
                answering = asyncio.create_task(_copy(replies, client))
                while data := await requests.read(CHUNK_BYTES):
                    statement = data if data.startswith(PARSE) else statement
                    if EXECUTE in data and (fault := self.choose_fault(statement)):
                        self.faults += 1
                        answering.cancel()
                        await asyncio.wait([answering])
                        await fault(data, client, server, replies)
                        return
                    server.write(data)
        finally:
            del self._links[asyncio.current_task()]
            client.transport.abort()
            if server:
                answering.cancel()
                server.transport.abort()


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(CHUNK_BYTES):
            writer.write(data)
    writer.close()
