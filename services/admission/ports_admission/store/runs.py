"""Admission's transitions on runs."""

from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from ports_admission.idempotency import Replay
from ports_common.callers import Caller
from ports_common.database import Connection, Database, Row
from ports_common.run_requests import NewFeedback, NewRun
from ports_common.runs import Step, no_such_run, step_row
from ports_common.text import dump_json

_ADMIT = """
    SELECT q.tag, run.*
    FROM jsonb_to_recordset($1) q (
        tag bigint, workspace_id uuid, run_id uuid, agent text, version integer, any_version boolean, trigger text,
        input text, metadata jsonb, subject text, thread_id text, deltas boolean, idempotency_key text,
        request_hash text, trace_context text, step_ceiling integer, cost_ceiling_usd numeric
    ), admit_run(
        q.workspace_id, q.run_id, q.agent, q.version, q.any_version, q.trigger, q.input, q.metadata, q.subject,
        q.thread_id, q.deltas, q.idempotency_key, decode(q.request_hash, 'hex'), q.trace_context, q.step_ceiling,
        q.cost_ceiling_usd
    ) run
"""


@dataclass(frozen=True)
class Admission:
    workspace_id: UUID
    run_id: UUID
    agent: str
    new: NewRun
    any_version: bool
    replay: Replay | None
    step_ceiling: int
    cost_ceiling_usd: Decimal
    trace_context: str | None

    def request(self) -> dict[str, object]:
        return {
            **vars(self.new),
            "workspace_id": self.workspace_id,
            "run_id": self.run_id,
            "agent": self.agent,
            "any_version": self.any_version,
            "idempotency_key": self.replay and self.replay.key,
            "request_hash": self.replay and self.replay.request_hash.hex(),
            "trace_context": self.trace_context,
            "step_ceiling": self.step_ceiling,
            "cost_ceiling_usd": self.cost_ceiling_usd,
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


async def readmit(connection: Connection, run_id: UUID) -> None:
    """Pass an ended run through the caps again, for what is left of its budget. Both locks must be held."""
    await connection.execute(
        """
        UPDATE agent_runs r
        SET max_cost_usd = r.cost_usd + check_caps(
                w, find_live_agent(r.agent), r.subject, r.thread_id, greatest(r.max_cost_usd - r.cost_usd, 0))
        FROM workspaces w WHERE r.id = $1
        """,
        run_id,
    )


async def wait_briefly_for_locks(connection: Connection) -> None:
    await connection.execute("SET LOCAL lock_timeout = '1s'")


async def lock_workspace(connection: Connection) -> None:
    await connection.execute("SELECT lock_workspace()")


async def lock_run(connection: Connection, run_id: UUID, caller: Caller) -> Row:
    run = await connection.fetchrow("SELECT * FROM agent_runs WHERE id = $1 FOR NO KEY UPDATE", run_id)
    return _reached(run, run_id, caller)


async def lock_workspace_and_run(connection: Connection, run_id: UUID, caller: Caller) -> Row:
    """It looks first, so that a request for somebody else's run holds up no admission."""
    _reached(await connection.fetchrow("SELECT subject, agent FROM agent_runs WHERE id = $1", run_id), run_id, caller)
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
    """End the run and return True, or flag it for a worker to end. The workspace and the run must be locked.

    A queued run is flagged too if a crash left a bill or an outcome open, because only a worker can record those.
    """
    needs_worker = await connection.fetchval(
        """
        UPDATE agent_runs SET cancel_requested = true WHERE id = $1 AND finished_at IS NULL
        RETURNING status = 'running' OR bill_in_doubt OR intent_call_id IS NOT NULL
        """,
        run_id,
    )
    return needs_worker is False and bool(await connection.fetchval("SELECT end_cancelled_run($1)", run_id))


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
            INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay, latency_ms,
                                   tokens_in, tokens_out, cost_usd, cost_estimated, inherited)
            SELECT $1, index, kind, name, call_id, status, input, output, replay, latency_ms, 0, 0, 0, false, true
            FROM run_steps WHERE run_id = $2 AND index < $3
        )
        UPDATE agent_runs
        SET forked_from = $2, next_index = $3, (thread_runs, trigger) = (
            SELECT source.thread_runs, CASE WHEN source.trigger = 'eval' THEN 'eval' ELSE agent_runs.trigger END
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
