"""Looks keys up by their hash, before the workspace is known."""

from ports_common.database.pool import Database, Row


async def find_workspace_key(database: Database, key_hash: bytes) -> Row | None:
    rows = await database.call("SELECT * FROM find_workspace_key($1)", key_hash)
    return rows[0] if rows else None


async def find_global_key(database: Database, key_hash: bytes) -> list[Row]:
    return await database.call("SELECT * FROM find_global_key($1)", key_hash)


async def find_token(database: Database, key_hash: bytes) -> Row | None:
    """A token that has not expired and whose minting key has not been revoked."""
    found = await database.call("SELECT find_token_workspace($1)", key_hash)
    if not found:
        return None
    async with database.workspace(found[0][0], read_only=True) as connection:
        return await connection.fetchrow(
            """
            SELECT t.workspace_id, t.minted_by, t.subject, t.agents, t.metadata, t.allow
            FROM end_user_tokens t JOIN api_keys k ON k.id = t.minted_by
            WHERE t.key_hash = $1 AND t.expires_at > now() AND k.revoked_at IS NULL
            """,
            key_hash,
        )
