"""Hands the calls of served tools to the processes that ask for them, and holds a request while there is none."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from nats.aio.msg import Msg

from ports_admission.store import waits
from ports_common.auth.callers import Caller
from ports_common.database.pool import Database
from ports_common.runs.requests import ClaimRequest
from ports_common.runs.shapes import ClaimedWait
from ports_common.service.bus import Bus, calls_subject
from ports_common.service.lifecycle import wait_for_event
from ports_common.service.stream_limit import StreamLimit

# Hints make a claim prompt. The poll is what makes it correct.
POLL_SECONDS = 1.0
MAX_WAITING_PER_WORKSPACE = 500


class Claims:
    def __init__(self, database: Database, bus: Bus, stopping: asyncio.Event) -> None:
        self._database, self._bus, self._stopping = database, bus, stopping
        self._limit = StreamLimit(MAX_WAITING_PER_WORKSPACE)

    async def take(
        self, caller: Caller, wanted: ClaimRequest, check_key: Callable[[], Awaitable[object]]
    ) -> list[ClaimedWait]:
        """`check_key` raises once the caller's key has been revoked."""
        deadline, hinted = time.monotonic() + wanted.wait_seconds, asyncio.Event()

        async def on_hint(_: Msg) -> None:
            hinted.set()

        with self._limit.hold(caller):
            async with self._bus.listen(calls_subject(caller.workspace_id, wanted.agent), on_hint):
                while True:
                    hinted.clear()
                    claimed = await waits.claim(self._database, caller.workspace_id, wanted)
                    left = deadline - time.monotonic()
                    if claimed or left <= 0 or self._stopping.is_set():
                        return claimed
                    await wait_for_event(hinted, min(left, POLL_SECONDS))
                    await check_key()
