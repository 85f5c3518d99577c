"""Pages of runs, approvals and waits. A page ends at its limit or at PAGE_BYTES; each says whether another follows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from ports_common.auth.callers import EndUser
from ports_common.base.text import dump_json
from ports_common.database.pool import Connection
from ports_common.runs.shapes import Approval, Run, Wait
from ports_common.runs.status import ACTIVE, IN_PROGRESS, RunStatus
from ports_common.runs.store import approval_from, run_from, wait_from
from ports_streamer.store.steps import PAGE_BYTES

# The best index depends on which filters are set, so a plan made for one request must not serve the next.
# A page is read in an index's order: sorting looks as cheap for a workspace that the planner believes small.
_PLAN_EACH_TIME = "SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL enable_sort = off"
_PLAN_FOR_FEW = "SET LOCAL plan_cache_mode = force_custom_plan"


@dataclass(frozen=True)
class RunFilter:
    statuses: Sequence[str] = ()
    agent: str | None = None
    trigger: str | None = None
    subject: str | None = None
    thread_id: str | None = None
    created_after: datetime | None = None
    created_before: datetime | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    effects: Sequence[str] = ()
    without_subject: bool = False
    oldest_first: bool = False
    parent_run_id: UUID | None = None
    root_run_id: UUID | None = None


@dataclass(frozen=True)
class WaitFilter:
    # Statuses of approvals, or kinds of open wait.
    any_of: list[str]
    run_id: UUID | None
    agent: str | None
    subject: str | None


async def list_runs(
    connection: Connection, wanted: RunFilter, token: EndUser | None, after: tuple[datetime, UUID] | None, limit: int
) -> tuple[list[Run], bool]:
    # A run that is stored as suspended may be shown as either of these.
    stored = [*wanted.statuses, *([RunStatus.SUSPENDED] if IN_PROGRESS.intersection(wanted.statuses) else [])]
    # A tree is small, and active runs and unknown outcomes are rare in a history and have indexes. So such runs are
    # found first, and then sorted.
    among = await _with_descendants(connection, wanted.root_run_id)
    if among is None and set(wanted.effects) == {"unknown"}:
        among = await _runs_that_may_be_in_doubt(connection)
    narrow = token or wanted.subject or wanted.thread_id or wanted.parent_run_id
    if among is None and stored and ACTIVE.issuperset(stored) and not narrow:
        among = await _active_runs(connection, stored, wanted.statuses)
    await connection.execute(_PLAN_EACH_TIME if among is None else _PLAN_FOR_FEW)
    rows = await connection.fetch(
        """
        SELECT * FROM (
            SELECT *, lead(true, 1, false) OVER listed AS more, row_number() OVER listed AS place,
                   sum(octet_length(input) + octet_length(concat(metadata, client_metadata, pinned_turns, effects,
                           context, client_context, history, tools, attachments, waits))
                       + coalesce(octet_length(answer), 0)
                       + coalesce(octet_length(output), 0) + coalesce(octet_length(citations), 0)
                       + coalesce(octet_length(pending_approval), 0)) OVER listed AS bytes_so_far
            FROM (
                SELECT * FROM run_summaries
                WHERE (cardinality($1::text[]) = 0
                       OR status = ANY ($19) AND (coalesce(shown_as, status) = ANY ($1)) IS TRUE)
                  AND ($2::text IS NULL OR agent = $2)
                  AND ($3::text IS NULL OR trigger = $3)
                  AND ($4::text IS NULL OR subject = $4) AND (subject IS NULL OR NOT $17)
                  AND ($13::text IS NULL OR subject = $13 AND agent = ANY ($14) AND ancestor_agents <@ $14
                       AND visible_to_subject)
                  AND ($20::uuid IS NULL OR parent_run_id = $20)
                  AND ($16::uuid[] IS NULL OR id = ANY ($16))
                  AND (cardinality($15::text[]) = 0 OR EXISTS (
                      SELECT FROM json_array_elements(effects) effect WHERE effect ->> 'status' = ANY ($15)))
                  AND ($5::text IS NULL OR thread_id = $5)
                  AND ($6::timestamptz IS NULL OR created_at >= $6)
                  AND ($7::timestamptz IS NULL OR created_at < $7)
                  AND ($8::jsonb = '{}' OR metadata @> $8)
                  AND ($9::timestamptz IS NULL OR CASE WHEN $18 THEN (created_at, id) > ($9, $10)
                                                       ELSE (created_at, id) < ($9, $10) END)
                ORDER BY CASE WHEN $18 THEN created_at END, CASE WHEN $18 THEN id END, created_at DESC, id DESC
                LIMIT $11 + 1
            ) found
            WINDOW listed AS (
                ORDER BY CASE WHEN $18 THEN created_at END, CASE WHEN $18 THEN id END, created_at DESC, id DESC)
        ) measured
        WHERE place = 1 OR place <= $11 AND bytes_so_far <= $12
        ORDER BY place
        """,
        wanted.statuses,
        wanted.agent,
        wanted.trigger,
        wanted.subject,
        wanted.thread_id,
        wanted.created_after,
        wanted.created_before,
        dump_json(wanted.metadata),
        *(after or (None, None)),
        limit,
        PAGE_BYTES,
        *_confinement(token),
        wanted.effects,
        among,
        wanted.without_subject,
        wanted.oldest_first,
        stored,
        wanted.parent_run_id,
    )
    return list(map(run_from, rows)), bool(rows and rows[-1]["more"])


async def _active_runs(connection: Connection, stored: Sequence[str], shown: Sequence[str]) -> list[UUID]:
    await connection.execute(_PLAN_FOR_FEW)
    rows = await connection.fetch(
        "SELECT id FROM agent_runs WHERE status = ANY ($1) AND coalesce(shown_as, status) = ANY ($2)", stored, shown
    )
    return [row["id"] for row in rows]


async def _runs_that_may_be_in_doubt(connection: Connection) -> list[UUID]:
    rows = await connection.fetch(
        """
        SELECT DISTINCT unnest(run_id || CASE WHEN root_run_id IS NOT NULL
                                              THEN (SELECT ancestor_ids FROM agent_runs WHERE id = run_id) END) AS id
        FROM run_effects WHERE state IN ('started', 'in_doubt', 'unknown')
        """
    )
    return [row["id"] for row in rows]


async def _with_descendants(connection: Connection, run_id: UUID | None) -> list[UUID] | None:
    return await connection.fetchval("SELECT with_descendants($1)", run_id) if run_id else None


async def _runs_to_search(
    connection: Connection, wanted: WaitFilter, token: EndUser | None, *, active: bool
) -> list[UUID] | None:
    """A tree's runs or a subject's, which are few. Otherwise None, and waits are read in the order of their page.

    Given runs, a statement hides its other conditions behind IS TRUE from the indexes of the whole workspace's waits.
    """
    subject = token.subject if token else wanted.subject
    if wanted.run_id or subject is None:
        among = await _with_descendants(connection, wanted.run_id)
    else:
        await connection.execute(_PLAN_FOR_FEW)
        among = await connection.fetchval(
            "SELECT ARRAY(SELECT id FROM agent_runs WHERE subject = $1 AND (finished_at IS NULL OR NOT $2))",
            subject,
            active,
        )
    await connection.execute(_PLAN_EACH_TIME if among is None else _PLAN_FOR_FEW)
    return among


async def list_approvals(
    connection: Connection,
    wanted: WaitFilter,
    token: EndUser | None,
    after: tuple[datetime, UUID] | None,
    limit: int,
) -> tuple[list[Approval], bool]:
    """The pending ones alone are a queue, so oldest first. Any other choice is a history, so newest first."""
    pending = set(wanted.any_of) == {"pending"}
    among = await _runs_to_search(connection, wanted, token, active=pending)
    rows = await connection.fetch(
        """
        SELECT * FROM (
            SELECT *, lead(true, 1, false) OVER listed AS more, row_number() OVER listed AS place,
                   sum(octet_length(input) + coalesce(octet_length(decided_input), 0) + coalesce(octet_length(note), 0))
                       OVER listed AS bytes_so_far
            FROM (
                -- The index is in order only within a status, so each gives a page and the pages are merged.
                SELECT a.* FROM (SELECT DISTINCT unnest($1::text[])) wanted (status), LATERAL (
                    SELECT * FROM approval_summaries a
                    WHERE a.status = wanted.status
                      AND CASE WHEN $2::uuid[] IS NULL THEN a.reason IS NOT NULL
                               ELSE a.run_id = ANY ($2) AND (a.reason IS NOT NULL) IS TRUE END
                      AND ($3::text IS NULL OR a.agent = $3)
                      AND ($4::text IS NULL OR a.subject = $4)
                      AND ($9::text IS NULL OR a.subject = $9 AND a.root_agent = ANY ($10) AND a.visible_to_subject)
                      AND ($5::timestamptz IS NULL OR CASE WHEN $11 THEN (a.created_at, a.id) > ($5, $6)
                                                           ELSE (a.created_at, a.id) < ($5, $6) END)
                    ORDER BY CASE WHEN $11 THEN created_at END, CASE WHEN $11 THEN id END, created_at DESC, id DESC
                    LIMIT $7 + 1
                ) a
            ) found
            WINDOW listed AS (
                ORDER BY CASE WHEN $11 THEN created_at END, CASE WHEN $11 THEN id END, created_at DESC, id DESC)
        ) measured
        WHERE place = 1 OR place <= $7 AND bytes_so_far <= $8
        ORDER BY place
        """,
        wanted.any_of,
        among,
        wanted.agent,
        wanted.subject,
        *(after or (None, None)),
        limit,
        PAGE_BYTES,
        *_confinement(token),
        pending,
    )
    return list(map(approval_from, rows)), bool(rows and rows[-1]["more"])


async def list_waits(
    connection: Connection, wanted: WaitFilter, token: EndUser | None, after: tuple[datetime, UUID] | None, limit: int
) -> tuple[list[Wait], bool]:
    among = await _runs_to_search(connection, wanted, token, active=True)
    rows = await connection.fetch(
        """
        SELECT * FROM (
            SELECT *, lead(true, 1, false) OVER listed AS more, row_number() OVER listed AS place,
                   sum(octet_length(input)) OVER listed AS bytes_so_far
            FROM (
                SELECT * FROM wait_summaries
                WHERE CASE WHEN $2::uuid[] IS NULL THEN status = 'pending' AND decided_at IS NULL
                           ELSE run_id = ANY ($2) AND (status = 'pending' AND decided_at IS NULL) IS TRUE END
                  AND (cardinality($1::text[]) = 0 OR kind = ANY ($1))
                  AND ($11::uuid IS NULL OR run_id = $11 OR needs_somebody)
                  AND ($3::text IS NULL OR agent = $3)
                  AND ($4::text IS NULL OR subject = $4)
                  AND ($9::text IS NULL OR subject = $9 AND root_agent = ANY ($10) AND visible_to_subject
                       AND (ancestor_ids = '{}' OR needs_somebody))
                  AND ($5::timestamptz IS NULL OR (created_at, id) > ($5, $6))
                ORDER BY created_at, id LIMIT $7 + 1
            ) found
            WINDOW listed AS (ORDER BY created_at, id)
        ) measured
        WHERE place = 1 OR place <= $7 AND bytes_so_far <= $8
        ORDER BY place
        """,
        wanted.any_of,
        among,
        wanted.agent,
        wanted.subject,
        *(after or (None, None)),
        limit,
        PAGE_BYTES,
        *_confinement(token),
        wanted.run_id,
    )
    return list(map(wait_from, rows)), bool(rows and rows[-1]["more"])


def _confinement(token: EndUser | None) -> tuple[str | None, list[str]]:
    return (token.subject, list(token.agents)) if token else (None, [])
