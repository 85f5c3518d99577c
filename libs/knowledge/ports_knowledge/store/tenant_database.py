"""The statements that Ports sends to a workspace's own database. An admin wrote the query; values are only bound."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

import asyncpg

from ports_common.base.errors import Refusal
from ports_common.base.text import JsonObject, clean_json
from ports_knowledge.data.queries import QueryDefinition, QueryResult

if TYPE_CHECKING:
    from ports_knowledge.data.connectors import Session

MAX_RESULT_CHARACTERS = 100_000
ROWS_PER_FETCH = 20
# How long past the query's own limit to wait for a server that does not enforce it.
GRACE_SECONDS = 3


def _select(query: QueryDefinition) -> str:
    return query.sql.strip().rstrip("; \t\r\n")


def _bounded(query: QueryDefinition) -> str:
    """As a subquery the SQL can only be one SELECT, and the server itself cuts off long rows and extra ones."""
    return (
        f"SELECT left(row_to_json(result.*)::text, {MAX_RESULT_CHARACTERS + 1})"
        f" FROM (\n{_select(query)}\n) AS result LIMIT {query.max_rows + 1}"
    )


async def check(session: "Session", query: QueryDefinition) -> None:
    """Refuse SQL that could never run, without running it."""
    async with asyncio.timeout(query.timeout_ms / 1000 + GRACE_SECONDS), session.transaction(readonly=True):
        statement = await session.prepare(_select(query))
        columns = Counter(column.name for column in statement.get_attributes())
        if (used := len(statement.get_parameters())) != len(query.parameters):
            raise Refusal(
                "invalid_request", f"sql: it takes {used} parameters, but {len(query.parameters)} are listed."
            )
        if repeated := [name for name, count in columns.items() if count > 1]:
            raise Refusal("invalid_request", f"sql: two columns are named {repeated[0]}. Rename one with AS.")
        try:
            await session.prepare(_bounded(query))
        except (asyncpg.PostgresSyntaxError, asyncpg.FeatureNotSupportedError):
            raise Refusal("invalid_request", "sql: it must be one SELECT, with nothing after it.") from None


async def run(session: "Session", query: QueryDefinition, arguments: Sequence[str | None]) -> QueryResult:
    """The transaction is read-only and is never committed: the caller closes the session."""
    try:
        async with asyncio.timeout(query.timeout_ms / 1000 + GRACE_SECONDS):
            await session.transaction(readonly=True).start()
            await _send_parameters_as_text(session, query)
            await session.execute("SELECT set_config('statement_timeout', $1, true)", str(query.timeout_ms))
            # Each fetch restarts the server's clock, so the limit on the whole is kept here.
            async with asyncio.timeout(query.timeout_ms / 1000):
                return await _fetch(session, query, arguments)
    except (TimeoutError, asyncpg.QueryCanceledError):
        raise Refusal("invalid_request", f"The query ran past its limit of {query.timeout_ms} ms.") from None


async def _send_parameters_as_text(session: "Session", query: QueryDefinition) -> None:
    """Then Postgres reads each value as the type that the SQL needs there, as it would a literal."""
    for needed in set((await session.prepare(_bounded(query))).get_parameters()):
        if needed.schema == "pg_catalog" and needed.kind == "scalar":
            await session.set_type_codec(needed.name, schema="pg_catalog", encoder=str, decoder=str, format="text")


async def _fetch(session: "Session", query: QueryDefinition, arguments: Sequence[str | None]) -> QueryResult:
    rows: list[JsonObject] = []
    room = MAX_RESULT_CHARACTERS
    async for (text,) in session.cursor(_bounded(query), *arguments, prefetch=ROWS_PER_FETCH):
        room -= len(text)
        if room < 0 or len(rows) == query.max_rows:
            return QueryResult(rows=rows, truncated=True)
        try:
            rows.append(clean_json(json.loads(text, parse_float=_number)))
        except (ValueError, RecursionError) as error:
            raise Refusal("invalid_request", f"A row cannot be returned as JSON: {error}") from None
    return QueryResult(rows=rows, truncated=False)


def _number(digits: str) -> float | str:
    """A number that a float would round stays text."""
    number = float(digits)
    return number if math.isfinite(number) and Decimal(repr(number)) == Decimal(digits) else digits
