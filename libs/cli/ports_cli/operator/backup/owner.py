"""The connection that backup and restore use."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import asyncpg

from ports_cli.errors import CommandError
from ports_cli.operator.operating import running_stack
from ports_cli.operator.store import tables
from ports_common.base.errors import StartupError
from ports_common.database import schema

if TYPE_CHECKING:
    from ports_common.database.schema import Session

_ADVICE = f"set PORTS_MIGRATION_DATABASE_URL to a URL of the role {schema.OWNER_ROLE}"


def owner_url() -> str:
    url = os.environ.get("PORTS_MIGRATION_DATABASE_URL")
    if not url and not os.environ.get("PORTS_DATABASE_URL"):  # whoever sets that does not mean the local stack
        url = running_stack().migration_database_url
    if not url:
        raise StartupError(_ADVICE)
    return url


@asynccontextmanager
async def owner_session(url: str) -> AsyncIterator["Session"]:
    session = await schema.connect_to(url)
    try:
        if (role := await tables.current_role(session)) != schema.OWNER_ROLE:
            raise StartupError(f"connected as {role}; {_ADVICE}")
        await schema.check_floor(session)
        yield session
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise CommandError(f"Postgres: {error.args[0]}") from None  # without the detail, which may quote a row
    finally:
        session.terminate()
