"""Waiting for Postgres to come back."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ports_common.base.errors import StatementTimeout, Unavailable

Result = TypeVar("Result")

OUTAGE_RETRY_SECONDS = 0.25
# A Postgres that stops a statement is there. It may be overloaded, or the statement may never fit its time.
MAX_STATEMENT_TIMEOUTS = 5


async def outlast_outage(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Work that is done must not be done again. A lapsed lease does not refuse a result: only a changed epoch does."""
    timeouts = 0
    while True:
        try:
            return await attempt()
        except Unavailable as outage:
            timeouts += isinstance(outage, StatementTimeout)
            if timeouts >= MAX_STATEMENT_TIMEOUTS:
                raise
            await asyncio.sleep(OUTAGE_RETRY_SECONDS)
