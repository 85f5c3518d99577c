"""Marks what a restored database may have forgotten."""

from typing import TYPE_CHECKING

from ports_cli.operator.store import tables

if TYPE_CHECKING:
    from ports_common.database.schema import Session


async def put_in_doubt(session: "Session") -> int:
    """In every workspace, in one commit. Returns the number of active runs."""
    async with session.transaction():
        workspaces = await tables.list_workspaces(session)
        return sum([await session.fetchval("SELECT put_in_doubt($1)", workspace) for workspace in workspaces])
