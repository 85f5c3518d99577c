"""Reads threads as one caller sees them. To an end user a thread is only those of its runs that are visible to them."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ports_common.auth.callers import Caller
from ports_common.base.errors import Refusal
from ports_common.base.text import shorten
from ports_common.database.pool import Connection
from ports_common.database.rows import from_row
from ports_common.runs.requests import ThreadName
from ports_common.runs.shapes import Thread

TITLE_CHARACTERS = 80


@dataclass(frozen=True)
class ThreadFilter:
    agent: str | None
    subject: str | None
    # With this, a subject of None is one that the thread lacks, and not any.
    thread_id: str | None = None


def named_by(caller: Caller, name: ThreadName) -> ThreadName:
    """An end-user token means its own subject without saying so."""
    token = caller.end_user
    if token and (name.subject not in (None, token.subject) or name.agent not in token.agents):
        raise _no_such_thread(name)
    return name.model_copy(update={"subject": token.subject}) if token else name


async def read_thread(connection: Connection, caller: Caller, name: ThreadName) -> Thread:
    if found := await list_threads(connection, caller, ThreadFilter(name.agent, name.subject, name.thread_id), None, 1):
        return found[0]
    raise _no_such_thread(name)


async def list_threads(
    connection: Connection, caller: Caller, wanted: ThreadFilter, after: tuple[datetime, UUID] | None, limit: int
) -> list[Thread]:
    token = caller.end_user
    # The best index depends on which filters are set.
    await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
    rows = await connection.fetch(
        """
        SELECT t.id, t.agent, t.subject, t.thread_id, t.title, t.seen_at AS updated_at, first.words
        FROM (SELECT *, CASE WHEN $4::text IS NULL THEN updated_at ELSE visible_at END AS seen_at FROM threads) t,
        LATERAL (
            SELECT left(input, 1000) AS words FROM agent_runs
            WHERE thread_id = t.thread_id
              AND (agent = t.agent AND subject IS NOT DISTINCT FROM t.subject
                   AND (visible_to_subject OR $4 IS NULL)) IS TRUE
            ORDER BY created_at LIMIT 1
        ) first
        WHERE ($1::text IS NULL OR t.agent = $1) AND ($2::text IS NULL OR t.subject = $2)
          AND ($3::text IS NULL OR t.id = (SELECT thread_uuid($1, $2, $3)))
          AND ($4 IS NULL OR t.subject = $4 AND t.agent = ANY ($5))
          AND ($6::timestamptz IS NULL OR (t.seen_at, t.id) < ($6, $7))
        ORDER BY t.seen_at DESC, t.id DESC LIMIT $8
        """,
        wanted.agent,
        wanted.subject,
        wanted.thread_id,
        token and token.subject,
        list(token.agents) if token else [],
        *(after or (None, None)),
        limit,
    )
    return [
        from_row(Thread, row, title=row["title"] or shorten(" ".join(row["words"].split()), TITLE_CHARACTERS))
        for row in rows
    ]


def _no_such_thread(name: ThreadName) -> Refusal:
    whose = f"of the subject {name.subject!r}" if name.subject else "without a subject"
    return Refusal("not_found", f"The agent {name.agent!r} has no thread {name.thread_id!r} {whose}.")
