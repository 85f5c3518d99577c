"""Shares out the reading of pages. One can be megabytes, and the pool must have connections left for following runs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ports_common.auth.callers import Authenticator, Caller
from ports_common.base.fair_share import FairShare
from ports_common.database.pool import Connection, Database
from ports_streamer.reports import Reports

PAGES_READ_AT_ONCE = 5


class Pages(Reports):
    def __init__(self, database: Database, authenticator: Authenticator) -> None:
        super().__init__(database, authenticator)
        self._pages = FairShare(PAGES_READ_AT_ONCE)

    @asynccontextmanager
    async def _page(self, caller: Caller) -> AsyncIterator[Connection]:
        async with self._pages.take(caller.workspace_id), self._database.workspace(caller.workspace_id) as connection:
            yield connection
