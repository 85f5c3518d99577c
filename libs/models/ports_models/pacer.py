"""Keeps the calls to one slot within what its provider takes, and shares that fairly among workspaces.

Limits that the slot states are kept in Postgres, for all processes together. A limit that shows only in refusals is
found by each process for itself: a refusal narrows the calls in flight, and time widens them again.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from uuid import UUID

from ports_common.base.errors import Unavailable
from ports_common.base.fair_share import FairShare
from ports_common.database.pool import Database
from ports_models.bills import Progress
from ports_models.store import model_rates

UNLIMITED_CALLS = 1_000_000
# Of the calls that the provider has just shown that it takes. The rest is left for other processes to win.
KEPT_SHARE = 0.75
DOUBLING_SECONDS = 2.0
WIDENING_SECONDS = 0.25


@dataclass
class Turn:
    """What came of a call, by which its booking is settled."""

    progress: Progress = field(default_factory=Progress)
    # All that it used, once that is known.
    tokens: int | None = None


class Pacer:
    def __init__(self, slot: str, requests_per_minute: int | None = None, tokens_per_minute: int | None = None) -> None:
        self._slot, self._requests_per_minute, self._tokens_per_minute = slot, requests_per_minute, tokens_per_minute
        self._limit = float(UNLIMITED_CALLS)
        self._places = FairShare(UNLIMITED_CALLS)
        self._next_to_ask = FairShare(1)
        self._in_flight = 0
        self._settling: set[asyncio.Task[None]] = set()
        self._widening: asyncio.TimerHandle | None = None

    @property
    def may_delay(self) -> bool:
        return bool(self._requests_per_minute or self._tokens_per_minute or self._in_flight + 1 > self._limit)

    @asynccontextmanager
    async def turn(self, database: Database, workspace_id: UUID, input_tokens: int) -> AsyncIterator[Turn]:
        """Waits until the call in this block may go out. `input_tokens` is an estimate. Raises Unavailable."""
        turn, booking = Turn(), None
        try:
            async with self._places.take(workspace_id):
                if self._requests_per_minute or self._tokens_per_minute:
                    # One at a time, so that a workspace's backlog cannot book the minutes to come.
                    async with self._next_to_ask.take(workspace_id):
                        if self._settling:
                            await asyncio.wait(self._settling)
                        booking = asyncio.create_task(self._book(database, 1, input_tokens))
                        await asyncio.sleep(await asyncio.shield(booking))
                self._in_flight += 1
                try:
                    yield turn
                finally:
                    self._in_flight -= 1
        finally:
            if booking:  # in a task of its own, which no cancel cuts short and no run waits for
                settling = asyncio.create_task(self._settle(database, booking, input_tokens, turn))
                self._settling.add(settling)
                settling.add_done_callback(self._settling.discard)

    async def _settle(self, database: Database, booking: asyncio.Task[float], estimate: int, turn: Turn) -> None:
        """Count what a call used beyond its estimate. Give back what it did not use, or all if it never went out."""
        with suppress(Unavailable):
            await booking
            if turn.progress.sent_at is None and not turn.tokens:
                await self._book(database, -1, -estimate)
            elif self._tokens_per_minute and turn.tokens is not None:
                await self._book(database, 0, turn.tokens - estimate)

    def narrow(self) -> None:
        """The provider has refused a call that is still inside its turn."""
        self._resize(min(self._limit, max((self._in_flight - 1) * KEPT_SHARE, 1)))

    def _resize(self, limit: float) -> None:
        self._limit = min(limit, UNLIMITED_CALLS)
        self._places.resize(int(self._limit))
        if self._widening:
            self._widening.cancel()
        if self._limit < UNLIMITED_CALLS:
            wider = self._limit * 2 ** (WIDENING_SECONDS / DOUBLING_SECONDS)
            self._widening = asyncio.get_running_loop().call_later(WIDENING_SECONDS, self._resize, wider)

    async def _book(self, database: Database, requests: int, tokens: int) -> float:
        return await model_rates.book(
            database,
            self._slot,
            requests / self._requests_per_minute if self._requests_per_minute else 0,
            tokens / self._tokens_per_minute if self._tokens_per_minute else 0,
        )
