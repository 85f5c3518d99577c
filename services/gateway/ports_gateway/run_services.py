"""The gateway's connections to admission and the streamer."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import grpc

from ports_common.base.errors import Refusal, Unavailable
from ports_common.service.bytes_in_flight import Room
from ports_common.service.lifecycle import in_background
from ports_common.service.rpc import ATTACHED_KEY, open_channel, refusal_from
from ports_gateway.frames import to_event
from ports_gateway.relay import Relay
from ports_gateway.settings import GatewaySettings
from ports_protos.v1 import streamer_pb2 as pb
from ports_protos.v1.admission_pb2_grpc import AdmissionStub
from ports_protos.v1.reports_pb2 import ExportSubjectRequest
from ports_protos.v1.streamer_pb2_grpc import StreamerStub

Credentials: TypeAlias = Sequence[tuple[str, str]]
Reply = TypeVar("Reply")
Stream = TypeVar("Stream", bound="grpc.aio.UnaryStreamCall[Any, Any]")

CALL_SECONDS = 20.0
# Longer than a channel's longest pause between attempts to connect, so that a service which is back is found.
CONNECT_SECONDS = 1.5
CONNECT_POLL_SECONDS = 0.02
# A read that met a dying replica is tried on another.
READ_ATTEMPTS = 3
RETRY_SECONDS = 0.1


class RunServices:
    def __init__(self, admission: grpc.aio.Channel, streamer: grpc.aio.Channel, stopping: asyncio.Event) -> None:
        self.admission = AdmissionStub(admission)
        self.streamer = StreamerStub(streamer)
        self._admission_channel, self._streamer_channel = admission, streamer
        self._stopping = stopping
        self._long_calls: set[grpc.aio.Call] = set()

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: GatewaySettings, stopping: asyncio.Event) -> AsyncIterator[Self]:
        async with (
            open_channel(settings.admission_address, settings.tls_ca_file) as admission,
            open_channel(settings.streamer_address, settings.tls_ca_file) as streamer,
        ):
            services = cls(admission, streamer, stopping)
            async with in_background(services._cut_long_calls_at_shutdown()):
                yield services

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    async def command(
        self,
        method: Callable[..., Awaitable[Reply]],
        request: object,
        credentials: Credentials,
        timeout: float = CALL_SECONDS,
    ) -> Reply:
        """Sent once. Only the caller knows whether repeating it is safe."""
        await _connected(self._admission_channel)
        try:
            return await method(request, metadata=credentials, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, "admission") from None

    async def read(self, method: Callable[..., Awaitable[Reply]], request: object, credentials: Credentials) -> Reply:
        await _connected(self._streamer_channel)
        return await _retrying(lambda: method(request, metadata=credentials, timeout=CALL_SECONDS))

    async def get_run(self, request: pb.GetRunRequest, credentials: Credentials) -> pb.GetRunResponse:
        """A wait is cut short when the gateway is stopping, and otherwise survives the loss of a streamer."""
        deadline = time.monotonic() + request.wait_seconds

        async def attempt() -> pb.GetRunResponse:
            request.wait_seconds = 0 if self._stopping.is_set() else max(deadline - time.monotonic(), 0)
            call = self.streamer.GetRun(
                request, metadata=tuple(credentials), timeout=CALL_SECONDS + request.wait_seconds
            )
            if not request.wait_seconds:
                return await call
            with self._long(call):
                return await call

        await _connected(self._streamer_channel)
        return await _retrying(attempt)

    def stream(
        self,
        request: pb.StreamRunRequest,
        credentials: Credentials,
        room: Room,
        encode: Callable[[pb.Frame], bytes] = to_event,
    ) -> AsyncGenerator[bytes]:
        connect = partial(_connected, self._streamer_channel)
        attach = partial(self._attached, self.streamer.StreamRun, credentials)
        return Relay(request, connect, attach, room, encode, self._stopping).events()

    async def export(self, request: ExportSubjectRequest, credentials: Credentials) -> AsyncGenerator[bytes]:
        """Yields no bytes once attached, having raised any refusal by then, and then each piece."""
        await _connected(self._streamer_channel)
        async with self._attached(self.streamer.ExportSubject, credentials, request) as call:
            yield b""
            async for piece in call:
                yield piece.data

    @asynccontextmanager
    async def _attached(
        self, method: Callable[..., Stream], credentials: Credentials, request: object
    ) -> AsyncIterator[Stream]:
        """A streaming call that the streamer has accepted."""
        call = method(request, metadata=tuple(credentials))
        with self._long(call):
            await _accepted(call)
            yield call

    @contextmanager
    def _long(self, call: grpc.aio.Call) -> Iterator[None]:
        """Tracks a call that would otherwise hold up a shutdown."""
        self._long_calls.add(call)
        try:
            yield
        except grpc.aio.AioRpcError as error:
            raise refusal_from(error, "streamer") from None
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if self._stopping.is_set() and task and not task.cancelling():
                raise Unavailable("This replica of the gateway") from None
            raise
        finally:
            self._long_calls.discard(call)
            call.cancel()

    async def _cut_long_calls_at_shutdown(self) -> None:
        await self._stopping.wait()
        for call in list(self._long_calls):
            call.cancel()


async def _connected(channel: grpc.aio.Channel) -> None:
    """Wait a moment at most. gRPC's own `wait_for_ready` would hold a call until its deadline."""
    deadline = time.monotonic() + CONNECT_SECONDS
    while channel.get_state(try_to_connect=True) is not grpc.ChannelConnectivity.READY:
        if time.monotonic() > deadline:
            return
        await asyncio.sleep(CONNECT_POLL_SECONDS)


async def _accepted(call: "grpc.aio.UnaryStreamCall[Any, Any]") -> None:
    try:
        async with asyncio.timeout(CALL_SECONDS):
            if (await call.initial_metadata()).get(ATTACHED_KEY):
                return
            await call.read()  # raises the reason
    except TimeoutError:
        pass
    raise Unavailable("The streamer service")


async def _retrying(attempt: Callable[[], Awaitable[Reply]]) -> Reply:
    attempts_left = READ_ATTEMPTS
    while True:
        attempts_left -= 1
        try:
            return await attempt()
        except (grpc.aio.AioRpcError, Refusal) as error:
            refusal = error if isinstance(error, Refusal) else refusal_from(error, "streamer")
            if refusal.code != "unavailable" or not attempts_left:
                raise refusal from None
        await asyncio.sleep(RETRY_SECONDS)
