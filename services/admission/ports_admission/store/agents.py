"""What admission reads and changes of an agent."""

from ports_common.base.errors import Refusal
from ports_common.database.pool import Connection


async def current_version(connection: Connection, slug: str) -> int | None:
    version: int | None = await connection.fetchval("SELECT current_version FROM agents WHERE slug = $1", slug)
    return version


async def archive(connection: Connection, slug: str) -> None:
    if not await connection.fetchval(
        "UPDATE agents SET archived_at = coalesce(archived_at, now()) WHERE slug = $1 RETURNING true", slug
    ):
        raise Refusal("not_found", f"There is no agent {slug!r}.")
