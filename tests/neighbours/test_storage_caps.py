"""A workspace stores only so much of each kind of thing."""

import asyncio
from uuid import uuid4

import asyncpg
import pytest

from ports_common.auth.store import api_keys
from ports_common.auth.store.workspaces import read_workspace
from ports_common.database import schema
from tests.support.furnished import furnish
from tests.support.model_server import Call
from tests.support.runs import Api, ok, refused, steps_of
from tests.support.servers import open_database


@pytest.fixture
async def operator(stack):
    return stack.client(await stack.operator_key())


@pytest.fixture
def cap(operator, tenant):
    async def set_caps(**caps):
        return ok(await operator.put(f"/workspaces/{tenant.external_id}", json={"maxStored": caps}))

    return set_caps


async def miscounted(url):
    """Where the running amounts differ from a count of the tables, in any workspace."""
    admin = await asyncpg.connect(url)
    try:
        counts = " UNION ALL ".join(
            f"SELECT workspace_id, '{kind}', {within or repr('')}, sum({amount}) FROM {source}"
            f" GROUP BY 1, 3 HAVING sum({amount}) > 0"
            for kind, source, amount, within, *_ in await admin.fetch("SELECT * FROM stored_kinds")
        )
        kept = "SELECT workspace_id, kind, within, amount FROM stored_amounts WHERE amount <> 0"
        assert not await admin.fetch("SELECT FROM stored_changes")
        return await admin.fetch(f"(({counts}) EXCEPT {kept}) UNION ALL ({kept} EXCEPT ({counts}))")
    finally:
        await admin.close()


def add_document(tenant, path, text="A note."):
    return tenant.http.post("/documents", json={"path": path, "text": text})


async def test_every_kind_is_counted_as_it_comes_and_goes(stack, model, operator):
    tenant = (furnished := await furnish(stack, model)).tenant
    address = f"/workspaces/{tenant.external_id}"
    ok(await tenant.http.post("/tokens", json={"subject": "ann", "agents": ["theirs"]}))
    stored = ok(await operator.get(address))["stored"]
    assert [kind for kind, amount in stored.items() if not amount] == []
    assert await miscounted(stack.urls.admin) == []

    ok(await tenant.http.post(f"/runs/{furnished.ids['runs']}/cancel"))
    for things in ("documents", "entities", "keys", "runs"):
        ok(await tenant.http.delete(f"/{things}/{furnished.ids[things]}"))
    for things in ("schedules", "webhooks", "queries", "golden-sets", "agents"):
        ok(await tenant.http.delete(f"/{things}/theirs"))
    assert ok(await operator.get(address))["stored"]["documentCharacters"] < stored["documentCharacters"]
    assert await miscounted(stack.urls.admin) == []
    ok(await operator.delete(address))
    assert await miscounted(stack.urls.admin) == []


@pytest.mark.parametrize(
    ("kind", "route", "body"),
    [
        ("agents", "PUT /agents/a{}", {"config": {"systemPrompt": "Help."}}),
        ("keys", "POST /keys", {"name": "another"}),
        ("tokens", "POST /tokens", {"subject": "ann", "agents": ["helper"]}),
        ("schedules", "PUT /schedules/s{}", {"agent": "helper", "input": "Hi.", "cron": "@yearly"}),
        ("goldenSets", "PUT /golden-sets/g{}", [{"input": "a", "expect": {"contains": ["a"]}}]),
    ],
)
async def test_writers_at_once_fill_a_cap_exactly_and_leave_a_neighbour_alone(stack, tenant, cap, kind, route, body):
    neighbour = await stack.tenant()
    for workspace in (tenant, neighbour):
        await Api(workspace.http).agent()
    limit = (await cap())["stored"][kind] + 3
    await cap(**{kind: limit})
    replies = await asyncio.gather(*(tenant.http.request(*route.format(n).split(), json=body) for n in range(10)))
    details = [refused(reply, 409, "invalid_state") for reply in replies if not reply.is_success]
    assert len(details) == 7
    assert f"may have {limit} " in details[0]
    assert f"`maxStored.{kind}`" in details[0]
    assert (await cap())["stored"][kind] == limit
    ok(await neighbour.http.request(*route.format(0).split(), json=body))


async def test_a_workspace_past_a_cap_reads_replaces_and_deletes_until_the_cap_is_raised(tenant, cap):
    first, *_ = [ok(await add_document(tenant, path)) for path in "abc"]
    await cap(documents=1)
    refused(await add_document(tenant, "d"), 409, "invalid_state")
    assert ok(await add_document(tenant, "a", "Another note."))["revision"] == 2
    ok(await tenant.http.delete(f"/documents/{first['id']}"))
    assert [document["path"] for document in ok(await tenant.http.get("/documents"))["items"]] == ["b", "c"]
    assert (await cap(entities=5))["maxStored"]["documents"] == 1
    assert (await cap(documents=None))["maxStored"]["documents"] == 1_000_000
    ok(await add_document(tenant, "d"))


