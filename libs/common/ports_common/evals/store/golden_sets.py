"""What the gateway and admission both do to a golden set."""

from ports_common.base.errors import Refusal
from ports_common.database.pool import Connection
from ports_common.editing.store import tags
from ports_common.evals.golden import MAX_CASES


def no_such_set(name: str) -> Refusal:
    return Refusal("not_found", f"There is no golden set {name!r}.")


async def create_or_lock(connection: Connection, name: str, description: str | None) -> None:
    await tags.lock_name(connection, tags.GOLDEN_SET, name)
    await connection.execute(
        """
        INSERT INTO golden_sets (name, description) VALUES ($1, coalesce($2, ''))
        ON CONFLICT (workspace_id, name) DO UPDATE
        SET description = coalesce($2, golden_sets.description), updated_at = now()
        """,
        name,
        description,
    )


async def refuse_if_overfull(connection: Connection, name: str) -> None:
    if await connection.fetchval("SELECT count(*) FROM golden_cases WHERE golden_set = $1", name) > MAX_CASES:
        raise Refusal("invalid_state", f"A golden set may have {MAX_CASES} cases, those from corrections included.")
