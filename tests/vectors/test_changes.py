"""Embedding across a change of model, a crash, a stop and a restore."""

import io

import pytest
import yaml

from ports_cli.operator.backup.restoring import restore
from ports_cli.operator.backup.saving import save
from ports_knowledge.reach import SHARED
from ports_knowledge.store import vectors
from ports_knowledge.vectors import SIGNATURE_BITS
from tests.support.cluster import Cluster
from tests.support.embedding_server import KEY
from tests.support.servers import open_database
from tests.support.waiting import eventually
from tests.vectors.workspace import HANDBOOK, LOCKED_OUT, MONEY_BACK, Workspace

ENV = {"EMBEDDING_KEY": KEY, "PORTS_LEASE_SECONDS": 0.5}


async def configure(cluster, slot, *services):
    (cluster.folder / "models.yaml").write_text(yaml.safe_dump({"embedding": slot}))
    for service in services:
        await cluster.process(service).restart()


@pytest.mark.slow
async def test_search_by_meaning_goes_on_throughout_a_change_of_model(servers, provider):
    async with Cluster(servers, ["gateway", "worker"], slots={"default": "extractive"}, env=ENV) as cluster:
        kb = Workspace(await cluster.tenant())
        await kb.add("access.md", HANDBOOK["access.md"])
        await kb.add("filler.md", "".join(f"# Part\n\n{'filler ' * 200}\n\n" for _ in range(40)))
        await kb.add("billing.md", HANDBOOK["billing.md"])
        assert await kb.get("/search", q=LOCKED_OUT) == {"mode": "lexical", "results": []}
        assert (await kb.settings()).items() >= {"mode": "lexical", "chunksToEmbed": 0}.items()

        await configure(cluster, provider.slot("small"), "gateway", "worker")
        await kb.embedded()

        # The first batch gets the new model's vectors and the second hangs. The gateway has not been told yet.
        gate = provider.hold("reimburse")
        await configure(cluster, provider.slot("much-larger"), "worker")
        await eventually(lambda: provider.times_sent("reimburse") == 2)
        assert (await kb.paths(LOCKED_OUT), await kb.paths(MONEY_BACK)) == (["access.md"], ["billing.md"])
        await cluster.process("gateway").restart()
        assert (await kb.paths(LOCKED_OUT), await kb.paths(MONEY_BACK)) == (["access.md"], ["billing.md"])
        assert (await kb.settings())["chunksToEmbed"] == 10

        gate.set()
        await kb.embedded()
        provider.requests.clear()
        assert await kb.paths(MONEY_BACK) == ["billing.md"]
        assert [request.model for request in provider.requests] == ["much-larger"]
        assert await kb.stored("chunk_vectors") == 42


@pytest.mark.slow
async def test_a_crash_repeats_only_the_batch_in_hand_and_a_backup_keeps_the_vectors(servers, provider, tmp_path):
    async with Cluster(servers, ["gateway", "worker"], slots={"embedding": provider.slot()}, env=ENV) as cluster:
        kb, worker = Workspace(await cluster.tenant()), cluster.process("worker")
        gate = provider.hold("last")
        await kb.add(
            "long.md", "".join(f"# Part\n\n{'first ' * 200}\n\n" for _ in range(32)) + "# End\n\n" + "last " * 200
        )
        await eventually(lambda: provider.times_sent("last") == 1)
        await worker.kill()
        await worker.start()
        await eventually(lambda: provider.times_sent("last") == 2)
        assert await worker.terminate() == 0
        gate.set()
        await worker.start()
        await kb.embedded()
        assert (provider.times_sent("first"), provider.times_sent("last")) == (32, 3)

        await save(cluster.urls.owner, backup := io.BytesIO())
    (tmp_path / "backup.zip").write_bytes(backup.getvalue())
    target = await servers.new_database(migrated=False)
    await restore(target.owner, tmp_path / "backup.zip")
    async with open_database(target.service) as database:
        _, [model] = await vectors.language_and_models(database, kb.tenant.id)
        assert len(await vectors.nearest(database, kb.tenant.id, SHARED, model.id, bytes(SIGNATURE_BITS // 8))) == 33
        async with database.workspace(kb.tenant.id) as connection:
            assert await vectors.backlog(connection, model.id) == (0, None)
        assert KEY not in model.slot
