"""Postgres keeps workspaces apart, as its own catalog shows. A table or function added later is checked too."""

import asyncio

import asyncpg
import pytest

from ports_common.base.errors import StartupError
from ports_common.database import schema
from tests.support.servers import new_workspace, open_database

NOT_TENANT_DATA = {"schema_migrations"}
GLOBAL = {"users", "global_keys", "model_rates"}
TABLES = "SELECT * FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')"


@pytest.fixture
async def catalog(database_urls):
    connection = await asyncpg.connect(database_urls.admin)
    yield connection
    await connection.close()


async def unprotected_tables(catalog):
    rows = await catalog.fetch(f"SELECT relname FROM ({TABLES}) t WHERE NOT (relrowsecurity AND relforcerowsecurity)")
    return {row["relname"] for row in rows} - NOT_TENANT_DATA


async def test_every_table_has_forced_row_level_security(catalog):
    assert await unprotected_tables(catalog) == set()
    await catalog.execute("BEGIN; ALTER TABLE run_steps NO FORCE ROW LEVEL SECURITY")
    assert await unprotected_tables(catalog) == {"run_steps"}


async def test_the_only_policies_are_one_workspace_or_the_system_role(catalog):
    policies = await catalog.fetch("SELECT tablename, roles::text[], qual, with_check FROM pg_policies")
    scoped = {policy["tablename"] for policy in policies if policy["roles"] != ["ports_system"]}
    assert scoped == {table["relname"] for table in await catalog.fetch(TABLES)} - NOT_TENANT_DATA - GLOBAL
    for table, roles, rule, check in policies:
        key = "id" if table == "workspaces" else "workspace_id"
        assert roles == ["ports_system"] or (rule, check) == (f"({key} = current_workspace())", None), table


async def test_every_key_of_a_tenant_table_holds_the_workspace(catalog):
    """Unique and foreign keys ignore policies, so one without it would reveal or reach another workspace's rows."""
    keys = await catalog.fetch(
        """
        SELECT conname AS name, conrelid AS relation, conkey AS columns FROM pg_constraint
        WHERE contype = 'f' AND confrelid <> 'users'::regclass
        UNION ALL SELECT indexrelid::regclass::text, indrelid, indkey::int2[] FROM pg_index WHERE indisunique
        """
    )
    positions = dict(await catalog.fetch("SELECT attrelid, attnum FROM pg_attribute WHERE attname = 'workspace_id'"))
    checked = [key for key in keys if key["relation"] in positions]
    assert len(checked) > 40
    assert [key["name"] for key in checked if positions[key["relation"]] not in key["columns"]] == []


async def test_nothing_lets_the_service_role_around_a_policy(catalog):
    for table in await catalog.fetch(TABLES):
        privileges = "SELECT, INSERT, UPDATE, DELETE, TRUNCATE" if table["relname"] in GLOBAL else "TRUNCATE"
        assert not await catalog.fetchval(
            "SELECT has_table_privilege('ports_service', $1::oid, $2)", table["oid"], privileges
        )
    views = await catalog.fetch(
        "SELECT reloptions FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('v', 'm')"
    )
    assert {tuple(view["reloptions"] or ()) for view in views} == {("security_invoker=true",)}
    assert not await catalog.fetchval("SELECT count(*) FROM pg_class WHERE relowner = 'ports_service'::regrole")
    assert not await catalog.fetchval("SELECT pg_has_role('ports_owner', 'ports_system', 'USAGE')")

    definers = await catalog.fetch(
        """
        SELECT proname, proowner::regrole::text AS owner, proconfig,
               has_function_privilege('public', oid, 'EXECUTE') AS public
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND prosecdef
        """
    )
    assert definers
    for function in definers:
        assert (function["owner"], function["public"]) == ("ports_system", False), function["proname"]
        assert "search_path=pg_catalog, public, pg_temp" in function["proconfig"], function["proname"]


@pytest.mark.parametrize("table", ["run_steps", "agent_versions", "agent_configs", "prompts"])
async def test_what_is_immutable_cannot_be_changed_by_any_service(catalog, table):
    assert not await catalog.fetchval("SELECT has_table_privilege('ports_service', $1, 'UPDATE, DELETE')", table)


async def test_a_transaction_reaches_one_workspace_and_leaves_no_scope_behind(database, database_urls):
    mine, theirs = await new_workspace(database), await new_workspace(database)
    async with database.workspace(mine.id) as connection:
        assert [row["id"] for row in await connection.fetch("SELECT id FROM workspaces")] == [mine.id]
    assert await database.call("SELECT * FROM workspaces") == []
    with pytest.raises(asyncpg.InsufficientPrivilegeError, match="row-level security"):
        async with database.workspace(mine.id) as connection:
            await connection.execute("INSERT INTO agents (workspace_id, slug, name) VALUES ($1, 'a', 'a')", theirs.id)
    async with open_database(database_urls.owner) as as_owner:
        assert await as_owner.call("SELECT * FROM workspaces") == []


async def test_concurrent_migrations_apply_each_file_once_and_services_check_the_result(servers):
    urls = await servers.new_database(migrated=False)
    async with open_database(urls.service) as database, open_database(urls.owner) as owner:
        with pytest.raises(StartupError, match="ports migrate"):
            await schema.check(database)
        applied = await asyncio.gather(*(schema.migrate(urls.owner) for _ in range(3)))
        assert sorted(name for names in applied for name in names) == list(schema.migrations())

        await owner.call("INSERT INTO schema_migrations VALUES ('9999_from_a_later_release')")
        await schema.check(database)
        await owner.call("DELETE FROM schema_migrations WHERE name = '0005_leases'")
        with pytest.raises(StartupError, match="lacks migration 0005_leases"):
            await schema.check(database)
