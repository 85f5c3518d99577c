"""Reads what a claimed run has done so far, and the earlier turns of its thread."""

from collections.abc import Sequence
from dataclasses import dataclass

from ports_common.database.pool import Database
from ports_common.runs.steps import Step, read_step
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
    return StoredProgress([read_step(dict(row)) for row in steps], thread, prompt)
