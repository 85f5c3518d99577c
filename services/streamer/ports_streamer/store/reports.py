"""Reads of feedback, of schedules' histories and of evals. Each listing fetches one row more than its page."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ports_common.database.pool import Connection, Row

EXCERPT_CHARACTERS = 2000


@dataclass(frozen=True)
class FeedbackFilter:
    run_id: UUID | None
    agent: str | None
    version: int | None
    kinds: list[str]


async def run_exists(connection: Connection, run_id: UUID) -> bool:
    return bool(await connection.fetchval("SELECT true FROM agent_runs WHERE id = $1", run_id))


async def agent_exists(connection: Connection, slug: str) -> bool:
    return bool(await connection.fetchval("SELECT true FROM agents WHERE slug = $1", slug))


async def schedule_exists(connection: Connection, name: str) -> bool:
    return bool(await connection.fetchval("SELECT true FROM schedules WHERE name = $1", name))


async def list_feedback(
    connection: Connection, wanted: FeedbackFilter, before: tuple[datetime, UUID] | None, limit: int
) -> list[Row]:
    await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
    return await connection.fetch(
        """
        SELECT f.id::text, f.run_id::text, r.agent, r.agent_version, f.kind, f.comment, f.step_index, f.given_by,
               f.created_at
        FROM feedback f, LATERAL (SELECT agent, agent_version FROM agent_runs WHERE id = f.run_id LIMIT 1) r
        WHERE ($1::uuid IS NULL OR f.run_id = $1) AND ($2::text IS NULL OR r.agent = $2)
          AND ($3::integer IS NULL OR r.agent_version = $3) AND f.kind = ANY ($4)
          AND ($5::timestamptz IS NULL OR (f.created_at, f.id) < ($5, $6))
        ORDER BY f.created_at DESC, f.id DESC LIMIT $7 + 1
        """,
        wanted.run_id,
        wanted.agent,
        wanted.version,
        wanted.kinds,
        *(before or (None, None)),
        limit,
    )


async def sum_feedback(connection: Connection, agent: str, before: int | None, limit: int) -> list[Row]:
    """It starts from the feedback, of which there is far less than there are runs."""
    return await connection.fetch(
        """
        WITH given AS MATERIALIZED (
            SELECT r.agent_version AS version, f.kind, count(*) AS given, count(DISTINCT f.run_id) AS runs
            FROM feedback f, LATERAL (SELECT agent, agent_version FROM agent_runs WHERE id = f.run_id LIMIT 1) r
            WHERE r.agent = $1 GROUP BY r.agent_version, ROLLUP (f.kind)
        )
        SELECT version, coalesce(sum(runs) FILTER (WHERE kind IS NULL), 0)::bigint AS runs,
               coalesce(json_object_agg(kind, given) FILTER (WHERE kind IS NOT NULL), '{}') AS counts
        FROM agent_versions LEFT JOIN given USING (version)
        WHERE agent = $1 AND ($2::integer IS NULL OR version < $2)
        GROUP BY version ORDER BY version DESC LIMIT $3 + 1
        """,
        agent,
        before,
        limit,
    )


async def list_ticks(connection: Connection, schedule: str, before: datetime | None, limit: int) -> list[Row]:
    return await connection.fetch(
        """
        SELECT t.scheduled_for, t.missed_since, t.attempts, t.run_id, t.created_at, r.status AS run_status,
               coalesce(t.error_code, CASE WHEN r.unpaid THEN r.error_code END) AS error_code,
               coalesce(t.error_message, CASE WHEN r.unpaid THEN r.error_message END) AS error_message
        FROM schedule_ticks t LEFT JOIN LATERAL (
            -- Only a worker knows the prices, so it is the one to find that the cap cannot pay for a first call.
            SELECT status, error_code, error_message, error_code = 'spend_cap_exceeded' AND model IS NULL AS unpaid
            FROM agent_runs WHERE id = t.run_id LIMIT 1
        ) r ON true
        WHERE schedule = $1 AND scheduled_for < coalesce($2::timestamptz, 'infinity')
        ORDER BY scheduled_for DESC LIMIT $3 + 1
        """,
        schedule,
        before,
        limit,
    )


async def list_evals(
    connection: Connection, agent: str | None, golden_set: str | None, before: tuple[datetime, UUID] | None, limit: int
) -> list[Row]:
    return await connection.fetch(
        """
        SELECT * FROM evals
        WHERE ($1::text IS NULL OR agent = $1) AND ($2::text IS NULL OR golden_set = $2)
          AND ($3::timestamptz IS NULL OR (created_at, id) < ($3, $4))
        ORDER BY created_at DESC, id DESC LIMIT $5 + 1
        """,
        agent,
        golden_set,
        *(before or (None, None)),
        limit,
    )


async def eval_versions(connection: Connection, eval_id: UUID) -> list[int] | None:
    versions: list[int] | None = await connection.fetchval("SELECT versions FROM evals WHERE id = $1", eval_id)
    return versions


async def list_cases(connection: Connection, eval_id: UUID, after: int, limit: int, *, changed: bool) -> list[Row]:
    return await connection.fetch(
        """
        SELECT place, name, left(input, $5) AS input FROM eval_cases c
        WHERE eval_id = $1 AND place > $2 AND (NOT $4 OR EXISTS (
            SELECT FROM compared_results r WHERE r.eval_id = $1 AND r.place = c.place AND r.change IS NOT NULL))
        ORDER BY place LIMIT $3 + 1
        """,
        eval_id,
        after,
        limit,
        changed,
        EXCERPT_CHARACTERS,
    )


async def list_results(connection: Connection, eval_id: UUID, places: list[int]) -> list[Row]:
    return await connection.fetch(
        """
        SELECT r.*, (SELECT left(answer, $3) FROM agent_runs WHERE id = r.run_id) AS answer
        FROM compared_results r WHERE eval_id = $1 AND place = ANY ($2)
        """,
        eval_id,
        places,
        EXCERPT_CHARACTERS,
    )
