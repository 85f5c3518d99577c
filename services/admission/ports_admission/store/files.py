"""Finds the files that a request attaches, and deletes those that none has."""

from collections.abc import Sequence
from uuid import UUID

from ports_common.database.pool import Connection, Database
from ports_common.database.rows import from_row
from ports_common.runs.files import File

FILES_PER_TRANSACTION = 200


async def find_for(connection: Connection, ids: Sequence[UUID], subject: str | None, *, by_token: bool) -> list[File]:
    """Those that a run of this subject may be given. A file with no subject is for keys to give to anybody's."""
    rows = await connection.fetch(
        """
        SELECT id, name, media_type, size FROM files
        WHERE id = ANY ($1) AND (subject = $2 OR subject IS NULL AND NOT $3) IS TRUE ORDER BY array_position($1, id)
        """,
        ids,
        subject,
        by_token,
    )
    return [from_row(File, row) for row in rows]


async def workspaces_with_expired(database: Database) -> list[UUID]:
    return [row[0] for row in await database.call("SELECT workspaces_with_expired_files()")]


async def delete_expired(connection: Connection) -> bool:
    """Whether there were any."""
    return bool(
        await connection.fetch(
            """
            DELETE FROM files
            WHERE id IN (SELECT id FROM files WHERE expires_at <= now() LIMIT $1 FOR UPDATE SKIP LOCKED)
            RETURNING true
            """,
            FILES_PER_TRANSACTION,
        )
    )
