"""Admission's transitions on runs."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from ports_admission.idempotency import Replay
from ports_common.auth.callers import Caller
from ports_common.base.telemetry import current_traceparent
from ports_common.base.text import dump_json
from ports_common.database.pool import Connection, Database, Row
from ports_common.runs.requests import NewFeedback, NewRun
from ports_common.runs.status import no_such_run
from ports_common.runs.steps import Step, step_row

_ADMIT = "SELECT (request -> 'tag')::bigint AS tag, run.* FROM jsonb_array_elements($1) request, admit_run(request) run"


def _new_run_id() -> UUID:
    """A version 7 UUID. Ids in time order keep the indexes' busy pages few."""
    value = time.time_ns() // 1_000_000 << 80 | int.from_bytes(os.urandom(10))
    return UUID(int=value & ~(0xF << 76 | 0x3 << 62) | 0x7 << 76 | 0x2 << 62)


@dataclass(frozen=True)
class Admission:
    workspace_id: UUID
    agent: str
    new: NewRun
    any_version: bool
    step_ceiling: int
    cost_ceiling_usd: Decimal
    replay: Replay | None = None
    client_metadata: Mapping[str, str] = field(default_factory=dict)
    started_by_token: bool = False
    # Its work may already have been done, in the part of history that this restore lost.
    restored_at: datetime | None = None
    id: UUID = field(default_factory=_new_run_id)
    trace_context: str | None = field(default_factory=current_traceparent)

    def request(self) -> dict[str, object]:
        """The argument of the SQL function `admit_run`."""
        return {
            **vars(self.new),
            **{name: value for name, value in vars(self).items() if name not in ("new", "replay")},
            "agent_version": self.new.version,
            "idempotency_key": self.replay and self.replay.key,
            "request_hash": self.replay and f"\\x{self.replay.request_hash.hex()}",
        }


async def admit(database: Database, admission: Admission) -> Row:
    [run] = await database.call_batched(_ADMIT, admission.request(), lane=admission.workspace_id)
    return run


async def admit_within(connection: Connection, admission: Admission) -> Row:
    [run] = await connection.fetch(_ADMIT, dump_json([admission.request()]))
    return run


async def find_replay(connection: Connection, replay: Replay) -> Row | None:
    return await connection.fetchrow(
        """
        SELECT * FROM run_summaries
        WHERE id = (SELECT id FROM agent_runs WHERE idempotency_key = $1 AND request_hash = $2)
        """,
        *replay,
    )


async def readmit(connection: Connection, run_id: UUID, *, any_version: bool, by_token: bool) -> None:
    """The workspace and the run must be locked."""
    await connection.execute("SELECT readmit_run($1, $2, $3)", run_id, any_version, by_token)


async def wait_briefly_for_locks(connection: Connection) -> None:
    await connection.execute("SET LOCAL lock_timeout = '1s'")


async def lock_workspace(connection: Connection) -> None:
    await connection.execute("SELECT lock_workspace()")


async def lock_run(connection: Connection, run_id: UUID, caller: Caller) -> Row:
    run = await connection.fetchrow("SELECT * FROM agent_runs WHERE id = $1 FOR NO KEY UPDATE", run_id)
    return _reached(run, run_id, caller)


async def lock_workspace_and_run(connection: Connection, run_id: UUID, caller: Caller) -> Row:
    """It looks first, so that a request for somebody else's run holds up no admission."""
    found = await connection.fetchrow("SELECT subject, agent, visible_to_subject FROM agent_runs WHERE id = $1", run_id)
    _reached(found, run_id, caller)
    await lock_workspace(connection)
    return await lock_run(connection, run_id, caller)


def _reached(run: Row | None, run_id: UUID, caller: Caller) -> Row:
    if run is None or not caller.reaches(run):
        raise no_such_run(run_id)
    return run


async def try_lock_run(connection: Connection, run_id: UUID) -> Row | None:
    return await connection.fetchrow("SELECT * FROM agent_runs WHERE id = $1 FOR NO KEY UPDATE SKIP LOCKED", run_id)


async def summary(connection: Connection, run_id: UUID) -> Row:
    [run] = await connection.fetch("SELECT * FROM run_summaries WHERE id = $1", run_id)
    return run


async def requeue(connection: Connection, run: Row, step: Step) -> None:
    """Queue a locked run that was suspended or had ended, with the step that says why."""
    await connection.execute(
        """
        WITH logged AS (
            INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, latency_ms,
                                   tokens_in, tokens_out, cost_usd, cost_estimated)
            SELECT $1, index, kind, name, call_id, status, input, output, latency_ms, 0, 0, 0, false
            FROM json_populate_record(NULL::run_steps, $2)
        )
        UPDATE agent_runs
        SET status = 'queued', queued_at = clock_timestamp(), next_index = next_index + 1, crashes = 0,
            finished_at = NULL, error_code = NULL, error_message = NULL
        WHERE id = $1
        """,
        run["id"],
        dump_json(step_row(run["next_index"], step)),
    )


async def cancel(connection: Connection, run_id: UUID) -> bool:
    """End the run and return True, or flag it for a worker to end. The workspace must be locked."""
    return bool(await connection.fetchval("SELECT cancel_run($1)", run_id))


async def cancel_runs_of(connection: Connection, agent: str) -> dict[UUID, bool]:
    """The same for each active run of an agent."""
    rows = await connection.fetch(
        """
        WITH active AS MATERIALIZED (
            SELECT id FROM agent_runs
            WHERE status IN ('queued', 'running', 'suspended') AND finished_at IS NULL AND (agent = $1) IS TRUE
        )
        SELECT id, cancel_run(id) AS ended FROM active
        """,
        agent,
    )
    return {row["id"]: row["ended"] for row in rows}


async def step_kind(connection: Connection, run_id: UUID, index: int) -> str | None:
    kind: str | None = await connection.fetchval(
        "SELECT kind FROM run_steps WHERE run_id = $1 AND index = $2", run_id, index
    )
    return kind


async def inherit_steps(connection: Connection, run_id: UUID, source_id: UUID, count: int) -> None:
    """A fork of an eval's run takes its trigger too, by which a worker withholds effects."""
    await connection.execute(
        """
        WITH copied AS (
            INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay, effects,
                                   latency_ms, tokens_in, tokens_out, cost_usd, cost_estimated, inherited)
            SELECT $1, index, kind, name, call_id, status, input, output, replay, effects,
                   latency_ms, 0, 0, 0, false, true
            FROM run_steps WHERE run_id = $2 AND index < $3
        )
        UPDATE agent_runs
        SET forked_from = $2, next_index = $3, (family_id, history, history_at, restored_at, trigger) = (
            SELECT coalesce(source.family_id, source.id), source.history,
                   coalesce(source.history_at, source.created_at), source.restored_at,
                   CASE WHEN source.trigger = 'eval' THEN 'eval' ELSE agent_runs.trigger END
            FROM agent_runs source WHERE source.id = $2
        )
        WHERE id = $1
        """,
        run_id,
        source_id,
        count,
    )


async def add_feedback(connection: Connection, run_id: UUID, feedback: NewFeedback, given_by: str) -> Row:
    [stored] = await connection.fetch(
        """
        INSERT INTO feedback (run_id, kind, comment, step_index, given_by) VALUES ($1, $2, $3, $4, $5)
        RETURNING id, created_at
        """,
        run_id,
        feedback.kind,
        feedback.comment,
        feedback.step_index,
        given_by,
    )
    return stored
