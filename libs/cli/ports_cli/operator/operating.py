"""How operator commands reach the database: PORTS_DATABASE_URL, or else the running stack."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar
from uuid import UUID

from pydantic import SecretStr

from ports_cli.data_folder import DataFolder, RunningStack
from ports_common.auth.store import workspaces
from ports_common.base.errors import Refusal, StartupError, Unavailable
from ports_common.base.settings import DatabaseSettings
from ports_common.database import schema
from ports_common.database.pool import Database

T = TypeVar("T")


def running_stack() -> RunningStack:
    folder = DataFolder.find()
    if stack := folder.running_stack():
        return stack
    raise StartupError(
        f"no stack is running in {folder.path}; start `ports up`, or set PORTS_DATA_DIR or PORTS_DATABASE_URL"
    )


def with_database(work: Callable[[Database], Awaitable[T]]) -> T:
    async def run() -> T:
        async with open_checked(os.environ.get("PORTS_DATABASE_URL") or running_stack().database_url) as database:
            return await work(database)

    return asyncio.run(run())


@asynccontextmanager
async def open_checked(url: str) -> AsyncIterator[Database]:
    """The store's statements rely on row-level security, so a role that it does not bind is refused here too."""
    async with Database.open(DatabaseSettings(database_url=SecretStr(url))) as database:
        try:
            await schema.check(database)
        except Unavailable as outage:
            raise StartupError(f"cannot connect to Postgres: {str(outage.__cause__) or 'it did not answer'}") from None
        yield database


async def resolve_workspace(database: Database, name_or_id: str) -> workspaces.Workspace:
    """The workspace with this external id or, failing that, this id."""
    try:
        workspace_id = await workspaces.find_workspace(database, name_or_id)
    except Refusal as missing:
        try:
            async with database.workspace(UUID(name_or_id), read_only=True) as connection:
                return await workspaces.read_workspace(connection)
        except (ValueError, Refusal):
            raise missing from None
    async with database.workspace(workspace_id, read_only=True) as connection:
        return await workspaces.read_workspace(connection)