async def test_earlier_revisions_count_until_their_document_is_deleted(tenant, cap):
    await cap(documentCharacters=25)
    document, _ = [ok(await add_document(tenant, "a", letter * 10)) for letter in "xy"]
    assert "25 characters" in refused(await add_document(tenant, "a", "z" * 10), 409, "invalid_state")
    assert ok(await add_document(tenant, "a", "y" * 10))["revision"] == 2
    ok(await tenant.http.delete(f"/documents/{document['id']}"))
    ok(await add_document(tenant, "a", "z" * 25))


async def test_an_archived_agent_makes_room_and_needs_it_to_come_back(tenant, api, cap):
    await cap(agents=1)
    await api.agent("first")
    ok(await tenant.http.delete("/agents/first"))
    await api.agent("second")
    await api.agent("second", systemPrompt="Help more.")
    refused(await tenant.http.put("/agents/first", json={"config": {"systemPrompt": "Help."}}), 409, "invalid_state")


async def test_an_import_that_would_pass_a_cap_stores_nothing(tenant, cap):
    await cap(entities=2)
    rows = [{"type": "team", "name": name} for name in "abc"]
    refused(await tenant.http.post("/entities/import", json=rows), 409, "invalid_state")
    assert ok(await tenant.http.get("/entities"))["items"] == []
    for _ in range(2):
        ok(await tenant.http.post("/entities/import", json=rows[:2]))


async def test_feedback_is_capped_on_each_run(tenant, api, model, cap):
    await cap(feedbackPerRun=1)
    await api.agent()
    for _ in range(2):
        address = f"/runs/{(await api.run(model.script()))['id']}/feedback"
        ok(await tenant.http.post(address, json={"kind": "thumbs_up"}))
        assert "on one run" in refused(await tenant.http.post(address, json={"kind": "flag"}), 409, "invalid_state")


async def test_a_run_is_told_that_memory_is_full_and_goes_on(api, model, cap):
    await cap(memories=0)
    await api.agent(tools=["memory_save"])
    run = await api.run(model.script(Call("memory_save", {"text": "Likes tea."}), "Done."), subject="ann")
    assert run["status"] == "succeeded"
    assert "may have 0 notes" in str(steps_of(run, "tool_call"))


@pytest.mark.parametrize("caps", [{"document": 1}, {"webhooks": 31}, {"documents": -1}, {"documents": "1"}])
async def test_a_bad_cap_is_refused(operator, tenant, caps):
    reply = await operator.put(f"/workspaces/{tenant.external_id}", json={"maxStored": caps})
    assert "maxStored" in refused(reply, 422, "invalid_request")


async def test_only_the_latest_revoked_keys_are_kept(database, workspace_id, monkeypatch):
    monkeypatch.setattr(api_keys, "REVOKED_KEYS_KEPT", 2)
    for name in "abcd":
        async with database.workspace(workspace_id) as connection:
            await api_keys.revoke_key(connection, (await api_keys.create_key(connection, name, [])).id)
            kept = {row["name"] for row in await connection.fetch("SELECT name FROM api_keys")}
    assert kept == {"c", "d"}


async def test_what_was_stored_before_the_caps_is_counted_and_can_still_be_revised(servers, monkeypatch):
    urls, every = await servers.new_database(migrated=False), schema.migrations()
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "migrations", lambda: {name: sql for name, sql in every.items() if name < "0015"})
        await schema.migrate(urls.owner)
    async with open_database(urls.service) as database, database.workspace(workspace_id := uuid4()) as connection:
        await connection.execute(
            """
            INSERT INTO workspaces (external_id, name) VALUES ('old', 'old');
            INSERT INTO documents (path, language) VALUES ('a', 'english');
            INSERT INTO document_revisions
                (doc_id, revision, title, format, sha256, characters, chunk_count, created_by)
            SELECT id, number, 'a', 'text', '', 2000000, 1, '' FROM documents, generate_series(1, 1500) number
            """
        )
    await schema.migrate(urls.owner)
    assert await miscounted(urls.admin) == []
    async with open_database(urls.service) as database, database.workspace(workspace_id) as connection:
        workspace = await read_workspace(connection)
    assert workspace.max_stored["documentCharacters"] == 2 * workspace.stored["documentCharacters"] == 6 * 10**9
    assert workspace.max_stored["documentChunks"] == 5_000_000
