"""What agents have noted about subjects."""

import unicodedata
from datetime import datetime
from uuid import UUID

import regex

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.database.pool import Connection

_ACCENTS = regex.compile(r"(?<=\p{Latin}|\p{Greek})\p{Mn}+")
# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")


class Memory(Shape):
    id: UUID
    agent: str
    subject: str
    text: str
    created_at: datetime


def _searchable(text: str) -> str:
    unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFC", unaccented))


async def insert_memory(
    connection: Connection, memory_id: UUID, agent: str, subject: str, text: str, *, visible: bool = False
) -> bool:
    """False when it was there already. Saves for one agent and subject take turns until the transaction ends."""
    await connection.execute(
        "SELECT pg_advisory_xact_lock(hashtextextended(concat_ws('/', current_workspace(), $1::text, $2::text), 0))",
        agent,
        subject,
    )
    return bool(
        await connection.fetchval(
            """
            INSERT INTO memories (id, agent, subject, text, words, visible_to_subject)
            VALUES ($1, $2, $3, $4, to_tsvector('english', $5), $6) ON CONFLICT DO NOTHING RETURNING true
            """,
            memory_id,
            agent,
            subject,
            text,
            _searchable(text),
            visible,
        )
    )


async def count_memories(connection: Connection, agent: str, subject: str) -> int:
    count: int = await connection.fetchval(
        "SELECT count(*) FROM memories WHERE agent = $1 AND subject = $2", agent, subject
    )
    return count


async def search_memories(
    connection: Connection, agent: str, subject: str, query: str, limit: int, *, only_visible: bool = False
) -> list[Memory]:
    """Those that share the most words with the query, then the newest. A query without words matches all."""
    # ts_delete finds each word by bisection, whereas `&&` on two arrays compares every word with every other.
    rows = await connection.fetch(
        """
        SELECT id, agent, subject, text, created_at
        FROM (
            SELECT id, agent, subject, text, created_at, asked = '{}' AS any_will_do,
                   length(words) - length(ts_delete(words, asked)) AS shared
            FROM memories, tsvector_to_array(to_tsvector('english', $3)) AS asked
            WHERE agent = $1 AND subject = $2 AND (visible_to_subject OR NOT $5)
            ORDER BY shared DESC, created_at DESC, id LIMIT $4
        ) best
        WHERE any_will_do OR shared > 0 ORDER BY shared DESC, created_at DESC, id
        """,
        agent,
        subject,
        _searchable(query),
        limit,
        only_visible,
    )
    return [Memory.model_validate(dict(row)) for row in rows]


async def list_memories(
    connection: Connection, agent: str | None, subject: str | None, before: tuple[datetime, UUID] | None, limit: int
) -> list[Memory]:
    """Newest first."""
    rows = await connection.fetch(
        """
        SELECT id, agent, subject, text, created_at FROM memories
        WHERE ($1::text IS NULL OR agent = $1) AND ($2::text IS NULL OR subject = $2)
          AND ($3::timestamptz IS NULL OR (created_at, id) < ($3, $4))
        ORDER BY created_at DESC, id DESC LIMIT $5
        """,
        agent,
        subject,
        *(before or (None, None)),
        limit,
    )
    return [Memory.model_validate(dict(row)) for row in rows]


async def delete_memory(
    connection: Connection, memory_id: UUID, agent: str | None = None, subject: str | None = None
) -> None:
    """With an agent and a subject, only if the memory is theirs."""
    if not await connection.fetchval(
        "DELETE FROM memories WHERE id = $1 AND ($2::text IS NULL OR (agent, subject) = ($2, $3)) RETURNING true",
        memory_id,
        agent,
        subject,
    ):
        raise Refusal("not_found", f"There is no memory {memory_id}.")


async def erase_memories(connection: Connection, agent: str | None, subject: str | None) -> int:
    count: int = await connection.fetchval(
        """
        WITH erased AS (
            DELETE FROM memories WHERE ($1::text IS NULL OR agent = $1) AND ($2::text IS NULL OR subject = $2)
            RETURNING id
        )
        SELECT count(*) FROM erased
        """,
        agent,
        subject,
    )
    return count
