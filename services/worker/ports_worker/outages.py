"""Waiting for Postgres to come back."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ports_common.errors import Unavailable

Result = TypeVar("Result")

OUTAGE_RETRY_SECONDS = 0.25


async def outlast_outage(attempt: Callable[[], Awaitable[Result]]) -> Result:
    """Work that is done must not be done again. A lapsed lease does not refuse a result: only a changed epoch does."""
    while True:
        try:
            return await attempt()
        except Unavailable:
            await asyncio.sleep(OUTAGE_RETRY_SECONDS)
