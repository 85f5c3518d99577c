"""Reads of feedback, of schedules' histories and of evals. A listing gives one item more than its page, each by the
key that a cursor after it holds.
"""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from ports_common.base.text import load_json
from ports_common.base.wire import to_message
from ports_common.database.pool import Connection
from ports_common.database.rows import error_of
from ports_common.evals.golden import Check
from ports_common.evals.store.evals import no_such_eval, summarise
from ports_common.runs.requests import FEEDBACK_KINDS
from ports_protos.v1.evals_pb2 import Eval, EvalCase, EvalResult
from ports_protos.v1.reports_pb2 import FeedbackEntry, FeedbackSum, ScheduleTick

EXCERPT_CHARACTERS = 2000


@dataclass(frozen=True)
class FeedbackFilter:
    run_id: UUID | None
    agent: str | None
    version: int | None
    kinds: list[str]
    with_text: bool


async def run_exists(connection: Connection, run_id: UUID) -> bool:
    return bool(await connection.fetchval("SELECT true FROM agent_runs WHERE id = $1", run_id))


async def agent_exists(connection: Connection, slug: str) -> bool:
    return bool(await connection.fetchval("SELECT true FROM agents WHERE slug = $1", slug))


async def schedule_exists(connection: Connection, name: str) -> bool:
    return bool(await connection.fetchval("SELECT true FROM schedules WHERE name = $1", name))


async def list_feedback(
    connection: Connection, wanted: FeedbackFilter, before: tuple[datetime, UUID] | None, limit: int
) -> dict[tuple[datetime, UUID], FeedbackEntry]:
    await connection.execute("SET LOCAL plan_cache_mode = force_custom_plan")
    rows = await connection.fetch(
        """
        SELECT f.*, r.agent, r.agent_version, CASE WHEN $8 THEN left(r.input, $9) END AS input,
               CASE WHEN $8 THEN left(r.answer, $9) END AS answer,
               CASE WHEN f.by_end_user THEN 'an end user' ELSE name_of_actor(f.given_by) END AS given_by_name
        FROM feedback f, LATERAL (
            SELECT agent, agent_version, input, answer FROM agent_runs WHERE id = f.run_id LIMIT 1) r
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
        wanted.with_text,
        EXCERPT_CHARACTERS,
    )
    return {(row["created_at"], row["id"]): to_message(FeedbackEntry, row) for row in rows}


async def sum_feedback(connection: Connection, agent: str, before: int | None, limit: int) -> dict[int, FeedbackSum]:
    """It starts from the feedback, of which there is far less than there are runs."""
    rows = await connection.fetch(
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
    none = dict.fromkeys(FEEDBACK_KINDS, 0)
    return {row["version"]: to_message(FeedbackSum, row, counts=none | load_json(row["counts"])) for row in rows}


async def list_ticks(
    connection: Connection, schedule: str, before: datetime | None, limit: int
) -> dict[datetime, ScheduleTick]:
    rows = await connection.fetch(
        """
        SELECT t.scheduled_for, t.missed_since, t.attempts, t.run_id, t.created_at, r.status AS run_status,
               CASE WHEN t.error_code IS NOT NULL OR r.unpaid THEN 'refused' ELSE 'started' END AS status,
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
    return {row["scheduled_for"]: to_message(ScheduleTick, row, error=error_of(row)) for row in rows}


async def list_evals(
    connection: Connection, agent: str | None, golden_set: str | None, before: tuple[datetime, UUID] | None, limit: int
) -> dict[tuple[datetime, UUID], Eval]:
    rows = await connection.fetch(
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
    return {(row["created_at"], row["id"]): await summarise(connection, row) for row in rows}


@dataclass(frozen=True)
class EvalGrid:
    """What each of an eval's cases has a result for."""

    id: UUID
    versions: list[int]
    repeats: int


async def read_eval_grid(connection: Connection, eval_id: UUID) -> EvalGrid:
    if not (row := await connection.fetchrow("SELECT id, versions, repeats FROM evals WHERE id = $1", eval_id)):
        raise no_such_eval(eval_id)
    return EvalGrid(**row)


async def list_cases(
    connection: Connection, grid: EvalGrid, after: int, limit: int, *, changed: bool
) -> dict[int, EvalCase]:
    rows = await connection.fetch(
        """
        SELECT place, name, left(input, $5) AS input FROM eval_cases c
        WHERE eval_id = $1 AND place > $2 AND (
            NOT $4 OR place IN (SELECT place FROM case_verdicts($1, $2 + 1, 2147483647) WHERE change IS NOT NULL))
        ORDER BY place LIMIT $3 + 1
        """,
        grid.id,
        after,
        limit,
        changed,
        EXCERPT_CHARACTERS,
    )
    cases = {row["place"]: to_message(EvalCase, row) for row in rows}
    for row in await connection.fetch(
        """
        SELECT r.*, v.change, (SELECT left(answer, $3) FROM agent_runs WHERE id = r.run_id) AS answer
        FROM eval_results r JOIN case_verdicts($1, $5, $6) v USING (place, version)
        WHERE eval_id = $1 AND place = ANY ($2) ORDER BY array_position($4, version), repeat
        """,
        grid.id,
        list(cases),
        EXCERPT_CHARACTERS,
        grid.versions,
        min(cases, default=0),
        max(cases, default=0),
    ):
        checks = map(Check.model_validate, load_json(row["checks"] or "[]"))
        cases[row["place"]].results.append(to_message(EvalResult, row, checks=checks))
    return cases
