"""Fills this worker's slots with claimed runs, and empties them when it stops.

Beyond its slots it keeps a reserve, for workspaces that have few runs here. So runs that hang keep no newcomer waiting.
"""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from uuid import UUID

from ports_common.base.errors import Unavailable
from ports_common.base.fair_share import Shares
from ports_common.database.pool import Database
from ports_common.service.lifecycle import wait_for_event
from ports_worker.leasing.leases import Lease, Leases, Signal
from ports_worker.settings import WorkerSettings
from ports_worker.store import claims
from ports_worker.store.claims import Claim, Reserve

log = logging.getLogger(__name__)

POLL_SECONDS = 1.5
MAX_CLAIM = 32
# The end of the drain time, kept for recording the calls that had to be cut short.
EVICTION_SECONDS = 3.0


class Dispatcher:
    def __init__(
        self, database: Database, leases: Leases, settings: WorkerSettings, drive: Callable[[Lease], Awaitable[None]]
    ) -> None:
        self._database = database
        self._leases = leases
        self._settings = settings
        self._drive = drive
        self._shares = Shares.with_reserve_beyond(settings.worker_slots)
        # Each with its run's workspace.
        self._drivers: dict[asyncio.Task[None], UUID] = {}
        # The last claim left runs in the queue, for all that is known, because only the reserve was free.
        self._held_back = False
        self._tickets = 0
        self._stopping = False
        self._wake = asyncio.Event()
        self._slot_freed = asyncio.Event()

    def on_ticket(self) -> None:
        self._tickets += 1
        self._wake.set()

    async def free_slots(self) -> int:
        """Waits until there is a slot that no ticket in hand is about to fill. A stopping worker has none."""
        while not self._stopping:
            if (free := self._free - self._tickets) > 0:
                return free
            self._slot_freed.clear()
            await self._slot_freed.wait()
        return 0

    async def stop_on(self, stopping: asyncio.Event) -> None:
        await stopping.wait()
        self._stopping = True
        self._wake.set()
        self._slot_freed.set()

    async def run(self) -> None:
        """Claim until asked to stop, then drain. A claim is never cancelled, which would strand what it took."""
        next_poll, polling = 0.0, False
        while not self._stopping:
            self._wake.clear()
            if time.monotonic() >= next_poll:
                next_poll, polling = time.monotonic() + POLL_SECONDS * random.uniform(0.6, 1), True
            if self._held_back and self._free > self._shares.reserve:
                polling = True
            wanted = min(self._free, MAX_CLAIM if polling else self._tickets, MAX_CLAIM)
            if not wanted:
                await wait_for_event(self._wake, next_poll - time.monotonic())
                continue
            tickets = self._tickets
            if len(taken := await self._claim(wanted)) == wanted:
                # A run that comes back from a wait or a crash has no ticket, and must not use up a new run's.
                self._tickets -= min(sum(claim.epoch == 1 for claim in taken), tickets)
            else:  # the queue is empty, which ends the poll and settles every ticket from before the claim
                self._tickets -= tickets
                polling = False
            self._slot_freed.set()
        await self._drain()

    @property
    def _free(self) -> int:
        return self._shares.capacity - len(self._drivers)

    async def _claim(self, wanted: int) -> list[Claim]:
        asked_at, unreserved = time.monotonic(), max(self._free - self._shares.reserve, 0)
        held = Counter(self._drivers.values()) if wanted > unreserved else {}
        reserve, self._held_back = Reserve(unreserved, self._shares.little, held), False
        try:
            taken = await claims.take_runs(self._database, wanted, self._settings.lease_seconds, reserve)
        except Unavailable:
            return []
        for claim in taken:
            driver = asyncio.create_task(self._hold(self._leases.grant(claim, asked_at)))
            self._drivers[driver] = claim.workspace_id
            driver.add_done_callback(self._vacate)
        self._held_back = unreserved <= len(taken) < wanted
        return taken

    async def _hold(self, lease: Lease) -> None:
        try:
            await self._drive(lease)
        finally:
            self._leases.release(lease)

    def _vacate(self, driver: asyncio.Task[None]) -> None:
        del self._drivers[driver]
        self._wake.set()
        self._slot_freed.set()

    async def _drain(self) -> None:
        log.info("draining %d runs", len(self._drivers))
        patience = max(self._settings.drain_seconds - EVICTION_SECONDS, 0)
        for signal, seconds in ((Signal.DRAINING, patience), (Signal.EVICTED, EVICTION_SECONDS)):
            self._leases.signal_all(signal)
            if self._drivers:
                await asyncio.wait(self._drivers, timeout=seconds)
        for driver in self._drivers:
            driver.cancel()
