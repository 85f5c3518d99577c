"""The database of every release migrates, reads as it did, and finishes the work that it holds."""

import json
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from standardwebhooks import Webhook

from ports_cli.operator.backup.restoring import restore
from ports_cli.stack import binaries
from ports_common.base.text import dump_json
from ports_common.database import schema
from tests.contract import database_fixture, sample
from tests.contract.losses import losses
from tests.contract.releases import every_release
from tests.contract.upgraded_conversations import they_go_on
from tests.support.cluster import Cluster
from tests.support.embedding_server import EmbeddingServer
from tests.support.model_server import ModelServer
from tests.support.receiver import Receiver
from tests.support.runs import Api, ok, refused, steps_of
from tests.support.servers import local_postgres
from tests.support.tool_server import ToolServer
from tests.support.unattended import items
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def workspaces_of(facts):
    return [facts, facts["conversations"]] if "conversations" in facts else [facts]


def runs_of(workspace):
    return {name: workspace["replies"][f"/runs/{run}"] for name, run in workspace["runs"].items()}


class OldDatabase:
    """A release's database, with the addresses of this test's servers in it. A `Cluster` takes it as its servers."""

    def __init__(self, release, admin_url, stand_ins):
        self._migrations, self._admin_url = release.json("migrations.json"), admin_url
        self._sql, facts = release.text("database.sql"), release.text("database.json")
        for stand_in, server in stand_ins:
            self._sql, facts = self._sql.replace(stand_in, server), facts.replace(stand_in, server)
        self.facts = json.loads(facts)
        self.runs = runs_of(self.facts)
        self.conversations = self.facts.get("conversations")
        self._age = datetime.now(UTC) - datetime.fromisoformat(self.facts["recordedAt"])

    async def new_database(self):
        urls = await schema.provision(self._admin_url, "ports", owner_password="owner", service_password="service")
        await database_fixture.load(urls.owner, self._migrations, self._sql, self._age)
        await schema.migrate(urls.owner)
        return urls

    def same(self, old, new):
        with suppress(TypeError, ValueError):
            return old == new or datetime.fromisoformat(new) - datetime.fromisoformat(old) == self._age
        return False


@pytest.fixture(params=[15, binaries.POSTGRES_MAJOR], ids="postgres-{}".format)
async def admin_url(request, monkeypatch):
    monkeypatch.setattr(binaries, "POSTGRES_MAJOR", request.param)
    with tempfile.TemporaryDirectory(prefix="ports-upgrade-") as folder:
        Path(folder).chmod(0o711)  # under root, Postgres runs as another user
        async with local_postgres(Path(folder)) as (_, url):
            yield url


@every_release
async def test_the_database_of_a_release_is_migrated_read_back_and_finished(release, admin_url):
    async with (
        ModelServer() as model,
        ToolServer() as shop,
        Receiver() as receiver,
        EmbeddingServer() as embedder,
    ):
        old = OldDatabase(release, admin_url, database_fixture.stand_ins(shop, receiver, embedder))
        slots = sample.slots(model, embedder if old.conversations else None)
        async with Cluster(old, ("gateway", "admission", "streamer"), slots=slots, env=sample.CLUSTER_ENV) as cluster:
            api = Api(cluster.client(old.facts["keys"]["admin"]))
            await everything_reads_as_it_did(cluster, old, release)
            await effects_and_visibility_are_worked_out(api, old)
            await the_ledger_explains_what_was_spent(api, old)
            await keys_open_what_they_did(cluster, old)
            await repeated_requests_change_nothing(api, old)
            found = await the_old_index_still_serves(api, release)
            await cluster.add("worker")
            await the_index_is_rebuilt(api, found)
            await the_suspended_run_is_approved_and_finishes(api, old, shop)
            await the_other_active_runs_finish(api, old, shop)
            await the_thread_and_its_memory_go_on(api, old, model)
            await an_old_run_can_be_forked(api, old)
            await the_pending_delivery_arrives_signed(old, receiver)
            await the_ledger_explains_what_was_spent(api, old)
            await an_old_note_goes_with_its_run(api, old)
            if old.conversations:
                await they_go_on(cluster, old, runs_of(old.conversations), model, shop)
        assert model.rejections == []


async def everything_reads_as_it_did(cluster, old, release):
    lost = []
    for workspace in workspaces_of(old.facts):
        http = cluster.client(workspace["keys"]["admin"])
        for path, reply in workspace["replies"].items():
            lost += losses(reply, ok(await http.get(path)), path, old.same)
    release.check(lost)
    frames = await Api(cluster.client(old.facts["keys"]["admin"])).frames(old.runs["ended"])
    assert [frame["type"] for frame in frames] == ["model_call", "tool_call", "model_call", "final"]


async def effects_and_visibility_are_worked_out(api, old):
    runs = {run["id"]: run for run in await items(api.http, "/runs")}
    recorded = {
        name: [(e["toolName"], e["status"]) for e in runs[run["id"]]["effects"]] for name, run in old.runs.items()
    }
    assert {name: effects for name, effects in recorded.items() if effects} == {
        "inThread": [("memory_save", "done")],
        "suspended": [("shop__refund", "not_run")],
        "crashed": [("shop__refund", "unknown")],
    }
    not_of_a_backend_alone = [run for run in runs.values() if run["subject"] or run["trigger"] != "api"]
    visible = {(run["trigger"], run["visibleToSubject"]) for run in not_of_a_backend_alone}
    assert visible == {("api", True), ("schedule", False), ("eval", False)}


