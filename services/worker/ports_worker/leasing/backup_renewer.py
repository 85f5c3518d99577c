"""Looks after this worker's leases, from another thread, when its event loop has not been running.

While the loop is blocked, as by a plugin's `async def`, it renews them. After the whole process was frozen, it finds
out which are lost before the calls that were about to go out can do so.
"""

import asyncio
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

from ports_common.base.errors import Unavailable
from ports_worker.leasing.leases import RENEWALS_PER_LEASE, Leases, Renewal, open_lease_database, request_renewal
from ports_worker.settings import WorkerSettings

log = logging.getLogger(__name__)

# A loop that is blocked for longer may be so for ever. Its leases are left to lapse, so that its runs move on.
MAX_BLOCKED_SECONDS = 120
BEATS_PER_RENEWAL = 2
CATCH_UP_SECONDS = 3


class BackupRenewer:
    def __init__(self, settings: WorkerSettings, leases: Leases) -> None:
        self._settings = settings
        self._leases = leases
        self._renewal_seconds = settings.lease_seconds / RENEWALS_PER_LEASE
        self._last_beat = time.monotonic()
        self._dismissed = threading.Event()

    async def keep_ready(self) -> NoReturn:
        threading.Thread(target=self._watch, name="backup-renewer", daemon=True).start()
        try:
            while True:
                self._last_beat = time.monotonic()
                await asyncio.sleep(self._renewal_seconds / BEATS_PER_RENEWAL)
                if self._silent_seconds > self._renewal_seconds and not all(
                    lease.fresh for lease in self._leases.held()
                ):
                    self._catch_up()
        finally:
            self._dismissed.set()

    @property
    def _silent_seconds(self) -> float:
        return time.monotonic() - self._last_beat

    @property
    def _needed(self) -> bool:
        return self._renewal_seconds < self._silent_seconds < MAX_BLOCKED_SECONDS and not self._dismissed.is_set()

    def _catch_up(self) -> None:
        """This blocks the loop on purpose: nothing else may move until the answer is in."""
        with suppress(Unavailable, TimeoutError), ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, self._renew_once()).result().deliver()

    async def _renew_once(self) -> Renewal:
        async with asyncio.timeout(CATCH_UP_SECONDS), open_lease_database(self._settings) as database:
            return await request_renewal(database, self._leases.held())

    def _watch(self) -> None:
        while not self._dismissed.wait(self._renewal_seconds / BEATS_PER_RENEWAL):
            if self._needed and self._leases.held():
                log.warning("the event loop has not been running, which holds up every run on this worker")
                try:
                    asyncio.run(self._renew_while_needed())
                except Exception:
                    log.exception("renewing leases from a thread failed")

    async def _renew_while_needed(self) -> None:
        """A lease belongs to the loop's thread, so the answers are not delivered. The loop catches up by itself."""
        async with open_lease_database(self._settings) as database:
            while self._needed:
                with suppress(Unavailable):
                    await request_renewal(database, self._leases.held())
                await asyncio.sleep(self._renewal_seconds)
