"""Gives a route's reply an `ETag`, and makes its write depend on `If-Match` and `If-None-Match`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import Depends, Request, Response

from ports_common.database.pool import Connection
from ports_common.editing.preconditions import Precondition
from ports_common.editing.store import tags
from ports_common.editing.store.tags import Kind, Transaction

# A tag stands for what can be edited. The rest of a reply, such as a schedule's next times, moves on under the same
# tag, so no cache may use it to keep one.
_CACHE_CONTROL = "no-store"


@dataclass(frozen=True)
class Tagged:
    """Wraps the transaction in which a route reads or writes the thing that its path names."""

    kind: Kind
    request: Request
    response: Response

    @property
    def precondition(self) -> Precondition:
        return Precondition(self._header("if-match"), self._header("if-none-match"))

    @asynccontextmanager
    async def __call__(self, transaction: Transaction) -> AsyncIterator[Connection]:
        name = next(iter(self.request.path_params.values()), "")
        async with transaction as connection:
            if self.request.method == "GET":
                tag = await tags.read_tag_with_snapshot(connection, self.kind, name)
                yield connection
            else:
                await tags.lock_and_check(connection, self.kind, name, self.precondition)
                yield connection
                tag = await tags.read_tag(connection, self.kind, name)
        if tag:
            self.response.headers.update({"ETag": tag, "Cache-Control": _CACHE_CONTROL})

    def _header(self, name: str) -> str | None:
        lines = self.request.headers.getlist(name)
        return ", ".join(lines) if lines else None


def tagged_as(kind: Kind) -> Any:
    async def tagged(request: Request, response: Response) -> Tagged:
        return Tagged(kind, request, response)

    return Depends(tagged)
