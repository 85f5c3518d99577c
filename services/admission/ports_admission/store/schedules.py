"""Moves schedules from one due time to the next. Lock order: workspace, schedule."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from ports_common.base.errors import Code, Refusal
from ports_common.base.text import dump_json
from ports_common.database.pool import Connection, Database
from ports_common.database.rows import from_row
from ports_common.tasks.cron import Timetable

TICKS_KEPT = 1000


@dataclass(frozen=True)
class DueSchedule:
    workspace_id: UUID
    name: str
    agent: str
    input: str
    cron: str
    timezone: str
    subject: str | None
    visible_to_subject: bool
    metadata: dict[str, str]
    jitter_seconds: int
    due_at: datetime
    wake_at: datetime
    refusals: int
    first_refused_at: datetime | None
    missed_since: datetime | None
    error_code: Code | None
    error_message: str | None
    restored_at: datetime | None
    updated_at: datetime
    now: datetime

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.cron, self.timezone)


@dataclass(frozen=True)
class Tick:
    schedule: str
    scheduled_for: datetime
    missed_since: datetime | None
    attempts: int


async def workspaces_due(database: Database) -> list[UUID]:
    return [row[0] for row in await database.call("SELECT workspaces_with_due_schedules()")]


async def list_due(connection: Connection, at_most: int) -> list[DueSchedule]:
    rows = await connection.fetch(
        "SELECT *, now() AS now FROM schedules WHERE wake_at <= now() ORDER BY wake_at LIMIT $1", at_most
    )
    return [from_row(DueSchedule, row) for row in rows]


async def read_schedule(connection: Connection, name: str) -> DueSchedule:
    """As if it were due now."""
    row = await connection.fetchrow("SELECT *, date_trunc('second', now()) AS now FROM schedules WHERE name = $1", name)
    if row is None:
        raise Refusal("not_found", f"There is no schedule {name!r}.")
    return from_row(DueSchedule, row, due_at=row["now"], wake_at=row["now"])


async def lock_unchanged(connection: Connection, schedule: DueSchedule) -> bool:
    """False if another replica has dealt with it since it was read, or somebody has changed it."""
    return bool(
        await connection.fetchval(
            """
            SELECT true FROM schedules WHERE name = $1 AND (due_at, refusals, updated_at) = ($2, $3, $4)
            FOR NO KEY UPDATE
            """,
            schedule.name,
            schedule.due_at,
            schedule.refusals,
            schedule.updated_at,
        )
    )


async def advance(connection: Connection, name: str, due_at: datetime, wake_at: datetime) -> None:
    await connection.execute(
        """
        UPDATE schedules
        SET due_at = $2, wake_at = $3, missed_since = NULL, refusals = 0, first_refused_at = NULL, error_code = NULL,
            error_message = NULL
        WHERE name = $1
        """,
        name,
        due_at,
        wake_at,
    )


async def postpone(connection: Connection, tick: Tick, refusal: Refusal, wake_at: datetime) -> None:
    await connection.execute(
        """
        UPDATE schedules
        SET due_at = $2, missed_since = $3, refusals = $4, wake_at = $5, error_code = $6, error_message = $7,
            first_refused_at = coalesce(first_refused_at, now())
        WHERE name = $1
        """,
        tick.schedule,
        tick.scheduled_for,
        tick.missed_since,
        tick.attempts,
        wake_at,
        refusal.code,
        refusal.detail,
    )


async def record_start(connection: Connection, tick: Tick, run_id: UUID) -> None:
    await _record(connection, tick, run_id, None, None)


async def record_refusal(connection: Connection, schedule: DueSchedule, tick: Tick, refusal: Refusal) -> None:
    await _record(connection, tick, None, refusal.code, refusal.detail)
    data = {
        "workspaceId": schedule.workspace_id,
        "workspaceExternalId": await connection.fetchval(
            "SELECT external_id FROM workspaces WHERE id = $1", schedule.workspace_id
        ),
        "schedule": {name: getattr(schedule, name) for name in ("name", "agent", "subject", "metadata")},
        "scheduledFor": tick.scheduled_for.astimezone(UTC),
        "attempts": tick.attempts,
        "error": {"code": refusal.code, "message": refusal.detail},
    }
    body = dump_json({"type": "schedule.refused", "timestamp": schedule.now, "data": data})
    await connection.execute("SELECT announce('schedule.refused', NULL, $1, $2, NULL)", schedule.subject, body)


async def _record(connection: Connection, tick: Tick, run_id: UUID | None, code: str | None, why: str | None) -> None:
    await connection.execute(
        """
        WITH pruned AS (
            DELETE FROM schedule_ticks WHERE schedule = $1 AND scheduled_for <= (
                SELECT scheduled_for FROM schedule_ticks WHERE schedule = $1
                ORDER BY scheduled_for DESC OFFSET $8::integer - 1 LIMIT 1)
        )
        INSERT INTO schedule_ticks (schedule, scheduled_for, missed_since, attempts, run_id, error_code, error_message)
        VALUES ($1, $2, $3, $4, $5, $6, $7)
        """,
        tick.schedule,
        tick.scheduled_for,
        tick.missed_since,
        tick.attempts,
        run_id,
        code,
        why,
        TICKS_KEPT,
    )
