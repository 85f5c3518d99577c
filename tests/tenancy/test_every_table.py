"""Every table holds a row of one workspace, and a service in another tries to read, change, delete and add one."""

import asyncpg
import pytest

from tests.support.servers import new_workspace, open_database
from tests.tenancy.test_catalog import GLOBAL, NOT_TENANT_DATA, TABLES

# So that a row needs only its workspace, whatever the table. Policies and grants stay as they are.
LOOSENINGS = (
    "SELECT format('ALTER TABLE %s DISABLE TRIGGER USER', oid::regclass) FROM ({tables}) t",
    """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I CASCADE', conrelid::regclass, conname)
    FROM pg_constraint WHERE conrelid IN (SELECT oid FROM ({tables}) t) AND contype IN ('c', 'f', 'p', 'u')
    """,
    """
    SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', attrelid::regclass, attname) FROM pg_attribute
    WHERE attrelid IN (SELECT oid FROM ({tables}) t) AND attnum > 0 AND attnotnull AND attidentity = ''
    """,
)


async def rows_reached(database, workspace_id, statement, *arguments):
    try:
        async with database.workspace(workspace_id) as connection:
            return int((await connection.execute(statement, *arguments)).split()[-1])
    except asyncpg.InsufficientPrivilegeError:
        return 0


@pytest.mark.slow
async def test_no_statement_reaches_a_row_of_another_workspace(servers):
    urls = await servers.new_database()
    admin = await asyncpg.connect(urls.admin)
    try:
        async with open_database(urls.service) as database:
            owner, stranger = (await new_workspace(database)).id, (await new_workspace(database)).id
            for loosening in LOOSENINGS:
                await admin.execute(";".join(row[0] for row in await admin.fetch(loosening.format(tables=TABLES))))
            tables = {table["relname"] for table in await admin.fetch(TABLES)} - NOT_TENANT_DATA - GLOBAL
            for table in sorted(tables):
                key = "id" if table == "workspaces" else "workspace_id"
                await admin.execute(f"DELETE FROM {table}")
                insert = f"INSERT INTO {table} ({key}) VALUES ($1)"
                await admin.execute(insert, owner)
                assert await rows_reached(database, owner, f"SELECT FROM {table}") == 1, table
                # With no WHERE, which would bring in the policy for reading.
                for statement, *arguments in (
                    (f"SELECT FROM {table}",),
                    (f"UPDATE {table} SET {key} = $1", stranger),
                    (f"DELETE FROM {table}",),
                    (insert, owner),
                ):
                    assert await rows_reached(database, stranger, statement, *arguments) == 0, statement
    finally:
        await admin.close()
