"""Shares something limited among workspaces, such as connections or bytes in flight, so that none can take it all.

One rule serves every resource. Any workspace may use what is free, except for a reserve, and the reserve goes only
to workspaces that hold little. So one workspace alone gets nearly everything, and a newcomer need not wait for it.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

# The reserve is one part in this many, and is enough for this many workspaces.
RESERVE_PARTS = 5
RESERVED_FOR_WORKSPACES = 10


@dataclass(frozen=True)
class Shares:
    capacity: int

    @classmethod
    def with_reserve_beyond(cls, unreserved: int) -> Self:
        return cls(unreserved + unreserved // (RESERVE_PARTS - 1))

    @property
    def reserve(self) -> int:
        return self.capacity // RESERVE_PARTS

    @property
    def little(self) -> int:
        """The most that a workspace may hold after taking from the reserve, unless it held nothing."""
        return max(self.reserve // RESERVED_FOR_WORKSPACES, 1)

    def allows(self, amount: int, *, held: int, in_use: int) -> bool:
        left = self.capacity - in_use - amount
        return left >= self.reserve or (left >= 0 and (not held or held + amount <= self.little))


class FairShare:
    """Of those that wait, the workspace that holds least goes first, and each workspace's requests keep their order."""

    def __init__(self, capacity: int) -> None:
        self._shares = Shares(capacity)
        self._in_use = 0
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[tuple[int, asyncio.Future[None]]]] = {}

    def resize(self, capacity: int) -> None:
        """What is held beyond a smaller capacity stays held."""
        self._shares = Shares(capacity)
        self._grant()

    @asynccontextmanager
    async def take(self, workspace: Hashable, amount: int = 1) -> AsyncIterator[None]:
        """Waits for as long as it must, so put a timeout around it to refuse instead. Never nest two of one share."""
        amount = min(amount, self._shares.capacity)
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(workspace, deque()).append((amount, granted))
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():
                self._add(workspace, -amount)
            self._grant()

    def _add(self, workspace: Hashable, amount: int) -> None:
        self._in_use += amount
        self._held[workspace] += amount
        if not self._held[workspace]:
            del self._held[workspace]

    def _grant(self) -> None:
        while any(map(self._serve, sorted(self._waiting, key=self._held.__getitem__))):
            pass

    def _serve(self, workspace: Hashable) -> bool:
        """Whether the first request of its queue has left it."""
        queue = self._waiting[workspace]
        amount, granted = queue[0]
        if not granted.cancelled():
            if not self._shares.allows(amount, held=self._held[workspace], in_use=self._in_use):
                return False
            self._add(workspace, amount)
            granted.set_result(None)
        queue.popleft()
        # To the back, so that workspaces which hold as much take turns.
        del self._waiting[workspace]
        if queue:
            self._waiting[workspace] = queue
        return True
