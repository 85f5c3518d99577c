"""One client's stream of a run, fed by as many calls to streamers as that takes.

When a streamer goes away the relay carries on from its cursor on another, so the client sees no gap. It does the same
after waiting for room for a large event, so that it holds nothing while it waits.
"""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TypeAlias

import grpc

from ports_common.base.errors import Refusal, Unavailable
from ports_common.runs.views import awaited_in
from ports_common.service.bytes_in_flight import SMALL_BYTES, Room
from ports_protos.v1.streamer_pb2 import Frame, StreamRunRequest

Call: TypeAlias = "grpc.aio.UnaryStreamCall[StreamRunRequest, Frame]"

# How long a new stream looks for a streamer before it is refused.
ATTACH_SECONDS = 0.5
# How long an open one does before it closes and leaves the reconnecting to its client.
REATTACH_SECONDS = 60.0
MIN_PAUSE_SECONDS = 0.25
MAX_PAUSE_SECONDS = 2.0
# An event that its client has yet to take is held here and by the connection, and gRPC has read into the next.
COPIES_OF_EVENT = 3
# How often a stream that waits for room looks whether the gateway is stopping.
ROOM_SECONDS = 2.0


class Relay:
    def __init__(
        self,
        request: StreamRunRequest,
        connect: Callable[[], Awaitable[None]],
        attach: Callable[[StreamRunRequest], AbstractAsyncContextManager[Call]],
        room: Room,
        encode: Callable[[Frame], bytes],
        stopping: asyncio.Event,
    ) -> None:
        # Its `after` is the cursor.
        self._request = request
        self._connect, self._attach = connect, attach
        self._room, self._encode, self._stopping = room, encode, stopping
        self._open = False
        self._lost_at: float | None = None
        self._room_wanted = 0
        # The waits that the client has been told of. A new streamer tells of them again.
        self._announced: tuple[str, ...] = ()

    async def events(self) -> AsyncGenerator[bytes]:
        """Yields no bytes once attached, having raised any refusal by then, and then each frame, encoded."""
        await self._connect()  # only once, since it polls, and an outage has every stream trying again
        while not self._stopping.is_set():
            try:
                async with self._attach(self._request) as call:
                    self._lost_at = None
                    if not self._open:
                        self._open = True
                        yield b""
                    while (event := await self._next_event(call)) is not None:
                        yield event
                        if len(event) > SMALL_BYTES:
                            yield b""  # which is not sent until the event has left
                        del event  # or else every open stream would keep its last one
                        await self._room.give_back()
            except Refusal as refusal:
                if (pause := self._pause_after(refusal)) is None:
                    return
            else:
                if not self._room_wanted:
                    return
                await self._wait_for_room()
                continue
            await asyncio.sleep(pause)
        if not self._open:
            raise Unavailable("This replica of the gateway")

    async def _next_event(self, call: Call) -> bytes | None:
        """None at the end of the stream, and at an event for which there is no room."""
        frame = await call.read()
        if not isinstance(frame, Frame):
            return None
        kind, awaited = frame.WhichOneof("frame"), awaited_in(frame)
        event = b"" if awaited and awaited == self._announced else self._encode(frame)
        if len(event) > SMALL_BYTES and not await self._room.take(COPIES_OF_EVENT * len(event)):
            self._room_wanted = COPIES_OF_EVENT * len(event)
            return None
        if kind in ("model_call", "tool_call", "message"):
            self._request.after = getattr(frame, kind).index
        self._announced = awaited or self._announced
        return event

    async def _wait_for_room(self) -> None:
        wanted, self._room_wanted = self._room_wanted, 0
        while not self._stopping.is_set() and not await self._room.take(wanted, within_seconds=ROOM_SECONDS):
            pass

    def _pause_after(self, refusal: Refusal) -> float | None:
        """None to close an open stream. Its client learns the reason, such as a revoked key, when it reconnects."""
        self._lost_at = self._lost_at or time.monotonic()
        lost_seconds = time.monotonic() - self._lost_at
        if not self._open and (refusal.code != "unavailable" or lost_seconds >= ATTACH_SECONDS):
            raise refusal
        # A replica that is taking over another's streams may be at its limit for a moment.
        if refusal.code not in ("unavailable", "rate_limited") or lost_seconds >= REATTACH_SECONDS:
            return None
        # An outage cuts every stream at once, so they come back spread out, and less often as it lasts.
        return min(MIN_PAUSE_SECONDS + lost_seconds / 2, MAX_PAUSE_SECONDS) * random.uniform(0.5, 1)
