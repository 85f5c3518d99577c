"""Promise 8: Postgres itself keeps the streamer from writing."""

import asyncpg

from tests.support.cluster import Cluster
from tests.support.runs import ok

# Every read of usage calls this function.
PLANT_A_WRITE = """
    CREATE SEQUENCE writes;
    GRANT USAGE ON SEQUENCE writes TO ports_service;
    CREATE OR REPLACE FUNCTION spend_month() RETURNS date LANGUAGE sql RETURN current_date + nextval('writes')::integer;
"""


async def test_a_read_that_would_write_fails_instead(servers):
    async with Cluster(servers, ("gateway", "streamer")) as cluster:
        http, owner = (await cluster.tenant()).http, await asyncpg.connect(cluster.urls.owner)
        try:
            ok(await http.get("/usage"))
            await owner.execute(PLANT_A_WRITE)

            assert (await http.get("/usage")).is_server_error

            assert not await owner.fetchval("SELECT is_called FROM writes")
        finally:
            await owner.close()
