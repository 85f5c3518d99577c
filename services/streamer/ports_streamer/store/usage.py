"""A workspace's standing against its caps."""

from ports_common.base.errors import Refusal
from ports_common.database.pool import Connection, Database, Row


async def read_usage(connection: Connection) -> Row:
    usage = await connection.fetchrow(
        "SELECT u.*, w.max_active_runs, w.monthly_spend_usd FROM workspace_usage u, workspaces w"
    )
    if usage is None:
        raise Refusal("not_found", "There is no such workspace.")
    return usage


async def read_months(connection: Connection) -> list[Row]:
    return await connection.fetch("SELECT month, spent_usd, estimated_usd FROM spend ORDER BY month DESC LIMIT 24")


async def count_active_runs(database: Database) -> list[Row]:
    """Over every workspace: `status`, `runs`, how many are `due`, and `oldest_seconds` since one was last queued."""
    return await database.call("SELECT * FROM count_active_runs()")