async def the_ledger_explains_what_was_spent(api, old):
    groups = await items(api.http, "/usage/report", groupBy="day,subject,purpose", **{"from": "2000-01-01"})
    for month in (await api.usage())["months"]:
        own = [group for group in groups if group["day"].startswith(month["month"])]
        assert sum(Decimal(str(group["costUsd"])) for group in own) == Decimal(str(month["spentUsd"])) > 0
    assert {(sample.SUBJECT, "run"), (None, "eval")} <= {(g["subject"], g["purpose"]) for g in groups if g["costUsd"]}


async def an_old_note_goes_with_its_run(api, old):
    assert await items(api.http, "/memories")
    ok(await api.http.delete(f"/runs/{old.runs['inThread']['id']}"))
    assert await items(api.http, "/memories") == []


async def keys_open_what_they_did(cluster, old):
    holder = {name: cluster.client(key) for name, key in old.facts["keys"].items()}
    assert {run["id"] for run in await items(holder["user"], "/runs")} >= set(old.facts["runs"].values())
    assert {run["subject"] for run in await items(holder["endUser"], "/runs")} == {sample.SUBJECT}
    assert len(await items(holder["operator"], "/workspaces")) == len(workspaces_of(old.facts))
    refused(await holder["revoked"].get("/runs"), 401, "unauthenticated")


async def repeated_requests_change_nothing(api, old):
    ended = old.runs["ended"]
    again = await api.start(ended["input"], metadata=ended["metadata"], headers={"Idempotency-Key": "ticket-1"})
    assert again["id"] == ended["id"]
    agent = await api.agent(**old.facts["agent"])
    assert (agent["version"], agent["configHash"]) == (ended["agentVersion"], ended["configHash"])
    assert ok(await api.http.post("/documents", json={"path": "refunds.md", "text": sample.HANDBOOK}), 200)


async def chunks_found(api):
    return {result["chunkId"] for result in ok(await api.http.get("/search?q=refunds"))["results"]}


async def documents_to_reindex(api):
    return ok(await api.http.get("/search/settings"))["documentsToReindex"]


async def the_old_index_still_serves(api, release):
    assert bool(await documents_to_reindex(api)) == (release.folder.name == "0.1.0")
    found = await chunks_found(api)
    assert found
    return found


async def the_index_is_rebuilt(api, found):
    async def rebuilt():
        left = await documents_to_reindex(api)
        assert await chunks_found(api) == found
        return left == 0

    await eventually(rebuilt)


async def the_suspended_run_is_approved_and_finishes(api, old, shop):
    before = old.runs["suspended"]
    run = await api.approve(before, "allow")
    assert (run["status"], run["answer"]) == ("succeeded", sample.TURNS[sample.REFUND][-1])
    assert [citation["title"] for citation in run["citations"]] == ["Refunds"]
    assert not list(losses(before["steps"], run["steps"][: len(before["steps"])], same=old.same))
    [refund] = shop.calls  # the lookup was recorded, and is not made again
    assert (refund.name, refund.arguments) == ("refund", before["pendingApproval"]["input"])
    assert refund.context["approval"]["id"] == before["pendingApproval"]["id"]
    assert sample.SHOP_HEADERS.items() <= refund.headers.items()


async def the_other_active_runs_finish(api, old, shop):
    assert (await api.wait(old.runs["queued"]))["answer"] == old.runs["ended"]["answer"]
    crashed = await api.wait(old.runs["crashed"])
    assert crashed["pendingApproval"]["reason"] == "outcome_unknown"
    assert (await api.approve(crashed, "resolve", output="It went through."))["status"] == "succeeded"
    assert len(shop.calls) == 1


async def the_thread_and_its_memory_go_on(api, old, model):
    earlier = old.runs["inThread"]
    run = await api.run(sample.RECALL, subject=earlier["subject"], threadId=earlier["threadId"])
    heard = [message.text for message in model.requests[-1].messages]
    [saved] = steps_of(earlier, "tool_call")
    assert heard[:5] == [earlier["input"], "", dump_json(saved["output"]), earlier["answer"], sample.RECALL]
    assert "Her name is Zoë." in str(steps_of(run, "tool_call")[0]["output"])


async def an_old_run_can_be_forked(api, old):
    ended = old.runs["ended"]
    start = {"fromStep": steps_of(ended, "model_call")[-1]["index"]}
    fork = await api.wait(ok(await api.http.post(f"/runs/{ended['id']}/fork", json=start)))
    origin = {"path": "refunds.md", "source": None, "page": None}
    assert (fork["answer"], fork["citations"]) == (ended["answer"], [each | origin for each in ended["citations"]])


async def the_pending_delivery_arrives_signed(old, receiver):
    cancelled = old.runs["cancelled"]["id"]
    post, *_ = await eventually(
        lambda: [each for each in receiver.posts if each.event["data"]["run"]["id"] == cancelled]
    )
    assert Webhook(old.facts["webhookSecret"]).verify(post.body, post.headers)["type"] == "run.ended"


@every_release
async def test_the_backup_of_a_release_is_restored(release, servers):
    urls, facts = await servers.new_database(migrated=False), release.json("database.json")
    _, in_doubt = await restore(urls.owner, release.folder / "backup.zip")
    admin = await schema.connect_to(urls.admin)
    try:
        statuses = dict(await admin.fetch("SELECT id::text, status FROM agent_runs"))
    finally:
        await admin.close()
    runs = [run for workspace in workspaces_of(facts) for run in runs_of(workspace).values()]
    assert statuses[facts["runs"]["suspended"]] == "suspended"
    assert in_doubt == sum(run["finishedAt"] is None for run in runs) >= 3
    assert statuses.keys() >= {run["id"] for run in runs}
