"""Creates the database's roles, migrates its schema, and checks both before a service starts."""

from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
from urllib.parse import quote, urlsplit

import asyncpg

from ports_common.base.errors import BelowFloor, StartupError
from ports_common.database import floor, url_options
from ports_common.database.pool import Database

if TYPE_CHECKING:
    Session: TypeAlias = asyncpg.Connection[asyncpg.Record]

OWNER_ROLE = "ports_owner"
SERVICE_ROLE = "ports_service"
SYSTEM_ROLE = "ports_system"
MIGRATION_LOCK = 0x706F727473  # "ports"


class DatabaseUrls(NamedTuple):
    owner: str
    service: str


def migrations() -> dict[str, str]:
    """The SQL of each migration by name, in the order in which they apply."""
    files = sorted(floor.MIGRATIONS.iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".sql"): file.read_text("utf-8") for file in files if file.name.endswith(".sql")}


async def provision(admin_url: str, database: str, *, owner_password: str, service_password: str) -> DatabaseUrls:
    """Create the three roles, an empty database and pgvector, where they are missing. Roles keep their passwords."""
    admin = await connect_to(admin_url)
    try:
        roles = {row["rolname"] for row in await admin.fetch("SELECT rolname FROM pg_roles")}
        if SYSTEM_ROLE not in roles:
            await admin.execute("CREATE ROLE ports_system NOLOGIN")
        if SERVICE_ROLE not in roles:
            await _run_formatted(admin, "CREATE ROLE ports_service LOGIN PASSWORD %L", service_password)
        if OWNER_ROLE not in roles:
            # Policies follow inherited membership: without NOINHERIT the owner would see every workspace.
            statement = "CREATE ROLE ports_owner LOGIN NOINHERIT IN ROLE ports_system PASSWORD %L"
            await _run_formatted(admin, statement, owner_password)
        if not await admin.fetchval("SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
            await admin.execute("GRANT ports_owner TO current_user")  # needed to hand it a database
        if not await admin.fetchval("SELECT true FROM pg_database WHERE datname = $1", database):
            await _run_formatted(admin, "CREATE DATABASE %I ENCODING 'UTF8' TEMPLATE template0", database)
    finally:
        await admin.close()
    admin = await connect_to(admin_url, database)
    try:
        await _add_pgvector(admin)
        # The schema first: in Postgres 15 an administrator's right to it goes with owning the database.
        await admin.execute("ALTER SCHEMA public OWNER TO ports_owner")
        await _run_formatted(admin, "ALTER DATABASE %I OWNER TO ports_owner", database)
    finally:
        await admin.close()
    return DatabaseUrls(
        owner=_url_for(admin_url, OWNER_ROLE, owner_password, database),
        service=_url_for(admin_url, SERVICE_ROLE, service_password, database),
    )


async def _add_pgvector(admin: "Session") -> None:
    """If the server has it, and lets this role create it. Search works without it, so nothing here is an error."""
    if await admin.fetchval("SELECT installed_version IS NULL FROM pg_available_extensions WHERE name = 'vector'"):
        with suppress(asyncpg.InsufficientPrivilegeError, asyncpg.FeatureNotSupportedError):
            # In a schema of its own, since all that is in `public` is of Ports.
            await admin.execute(
                "CREATE SCHEMA IF NOT EXISTS pgvector; GRANT USAGE ON SCHEMA pgvector TO ports_owner, ports_service;"
                " CREATE EXTENSION vector SCHEMA pgvector"
            )


async def migrate(owner_url: str) -> list[str]:
    """Apply the missing migrations, one transaction each, and return their names. Safe to run concurrently."""
    owner = await connect_to(owner_url)
    try:
        if not await owner.fetchval("SELECT true FROM pg_roles WHERE rolname = $1", SYSTEM_ROLE):
            raise StartupError("this Postgres server lacks the roles of Ports; create them with `ports db init`")
        await check_floor(owner)
        applied = [name for name, sql in migrations().items() if await apply_migration(owner, name, sql)]
        await index_signatures(owner)
        return applied
    except asyncpg.InsufficientPrivilegeError as error:
        raise StartupError(
            f"cannot migrate ({error}); set PORTS_MIGRATION_DATABASE_URL to a URL of the role {OWNER_ROLE}"
        ) from None
    finally:
        await owner.close()


async def apply_migration(owner: "Session", name: str, sql: str) -> bool:
    async with owner.transaction():
        await owner.execute("SELECT pg_advisory_xact_lock($1)", MIGRATION_LOCK)
        await owner.execute(
            "CREATE TABLE IF NOT EXISTS schema_migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        if await owner.fetchval("SELECT true FROM schema_migrations WHERE name = $1", name):
            return False
        await owner.execute(sql)
        await owner.execute("INSERT INTO schema_migrations (name) VALUES ($1)", name)
        return True


async def index_signatures(owner: "Session") -> None:
    """Build pgvector's index, if the database has the extension and not yet the index."""
    if await owner.fetchval(
        "SELECT true FROM pg_extension WHERE extname = 'vector'"
        " AND extname NOT IN (SELECT name FROM pg_available_extensions)"
    ):
        raise StartupError("this database uses pgvector, which its Postgres server no longer has; install it again")
    async with owner.transaction():
        await owner.execute("SELECT pg_advisory_xact_lock($1)", MIGRATION_LOCK)
        if await owner.fetchval("SELECT to_regproc('index_signatures')"):
            await owner.execute("CALL index_signatures()")


async def check(database: Database) -> None:
    """Refuse a role that row-level security does not bind, and a schema that is too old or too new for this code."""
    try:
        [role] = await database.call(
            """
            SELECT rolname, rolsuper, rolbypassrls, to_regclass('schema_migrations') IS NOT NULL AS migrated,
                   pg_has_role(to_regrole('ports_system')::oid, 'MEMBER') AS system,
                   current_setting($1, true) AS level
            FROM pg_roles WHERE rolname = current_user
            """,
            floor.LEVEL_SETTING,
        )
    except (asyncpg.PostgresError, ValueError) as error:
        raise StartupError(f"cannot use PORTS_DATABASE_URL: {error}") from None
    for flag, what in (
        ("rolsuper", "is a superuser"),
        ("rolbypassrls", "has BYPASSRLS"),
        ("system", f"is a member of {SYSTEM_ROLE}"),
    ):
        if role[flag]:
            raise StartupError(
                f"the database role {role['rolname']} {what}, so row-level security would not keep workspaces"
                f" apart; connect as {SERVICE_ROLE}, which `ports db init` creates"
            )
    applied = await database.call("SELECT name FROM schema_migrations") if role["migrated"] else []
    if missing := sorted(migrations().keys() - {row["name"] for row in applied}):
        raise StartupError(
            f"the database lacks migration {missing[0]}; run `ports migrate`"
            f" with PORTS_MIGRATION_DATABASE_URL set to a URL of the role {OWNER_ROLE}"
        )
    if not role["level"]:
        raise StartupError("a pooler drops the settings of Ports' connections; set PORTS_DATABASE_POOLER=true")
    try:
        await database.call("SELECT require_schema_floor()")
    except BelowFloor as refusal:
        raise StartupError(refusal.detail) from None


async def check_floor(owner: "Session") -> None:
    """For commands that may meet a database at any migration, or at none."""
    try:
        if await owner.fetchval("SELECT to_regproc('require_schema_floor')"):
            await owner.execute("SELECT require_schema_floor()")
    except asyncpg.PostgresError as error:
        if floor.is_refusal(error):
            raise StartupError(error.args[0]) from None
        raise


async def connect_to(url: str, database: str | None = None) -> "Session":
    try:
        session = await url_options.connect(url, database=database, statement_cache_size=0)
        await session.execute(f"SET {floor.LEVEL_SETTING} = {floor.LEVEL}")
        return session
    except (OSError, ValueError, asyncpg.PostgresError) as error:
        raise StartupError(f"cannot connect to Postgres: {error or type(error).__name__}") from None


async def _run_formatted(session: "Session", template: str, value: str) -> None:
    """DDL takes no parameters, so Postgres itself quotes the value."""
    await session.execute(await session.fetchval("SELECT format($1, $2::text)", template, value))


def _url_for(admin_url: str, role: str, password: str, database: str) -> str:
    parts = urlsplit(admin_url)
    server = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=f"{role}:{quote(password, safe='')}@{server}", path=f"/{quote(database)}").geturl()
