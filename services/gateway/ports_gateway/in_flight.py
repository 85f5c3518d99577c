"""How many bytes the gateway holds for its clients, and whose they are."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from uuid import UUID

from starlette.datastructures import Headers
from starlette.types import Scope

from ports_common.auth.callers import Authenticator
from ports_common.auth.keys import KeyKind
from ports_common.base.errors import Refusal
from ports_common.service.bytes_in_flight import WAIT_SECONDS, BytesInFlight
from ports_knowledge.workspace_limit import WorkspaceLimit

# The part that is kept for newcomers has room for the largest document.
REQUEST_BYTES = 165 * 1024 * 1024
REPLY_BYTES = 100 * 1024 * 1024
# Where a route leaves its caller's workspace in the ASGI scope.
WORKSPACE_KEY = "ports.workspace"
MAX_GATHERED_AT_ONCE = 2

_gathering_turns = WorkspaceLimit()
_gathering = asyncio.Semaphore(MAX_GATHERED_AT_ONCE)


@asynccontextmanager
async def turn_to_gather(workspace_id: UUID) -> AsyncIterator[None]:
    """For a reply that is put together from many pages, and has no known size to take room for until then."""
    async with AsyncExitStack() as turn:
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                await turn.enter_async_context(_gathering_turns.of(workspace_id))
                await turn.enter_async_context(_gathering)
        except TimeoutError:
            busy = f"A workspace's large runs are read whole one at a time, and this has waited {WAIT_SECONDS} s."
            raise Refusal("rate_limited", f"{busy} Ask for fewer at once, or for their steps by the page.") from None
        yield


def bytes_in_flight(authenticator: Authenticator) -> BytesInFlight:
    return BytesInFlight(partial(_workspace_of, authenticator), request_bytes=REQUEST_BYTES, reply_bytes=REPLY_BYTES)


async def _workspace_of(authenticator: Authenticator, scope: Scope) -> Hashable:
    """A body is read before its route checks the key, and a reply comes after. Operators count as one workspace."""
    known: Hashable = scope.get(WORKSPACE_KEY)
    if known or scope["method"] == "GET":
        return known
    headers = Headers(scope=scope)
    authorization = headers.get("authorization", "")
    if f" {KeyKind.OPERATOR}" in authorization:
        await authenticator.require_operator(authorization)
        return KeyKind.OPERATOR
    return (await authenticator.identify(authorization, headers.get("x-workspace-id"))).workspace_id
