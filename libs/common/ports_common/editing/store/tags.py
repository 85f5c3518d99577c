"""The entity tag of each kind of thing that PUT replaces, and the lock under which a writer checks it."""

import hashlib
import json
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TypeAlias

from ports_common.database.pool import Connection
from ports_common.editing.preconditions import Precondition

Transaction: TypeAlias = AbstractAsyncContextManager[Connection]
# Puts a request's precondition around a transaction that other code opens.
Guard: TypeAlias = Callable[[Transaction], Transaction]

TAG_DIGITS = 32


@dataclass(frozen=True)
class Kind:
    noun: str
    # Selects, for the name `$1`, what changes with every edit and never by itself. No row: there is no such thing.
    state: str


AGENT = Kind("agent", "SELECT * FROM agents WHERE slug = $1 AND archived_at IS NULL")
CONNECTOR = Kind("connector", "SELECT updated_at FROM connectors WHERE name = $1")
# An erasure takes cases out and leaves the set's row as it is.
GOLDEN_SET = Kind(
    "golden set",
    "SELECT updated_at, (SELECT count(*) FROM golden_cases WHERE golden_set = $1) FROM golden_sets WHERE name = $1",
)
MCP_SERVER = Kind("MCP server", "SELECT updated_at FROM mcp_servers WHERE name = $1")
NAMED_QUERY = Kind("query", "SELECT definition FROM named_queries WHERE name = $1")
SCHEDULE = Kind("schedule", "SELECT updated_at FROM schedules WHERE name = $1")
# They have no name, and are there before the row that holds them is.
SEARCH_SETTINGS = Kind("search language", "SELECT $1::text, coalesce((SELECT language FROM search_indexes), 'english')")
WEBHOOK = Kind("webhook", "SELECT updated_at FROM webhooks WHERE name = $1")
WORKSPACE = Kind("workspace", "SELECT * FROM workspaces WHERE external_id = $1")


def unguarded(transaction: Transaction) -> Transaction:
    return transaction


def guard(kind: Kind, name: str, precondition: Precondition) -> Guard:
    @asynccontextmanager
    async def guarded(transaction: Transaction) -> AsyncIterator[Connection]:
        async with transaction as connection:
            await lock_and_check(connection, kind, name, precondition)
            yield connection

    return guarded


async def read_tag(connection: Connection, kind: Kind, name: str) -> str | None:
    """With its quotes, as in the `ETag` header. None if there is no such thing."""
    return await _tag(connection, kind.state, name)


async def read_tag_with_snapshot(connection: Connection, kind: Kind, name: str) -> str | None:
    """As a transaction's first statement. Whatever the transaction reads next is the state that has this tag."""
    await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    return await read_tag(connection, kind, name)


async def lock_name(connection: Connection, kind: Kind, name: str) -> None:
    """Whoever may create the thing takes this first, since what is not there yet has no row to lock."""
    await connection.execute(
        "SELECT pg_advisory_xact_lock(hashtextextended(concat_ws('/', current_workspace(), $1::text, $2::text), 1))",
        kind.noun,
        name,
    )


async def lock_and_check(connection: Connection, kind: Kind, name: str, precondition: Precondition) -> None:
    """Refuse unless the precondition holds. It then holds until the transaction ends.

    Lock order: the workspace, if the caller needs it; the name; the thing's row.
    """
    await lock_name(connection, kind, name)
    if precondition:
        tag = await _tag(connection, kind.state + " FOR NO KEY UPDATE", name)
        precondition.check(f"The {kind.noun} {name!r}" if name else f"The {kind.noun}", tag)


async def _tag(connection: Connection, statement: str, name: str) -> str | None:
    row = await connection.fetchrow(statement, name)
    if row is None:
        return None
    return f'"{hashlib.sha256(json.dumps([name, *row], default=str).encode()).hexdigest()[:TAG_DIGITS]}"'
