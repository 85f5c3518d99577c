"""Serves an ASGI application for as long as a service runs."""

import asyncio
import socket
import struct
from collections.abc import Generator
from contextlib import contextmanager, suppress

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ports_common.base.settings import Address
from ports_common.service.lifecycle import Service, cannot_listen, in_background

# Longer than a load balancer's usual 60 s, so that it is never the server that closes a connection in use.
KEEP_ALIVE_SECONDS = 75
BACKLOG = 4096
MAX_HEAD_BYTES = 64 * 1024
# A client is dropped once it has kept the server waiting this long for the whole of a head, for the next
# PROGRESS_BYTES of a body, or to take any of a reply.
PATIENCE_SECONDS = 60
PROGRESS_BYTES = 16 * 1024
# Patience is counted in checks, so time in which the process itself stood still is held against nobody.
CHECK_SECONDS = 2
# The kernel would otherwise take megabytes of a reply, and say nothing until a third of them had gone.
MAX_UNSENT_BYTES = 64 * 1024

_TIMED_OUT = b"HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class _Protocol(HttpToolsProtocol):
    """Uvicorn's own would gather a URL, headers or trailers without end, from a caller with no key.

    It would also wait for ever for a client that has stopped sending or reading.
    """

    _gathered = 0
    _in_head = _in_body = False
    _body_bytes = _unsent_bytes = 0
    _seconds_not_sending = _seconds_not_reading = 0

    def check_progress(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        stuck = 0 < self._unsent_bytes <= unsent
        self._seconds_not_reading = self._seconds_not_reading + CHECK_SECONDS if stuck else 0
        self._unsent_bytes = unsent
        if not unsent and self._awaits_client():
            self._seconds_not_sending += CHECK_SECONDS
        if self._seconds_not_reading >= PATIENCE_SECONDS:
            # After an orderly close, the kernel would go on holding what is unsent.
            with suppress(OSError):
                client = self.transport.get_extra_info("socket")
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self.transport.abort()
        elif self._seconds_not_sending > (PATIENCE_SECONDS if self._in_head or self._in_body else KEEP_ALIVE_SECONDS):
            if self._in_head or (self._in_body and not self.cycle.response_started):
                self.transport.write(_TIMED_OUT)
            self.transport.close()

    def _awaits_client(self) -> bool:
        """Not while it is the server that reads no further, or has yet to answer."""
        if self.transport.is_closing() or self.flow.read_paused:
            return False
        if self.cycle is None or self.cycle.response_complete:
            return True
        return self._in_body and not self.cycle.waiting_for_100_continue

    def resume_writing(self) -> None:
        self._unsent_bytes = 0
        super().resume_writing()

    def on_message_begin(self) -> None:
        self._in_head, self._seconds_not_sending = True, 0
        super().on_message_begin()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        with suppress(OSError):
            client = transport.get_extra_info("socket")
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
        super().connection_made(transport)

    def on_message_complete(self) -> None:
        self._in_body, self._seconds_not_sending = False, 0
        super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's URL and headers may be at most {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEAD_BYTES:
            raise ValueError("the head is too long")  # it came in one read, and uvicorn answers this with 400
        self._gathered = self._body_bytes = self._seconds_not_sending = 0
        super().on_headers_complete()
        self._in_head, self._in_body = False, True

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        self._body_bytes += len(body)
        if self._body_bytes >= PROGRESS_BYTES:
            self._body_bytes = self._seconds_not_sending = 0
        super().on_body(body)


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        yield  # the service's lifecycle owns the signals


async def serve_http(service: Service, app: ASGIApp, address: Address, drain_seconds: float) -> None:
    """Return once the service is stopping and the requests in hand have ended. No lifespan events are sent."""
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        raise cannot_listen(address, error) from None
    config = uvicorn.Config(
        app,
        http=_Protocol,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=round(drain_seconds),
    )
    server = _Server(config)

    async def stop_when_asked() -> None:
        await service.stopping.wait()
        server.should_exit = True

    async def drop_stalled_clients() -> None:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for connection in list(server.server_state.connections):
                if isinstance(connection, _Protocol):
                    connection.check_progress()

    async with in_background(stop_when_asked(), drop_stalled_clients()):
        service.ready()
        await server.serve([listener])
