"""The same schema and the same results with pgvector's index and without it."""

import asyncpg
import numpy as np
import pytest

from ports_cli.operator.backup.restoring import restore
from ports_cli.operator.backup.saving import save
from ports_cli.operator.doctor.postgres import check_database
from ports_common.database import schema
from ports_knowledge.reach import SHARED, Reach
from ports_knowledge.store import vectors
from ports_knowledge.store.vectors import SHORTLIST
from ports_knowledge.vectors import signature_of
from tests.support.servers import Servers, new_workspace, open_database
from tests.vectors.planted import MODEL, add_chunks, plant_vectors

pytestmark = pytest.mark.slow

SCANS = "SELECT pg_stat_get_xact_numscans('chunk_vectors_nearest'::regclass)"


def vector_of(text):
    """A chunk ends in an angle, so the nearest to 0 are those with the smallest."""
    angle = float(text.split()[-1])
    return np.array([np.cos(angle), np.sin(angle), 0], np.float32)


QUERY = signature_of(vector_of("0"))


@pytest.fixture(scope="module")
async def indexed():
    async with Servers(pgvector=True) as servers:
        yield servers


async def nearest(database, workspace_id, reach=SHARED, **options):
    found = await vectors.nearest(database, workspace_id, reach, MODEL.id, QUERY, **options)
    return sorted((float(each.chunk.text.split()[-1]), each.chunk.path) for each in found)


async def examine(database):
    return {finding.check: finding async for finding in check_database(database)}["pgvector"]


async def test_each_reader_gets_a_full_shortlist_of_its_own_however_many_nearer_chunks_others_have(
    indexed, servers, tmp_path
):
    urls = await indexed.new_database()
    async with open_database(urls.service) as database:
        large, small = (await new_workspace(database)).id, (await new_workspace(database)).id
        await add_chunks(database, large, "near/a", np.linspace(0, 1.8, 700))
        await add_chunks(database, large, "far/a", np.linspace(2, 3, 300))
        await add_chunks(database, large, "private", [0.0] * 5, subject="ada")
        await add_chunks(database, small, "only", np.linspace(2, 3, 200))
        await plant_vectors(database, vector_of)

        async with database.workspace(large) as connection:
            await connection.execute(
                "SELECT FROM nearest_chunks($1, $2, $3, '{}', NULL, 10, 0, '{}')",
                large,
                MODEL.id,
                asyncpg.BitString.frombytes(QUERY),
            )
            assert await connection.fetchval(SCANS) == 1

    # The index now gives up long before it has passed the large workspace's nearer rows.
    admin = await asyncpg.connect(urls.admin)
    await admin.execute("ALTER ROLE ports_service SET hnsw.max_scan_tuples = 300")
    await admin.close()
    async with open_database(urls.service) as database:
        for workspace_id, reach, paths in (
            (large, SHARED, {"near/a"}),
            (large, Reach((), "ada"), {"near/a", "private"}),
            (large, Reach(["far/"], "ada"), {"far/a"}),
            (small, SHARED, {"only"}),
        ):
            exact, by_index = [await nearest(database, workspace_id, reach, scan_limit=n) for n in (10**6, 0)]
            assert len(exact) == len(by_index) == SHORTLIST
            assert {path for _, path in by_index} == paths
            assert by_index[:10] == exact[:10]
        expected = await nearest(database, large)

    with (tmp_path / "backup.zip").open("wb") as file:
        await save(urls.owner, file)
    for target_servers, has_index in ((servers, False), (indexed, True)):
        target = await target_servers.new_database(migrated=False)
        await restore(target.owner, tmp_path / "backup.zip")
        async with open_database(target.service) as database:
            [[found]] = await database.call("SELECT to_regclass('chunk_vectors_nearest') IS NOT NULL")
            assert found == has_index
            assert (await nearest(database, large, scan_limit=0))[:10] == expected[:10]


async def test_copies_of_a_few_chunks_in_another_workspace_hide_hardly_any_nearest_chunk(indexed):
    random = np.random.default_rng(1)
    topics = random.normal(size=(20, 64))
    points = (topics[random.integers(20, size=1500)] + random.normal(size=(1500, 64))).astype(np.float32)
    async with open_database((await indexed.new_database()).service) as database:
        for numbers in ([0, 1, 2] * 500, range(1500)):
            workspace_id = (await new_workspace(database)).id
            await add_chunks(database, workspace_id, "a", numbers)
            await plant_vectors(database, lambda text: points[int(text.split()[-1])])
        hidden = []
        for number in range(100, 250):
            query = signature_of(points[number] + 0.3 * random.normal(size=64).astype(np.float32))
            found = await vectors.nearest(database, workspace_id, SHARED, MODEL.id, query, scan_limit=0)
            if number not in {int(each.chunk.text.split()[-1]) for each in found}:
                hidden.append(number)
    # The graph is random, and its search approximate.
    assert len(hidden) <= 5


async def test_migrating_builds_the_index_once_an_administrator_has_created_the_extension_anywhere(indexed):
    urls = await indexed.new_database()
    admin = await asyncpg.connect(urls.admin)
    try:
        await admin.execute("DROP SCHEMA pgvector CASCADE")
        async with open_database(urls.service) as database:
            workspace_id = (await new_workspace(database)).id
            await add_chunks(database, workspace_id, "a", np.linspace(0, 3, 200))
            await plant_vectors(database, vector_of)
            before = await nearest(database, workspace_id, scan_limit=0)
            await admin.execute("CREATE EXTENSION vector")
            assert "ports migrate" in (await examine(database)).detail
            assert await schema.migrate(urls.owner) == []
            assert (await examine(database)).status == "ok"
            assert await admin.fetchval("SELECT to_regclass('chunk_vectors_nearest')")
            assert (await nearest(database, workspace_id, scan_limit=0))[:10] == before[:10]
    finally:
        await admin.close()
