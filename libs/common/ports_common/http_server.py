"""Serves an ASGI application for as long as a service runs."""

import socket
from collections.abc import Generator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ports_common.lifecycle import Service, cannot_listen, in_background
from ports_common.settings import Address

# Longer than a load balancer's usual 60 s, so that it is never the server that closes a connection in use.
KEEP_ALIVE_SECONDS = 75
BACKLOG = 4096
MAX_HEAD_BYTES = 64 * 1024


class _Protocol(HttpToolsProtocol):
    """Uvicorn's own would gather a URL, headers or trailers without end, from a caller with no key."""

    _gathered = 0

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"A request's URL and headers may be at most {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEAD_BYTES:
            raise ValueError("the head is too long")  # it came in one read, and uvicorn answers this with 400
        self._gathered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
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

    async with in_background(stop_when_asked()):
        service.ready()
        await server.serve([listener])
