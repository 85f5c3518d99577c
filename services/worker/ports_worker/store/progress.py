"""Reads what a claimed run has done so far, and the earlier turns of its thread."""

from collections.abc import Sequence
from dataclasses import dataclass

from ports_common.base.text import load_json
from ports_common.database.pool import Database, Row
from ports_common.runs.steps import EffectState, Step, StepKind, StepStatus
from ports_worker.loop.history import Turn
from ports_worker.store.claims import Claim
from ports_worker.store.thread import read_thread


@dataclass(frozen=True)
class StoredProgress:
    steps: Sequence[Step] = ()
    thread: Sequence[Turn] = ()
    prompt: str | None = None


async def read_progress(database: Database, claim: Claim) -> StoredProgress:
    if not claim.next_index and not claim.history:
        return StoredProgress()
    async with database.workspace(claim.workspace_id, read_only=True) as connection:
        steps = await connection.fetch(
            "SELECT * FROM run_steps WHERE run_id = $1 AND index < $2 ORDER BY index", claim.run_id, claim.next_index
        )
        prompt = await connection.fetchval("SELECT prompt FROM prompts WHERE hash = $1", claim.prompt_hash)
        thread = await read_thread(connection, claim) if claim.history else ()
    return StoredProgress([_step(row) for row in steps], thread, prompt)


def _step(row: Row) -> Step:
    effects = load_json(row["effects"] or "{}")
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
        effects={call_id: EffectState(state) for call_id, state in effects.items()} or None,
    )
