"""Closes the streams of a key that has stopped working. Each key is checked once, however many streams it has."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from ports_common.auth.callers import CACHE_SECONDS, Authenticator
from ports_common.auth.keys import Scope


@dataclass
class _Watch:
    # It ends only by raising what is wrong with the key.
    checking: asyncio.Task[None]
    cutoffs: set[asyncio.Timeout] = field(default_factory=set)

    def cut_all(self, _: object) -> None:
        for cutoff in self.cutoffs:
            cutoff.reschedule(0)


class KeyWatch:
    def __init__(self, authenticator: Authenticator) -> None:
        self._authenticator = authenticator
        self._watches: dict[tuple[str, str | None], _Watch] = {}

    async def check(self, metadata: Mapping[str, str]) -> None:
        caller = await self._authenticator.identify(metadata["authorization"], metadata.get("x-workspace-id"))
        caller.require(Scope.RUNS_READ)

    @asynccontextmanager
    async def while_valid(self, metadata: Mapping[str, str]) -> AsyncIterator[None]:
        """Cut the block short with the key's refusal, once it has one."""
        key = (metadata["authorization"], metadata.get("x-workspace-id"))
        watch = self._watches.get(key)
        if watch is None or watch.checking.done():
            watch = self._watches[key] = _Watch(asyncio.create_task(self._keep_checking(metadata)))
            watch.checking.add_done_callback(watch.cut_all)
        try:
            async with asyncio.timeout(None) as cutoff:
                watch.cutoffs.add(cutoff)
                yield
        except TimeoutError:
            watch.checking.result()
            raise
        finally:
            watch.cutoffs.discard(cutoff)
            if not watch.cutoffs:
                watch.checking.cancel()
                if self._watches.get(key) is watch:
                    del self._watches[key]

    async def _keep_checking(self, metadata: Mapping[str, str]) -> None:
        while True:
            await asyncio.sleep(CACHE_SECONDS)
            await self.check(metadata)
