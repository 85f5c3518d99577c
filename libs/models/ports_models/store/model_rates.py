"""The share of each model slot's limits that has been used, by all processes together."""

from ports_common.database.pool import Database


async def book(database: Database, slot: str, share_of_requests: float, share_of_tokens: float) -> float:
    """Take these shares of a minute's limits. Returns the seconds to wait before using them."""
    [row] = await database.call("SELECT book_model_rate($1, $2, $3)", slot, share_of_requests, share_of_tokens)
    return float(row[0])
