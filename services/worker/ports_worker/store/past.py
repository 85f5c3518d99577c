"""Reads what a claimed run has done so far, and the earlier turns of its thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from ports_common.citations import without_marks
from ports_common.database import Connection, Database, Row
from ports_common.runs import Step, StepKind, StepStatus
from ports_common.text import load_json
from ports_worker.loop.transcript import Turn
from ports_worker.store.claims import Claim

MAX_THREAD_BYTES = 100_000


@dataclass(frozen=True)
class Past:
    steps: Sequence[Step] = ()
    thread: Sequence[Turn] = ()
    prompt: str | None = None


async def read_past(database: Database, claim: Claim) -> Past:
    if not claim.next_index and not claim.thread_runs:
        return Past()
    async with database.workspace(claim.workspace_id, read_only=True) as connection:
        steps = await connection.fetch(
            "SELECT * FROM run_steps WHERE run_id = $1 AND index < $2 ORDER BY index", claim.run_id, claim.next_index
        )
        prompt = await connection.fetchval("SELECT prompt FROM prompts WHERE hash = $1", claim.prompt_hash)
        thread = await _read_thread(connection, claim.thread_runs) if claim.thread_runs else ()
    return Past([_step(row) for row in steps], thread, prompt)


async def _read_thread(connection: Connection, run_ids: Sequence[UUID]) -> list[Turn]:
    """The latest turns that fit MAX_THREAD_BYTES, and at least one."""
    rows = await connection.fetch(
        """
        SELECT input, answer, cited FROM (
            SELECT input, answer, created_at, citations IS NOT NULL AND output IS NULL AS cited,
                   row_number() OVER newest AS place,
                   sum(octet_length(input) + octet_length(answer)) OVER newest AS bytes_so_far
            FROM agent_runs WHERE id = ANY ($1) WINDOW newest AS (ORDER BY created_at DESC)
        ) turns
        WHERE place = 1 OR bytes_so_far <= $2 ORDER BY created_at
        """,
        run_ids,
        MAX_THREAD_BYTES,
    )
    # Refs are numbered within a run, so an earlier answer's [1] would point at the wrong passage in this one.
    return [Turn(row["input"], without_marks(row["answer"]) if row["cited"] else row["answer"]) for row in rows]


def _step(row: Row) -> Step:
    return Step(
        kind=StepKind(row["kind"]),
        name=row["name"],
        status=StepStatus(row["status"]),
        call_id=row["call_id"],
        input=load_json(row["input"] or "null"),
        output=load_json(row["output"] or "null"),
        replay=load_json(row["replay"] or "null"),
        tokens_in=row["tokens_in"],
        tokens_out=row["tokens_out"],
        cost_usd=row["cost_usd"],
        cost_estimated=row["cost_estimated"],
        latency_ms=row["latency_ms"],
        inherited=row["inherited"],
    )
