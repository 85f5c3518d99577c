"""Holds on a workspace's monthly cap, for model calls made outside any run."""

from decimal import Decimal
from uuid import UUID

from ports_common.database.pool import Database


async def take_hold(database: Database, workspace_id: UUID, usd: Decimal, seconds: float) -> UUID:
    """Set `usd` aside, or refuse. A hold that is not settled within `seconds` is charged in full."""
    [row] = await database.call("SELECT take_hold($1, $2, $3)", workspace_id, usd, seconds)
    hold_id: UUID = row[0]
    return hold_id


async def settle_hold(
    database: Database, workspace_id: UUID, hold_id: UUID, cost_usd: Decimal, *, estimated: bool
) -> None:
    await database.call("SELECT settle_hold($1, $2, $3, $4)", workspace_id, hold_id, cost_usd, estimated)
