"""The blocking and the async client. They hold the I/O; `Operations` says what can be asked."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, closing, contextmanager
from typing import Any, Self, TypeVar

import httpx
from httpx_sse import EventSource, SSEError

from ports_client.calls import Backoff, Call, StreamCursor
from ports_client.errors import PortsError
from ports_client.operations import Operations
from ports_client.proxy import proxy_for
from ports_client.shapes import Frame, Id, Page
from ports_client.stop_signals import on_stop_signal
from ports_client.tool_server import DEFAULT_CONCURRENCY, StopEvent, ToolServer

T = TypeVar("T")

API_PREFIX = "/api/v1"
CONNECT_SECONDS = 5.0


class _Client(Operations):
    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        workspace_id: Id | None = None,
        timeout: float = 30.0,
        max_retries: int = 4,
        max_reconnects: int = 30,
        **httpx_options: Any,
    ) -> None:
        """The first three default to PORTS_URL, PORTS_API_KEY and PORTS_WORKSPACE_ID.

        `max_retries` bounds the repeats of one request, and `max_reconnects` the failures in a row of a stream that
        had been open. Other options, such as `verify`, `proxy` and `headers`, go to httpx.
        """
        self._max_retries = max_retries
        self._max_reconnects = max_reconnects
        headers = {"Authorization": f"Bearer {_header_value(api_key, 'api_key', 'PORTS_API_KEY')}"}
        if workspace := workspace_id or os.environ.get("PORTS_WORKSPACE_ID"):
            headers["X-Workspace-Id"] = _header_value(str(workspace), "workspace_id", "PORTS_WORKSPACE_ID")
        base_url = _base_url(url)
        # Every open stream holds a connection, so a limit on connections would starve the other requests.
        httpx_options.setdefault("limits", httpx.Limits(max_connections=None, max_keepalive_connections=20))
        if base_url.startswith("http://"):
            # Loading the certificate store takes longer than most requests. This context trusts nobody.
            httpx_options.setdefault("verify", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        if httpx_options.get("trust_env", True) and not httpx_options.get("proxy") and "transport" not in httpx_options:
            # This leaves httpx nothing to read from the environment.
            verify = httpx.create_ssl_context(httpx_options.get("verify", True))
            httpx_options |= {"proxy": proxy_for(httpx.URL(base_url)), "verify": verify, "trust_env": False}
        self._open(
            base_url=base_url,
            headers={**httpx_options.pop("headers", {}), **headers},
            timeout=httpx.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS)),
            **httpx_options,
        )

    def _open(self, **options: Any) -> None:
        raise NotImplementedError

    def _cursor(self, run_id: Id, after: int | None, follow: bool) -> StreamCursor:
        return StreamCursor(run_id, after, follow, max_retries=self._max_retries, max_reconnects=self._max_reconnects)


class Ports(_Client):
    """The blocking client. Threads may share one."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def stream_run(self, run_id: Id, *, after: int | None = None, follow: bool = False) -> Generator[Frame, None, None]:
        """The run's frames past step `after`, each once, until it ends or, unless `follow`, is suspended."""
        cursor = self._cursor(run_id, after, follow)
        while True:
            request = cursor.request(self._http)
            try:
                with _translating(request), closing(self._http.send(request, stream=True)) as response:
                    if not response.is_success:
                        response.read()
                        raise PortsError.from_response(response)
                    cursor.connected()
                    for event in EventSource(response).iter_sse():
                        if frame := cursor.accept(event.id, event.data):
                            yield frame
                        if cursor.closed:
                            return
                    raise httpx.ReadError("the stream ended early")
            except PortsError as error:
                time.sleep(cursor.delay_after(error))

    def serve_tools(
        self,
        agent: str,
        functions: Iterable[Callable[..., object]],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        stop: StopEvent | None = None,
    ) -> None:
        """Carry out the agent's calls of these functions, sync or async, at most `concurrency` at once.

        After SIGINT, SIGTERM or `stop.set()`, it answers the calls in hand and returns.
        """

        def send(call: Call[T]) -> Awaitable[T]:
            return asyncio.wrap_future(senders.submit(self._send, call))

        server = ToolServer(send, agent, functions, concurrency, stop)
        # One for each answer and one for the claim, so that no request waits for a function's thread.
        with ThreadPoolExecutor(concurrency + 1, "ports-request") as senders, on_stop_signal(server.stop):
            asyncio.run(server.serve())

    def _send(self, call: Call[T]) -> T:
        request = call.request(self._http)
        with _translating(request):
            return call.result(self._http.send(request))

    def _perform(self, call: Call[T]) -> T:
        backoff = Backoff(self._max_retries)
        while True:
            try:
                return self._send(call)
            except PortsError as error:
                if not call.may_repeat_after(error):
                    raise
                time.sleep(backoff.delay_after(error))

    def _iterate(self, call: Call[Page[T]]) -> Iterator[T]:
        while True:
            page = self._perform(call)
            yield from page.items
            if not page.next_cursor:
                return
            call = call.at_cursor(page.next_cursor)


