"""Bounds the bytes of servers' replies that a process holds at once, and shares them among workspaces.

A call takes nothing until a large message is arriving, so calls that are slow or hung cost the others nothing. Such a
message is then left in its socket until there is room for all of it. That wait is Ports' doing and not the server's,
so the call's clock stops: a side effect must not become unknown while its answer is at the door.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from uuid import UUID

from ports_common.base.fair_share import FairShare

# A message up to this size never waits.
SMALL_MESSAGE_BYTES = 64 * 1024
MAX_BYTES_IN_FLIGHT = 160 * 1024 * 1024
# The event loop is in a lull if it works for no more than this part of so many seconds.
LULL_SECONDS, LULL_WORK = 0.005, 0.1
# On a worker that is never idle, a large message is parsed after this many tries.
LULLS_AWAITED = 10


class Clock:
    """Calls `on_expiry` once it has run for `seconds`."""

    def __init__(self, seconds: float, on_expiry: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._on_expiry = on_expiry
        self._timer = self._loop.call_later(seconds, on_expiry)
        self._deadline = self._loop.time() + seconds
        self._ended = False

    def end(self) -> None:
        self._ended = True
        self._timer.cancel()

    @asynccontextmanager
    async def stopped_until(self, turn: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        """Enters `turn`, and does not count the time that this takes."""
        left = self._deadline - self._loop.time()
        self._timer.cancel()
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(turn)
            finally:
                self._deadline = self._loop.time() + left
                if not self._ended:
                    self._timer = self._loop.call_later(max(left, 0), self._on_expiry)
            yield


class Intake:
    def __init__(self) -> None:
        self._bytes = FairShare(MAX_BYTES_IN_FLIGHT)
        self._reader = FairShare(1)
        self._parser = FairShare(1)

    def room(self, workspace_id: UUID, size: int) -> AbstractAsyncContextManager[None]:
        return self._bytes.take(workspace_id, size)

    @asynccontextmanager
    async def turn_to_read(self, workspace_id: UUID) -> AsyncIterator[None]:
        """Lets one piece of one large message through in each round of the event loop."""
        async with self._reader.take(workspace_id):
            await asyncio.sleep(0)
        yield  # after the turn, since the piece may be slow to arrive

    @asynccontextmanager
    async def turn_to_parse(self, workspace_id: UUID) -> AsyncIterator[None]:
        """Parsing and recording a large result block the event loop, so all other work goes first."""
        async with self._parser.take(workspace_id):
            for _ in range(LULLS_AWAITED):
                before = time.thread_time()
                await asyncio.sleep(LULL_SECONDS)
                if time.thread_time() - before <= LULL_SECONDS * LULL_WORK:
                    break
            yield
