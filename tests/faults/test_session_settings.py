"""What Ports sets for a session holds for every kind of call, directly and behind PgBouncer in transaction mode."""

import asyncio
from uuid import uuid4

import asyncpg
import pytest

from ports_common.base.errors import StatementTimeout, Unavailable
from ports_common.base.settings import DatabaseSettings
from ports_common.database import pool as database_module
from ports_common.database.pool import Database, allow_long_statements
from tests.faults.pgbouncer import local_pgbouncer
from tests.faults.rig import through
from tests.support.servers import open_database
from tests.support.waiting import eventually

COUNT = "UPDATE counter SET n = n + 1 WHERE $1::jsonb IS NOT NULL RETURNING 0 AS tag"
SETTINGS = """
    SELECT 0 AS tag, current_setting('jit'), current_setting('enable_seqscan'),
           current_setting('client_connection_check_interval'), current_setting('tcp_user_timeout'),
           current_setting('idle_in_transaction_session_timeout')
    WHERE $1::jsonb IS NOT NULL
"""
AT_WORK = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = 'ports_service' AND state <> 'idle'
"""


@pytest.fixture(scope="module")
async def urls(servers):
    return await servers.new_database()


@pytest.fixture(scope="module", params=["direct", pytest.param("pgbouncer", marks=pytest.mark.slow)])
async def settings(request, urls):
    if request.param == "direct":
        yield DatabaseSettings(database_url=urls.service)
    else:
        async with local_pgbouncer(urls.service) as pooler:
            yield DatabaseSettings(database_url=through(pooler.port, urls.service), database_pooler=True)


@pytest.fixture
async def admin(urls):
    admin = await asyncpg.connect(urls.admin)
    await admin.execute("CREATE TABLE counter AS SELECT 0 AS n; GRANT ALL ON counter TO ports_service")
    yield admin
    await admin.execute("DROP TABLE counter")
    await admin.close()


@pytest.fixture(params=["call", "batch", "transaction"])
def send(request, monkeypatch):
    """Sends a statement with one JSON parameter. A transaction's timeout is 2 s."""
    monkeypatch.setattr(database_module, "STATEMENT_TIMEOUT_SECONDS", 2)

    async def send(database, statement):
        if request.param == "call":
            return await database.call(statement, "[]")
        if request.param == "batch":
            return await database.call_batched(statement, {})
        async with database.workspace(uuid4()) as connection:
            return await connection.fetch(statement, "[]")

    return send


async def at_rest(admin):
    async def idle():
        return not await admin.fetchval(AT_WORK)

    await eventually(idle)


async def test_the_settings_hold(settings, send):
    async with Database.open(settings) as database:
        assert await send(database, SETTINGS) == [(0, "off", "off", "1s", "15000", "15s")]


async def test_a_reader_cannot_write_and_leaves_the_next_writer_free_to(settings, admin, send):
    async with Database.open(settings, read_only=True) as reader, Database.open(settings) as writer:
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError):
            await send(reader, COUNT)
        await send(writer, COUNT)

    assert await admin.fetchval("SELECT n FROM counter") == 1


async def test_postgres_stops_a_statement_that_takes_too_long(settings, admin, send):
    async with Database.open(settings, call_seconds=2) as database:
        with pytest.raises(StatementTimeout):
            await send(database, COUNT + ", pg_sleep(60)")

        assert not await admin.fetchval(AT_WORK)
    assert await admin.fetchval("SELECT n FROM counter") == 0


async def test_a_write_that_waited_for_a_lock_does_not_commit_after_it_has_failed(settings, admin, send):
    async with Database.open(settings, call_seconds=2) as database:
        async with admin.transaction():
            await admin.execute("SELECT FROM counter FOR UPDATE")
            with pytest.raises(Unavailable):
                await send(database, COUNT)
        await at_rest(admin)

    assert await admin.fetchval("SELECT n FROM counter") == 0


async def test_a_write_whose_caller_has_gone_is_stopped(settings, admin):
    async with Database.open(settings, call_seconds=600) as database:
        call = asyncio.create_task(database.call(COUNT + ", pg_sleep(300)", "[]"))
        await eventually(lambda: admin.fetchval(AT_WORK + " AND wait_event = 'PgSleep'"))
        call.cancel()
        await at_rest(admin)

    assert await admin.fetchval("SELECT n FROM counter") == 0


async def test_one_transaction_can_be_allowed_longer_statements(settings):
    async with Database.open(settings) as database:
        async with database.workspace(uuid4()) as connection:
            await allow_long_statements(connection, 300)
            assert await connection.fetchval("SHOW statement_timeout") == "4min"
        async with database.workspace(uuid4()) as connection:
            assert await connection.fetchval("SHOW statement_timeout") == "24s"


@pytest.mark.slow
async def test_a_url_can_say_that_it_leads_to_a_pooler(urls):
    async with local_pgbouncer(urls.service) as pooler:
        url = through(pooler.port, urls.service) + "?pgbouncer=true&connection_limit=1"
        async with open_database(url, read_only=True) as database:
            assert await database.call("SHOW transaction_read_only") == [("on",)]