class AsyncPorts(_Client):
    """The same methods as `Ports`, for asyncio."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def stream_run(
        self, run_id: Id, *, after: int | None = None, follow: bool = False
    ) -> AsyncGenerator[Frame, None]:
        """The run's frames past step `after`, each once, until it ends or, unless `follow`, is suspended."""
        cursor = self._cursor(run_id, after, follow)
        while True:
            request = cursor.request(self._http)
            try:
                with _translating(request):
                    response = await self._http.send(request, stream=True)
                    async with aclosing(response), aclosing(EventSource(response).aiter_sse()) as events:
                        if not response.is_success:
                            await response.aread()
                            raise PortsError.from_response(response)
                        cursor.connected()
                        async for event in events:
                            if frame := cursor.accept(event.id, event.data):
                                yield frame
                            if cursor.closed:
                                return
                    raise httpx.ReadError("the stream ended early")
            except PortsError as error:
                await asyncio.sleep(cursor.delay_after(error))

    async def serve_tools(
        self,
        agent: str,
        functions: Iterable[Callable[..., object]],
        *,
        concurrency: int = DEFAULT_CONCURRENCY,
        stop: StopEvent | None = None,
    ) -> None:
        """Carry out the agent's calls of these functions, sync or async, at most `concurrency` at once.

        After SIGINT, SIGTERM, `stop.set()` or a cancellation, it answers the calls in hand and ends.
        """
        server = ToolServer(self._send, agent, functions, concurrency, stop)
        with on_stop_signal(server.stop):
            await server.serve()

    async def _send(self, call: Call[T]) -> T:
        request = call.request(self._http)
        with _translating(request):
            return call.result(await self._http.send(request))

    async def _perform(self, call: Call[T]) -> T:
        backoff = Backoff(self._max_retries)
        while True:
            try:
                return await self._send(call)
            except PortsError as error:
                if not call.may_repeat_after(error):
                    raise
                await asyncio.sleep(backoff.delay_after(error))

    async def _iterate(self, call: Call[Page[T]]) -> AsyncIterator[T]:
        while True:
            page = await self._perform(call)
            for item in page.items:
                yield item
            if not page.next_cursor:
                return
            call = call.at_cursor(page.next_cursor)


@contextmanager
def _translating(request: httpx.Request) -> Iterator[None]:
    try:
        yield
    except SSEError as error:
        raise PortsError("bad_response", f"The reply to GET {request.url.path} is not a stream of events.") from error
    except httpx.RequestError as error:
        raise PortsError.unreachable(request.url, error) from error


def _base_url(url: str | None) -> str:
    address = (url or os.environ.get("PORTS_URL", "")).strip().rstrip("/").removesuffix(API_PREFIX)
    try:
        parsed = httpx.URL(address)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or (parsed.port or 0) > 65535:
        raise PortsError(
            "not_configured", "Set PORTS_URL (or `url`) to an address that starts with http:// or https://."
        )
    return address + API_PREFIX


def _header_value(value: str | None, option: str, variable: str) -> str:
    """Checked here because httpx would quote the bad value, which may be a key, in its error."""
    value = (value or os.environ.get(variable, "")).strip()
    if not re.fullmatch(r"[!-~]+", value):
        fault = "holds a space or a character that is not ASCII" if value else "is not set"
        raise PortsError("not_configured", f"{variable} (or `{option}`) {fault}.")
    return value
