"""Looks keys up by their hash, before the workspace is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias
from uuid import UUID

from ports_common.base.text import JsonObject
from ports_common.database.pool import Database
from ports_common.database.rows import from_row

# What a token may do only if it was minted for it.
Allowance: TypeAlias = Literal["fork", "resume", "deleteThread"]


@dataclass(frozen=True)
class EndUser:
    """What an end-user token is bound to."""

    subject: str
    agents: frozenset[str]
    metadata: dict[str, str]
    allow: frozenset[Allowance] = frozenset()
    context: JsonObject | None = None


@dataclass(frozen=True)
class Grant:
    """What a key opens in one workspace. An operator's key has none, nor has that of a user who belongs to none."""

    workspace_id: UUID | None
    key_id: UUID
    scopes: Sequence[str] | None = None
    user_id: UUID | None = None
    end_user: EndUser | None = None


async def find_workspace_key(database: Database, key_hash: bytes) -> list[Grant]:
    return [Grant(**row) for row in await database.call("SELECT * FROM find_workspace_key($1)", key_hash)]


async def find_global_key(database: Database, key_hash: bytes) -> list[Grant]:
    return [Grant(**row) for row in await database.call("SELECT * FROM find_global_key($1)", key_hash)]


async def find_token(database: Database, key_hash: bytes) -> list[Grant]:
    """A token that has not expired and whose minting key has not been revoked."""
    found = await database.call("SELECT find_token_workspace($1)", key_hash)
    if not found:
        return []
    async with database.workspace(workspace_id := found[0][0], read_only=True) as connection:
        rows = await connection.fetch(
            """
            SELECT t.minted_by, t.subject, t.agents, t.metadata, t.allow, t.context
            FROM end_user_tokens t JOIN api_keys k ON k.id = t.minted_by
            WHERE t.key_hash = $1 AND t.expires_at > now() AND k.revoked_at IS NULL
            """,
            key_hash,
        )
    return [Grant(workspace_id, row["minted_by"], end_user=from_row(EndUser, row)) for row in rows]
