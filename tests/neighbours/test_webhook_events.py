"""An event is stored once however many webhooks want it, and a worker holds only so much of their bodies."""

from datetime import UTC, datetime
from uuid import uuid4

import asyncpg
import pytest
from standardwebhooks import Webhook

from ports_admission.store import erasures
from ports_cli.operator.backup.owner import owner_session
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings
from ports_common.base.text import dump_json
from ports_common.database import schema
from ports_common.service.lifecycle import in_background
from ports_common.tasks import store as tasks
from ports_worker.store import deliveries
from ports_worker.tasks import webhook_sender
from ports_worker.tasks.runner import TaskRunner
from tests.support.receiver import Receiver
from tests.support.servers import new_workspace, open_database
from tests.support.waiting import eventually

OUTBOUND = OutboundSettings(secret_key="k" * 32, egress_allow="127.0.0.0/8")
SECRET = "whsec_" + "c2VjcmV0" * 4
STORED = "SELECT (SELECT count(*) FROM webhook_events), (SELECT count(*) FROM webhook_deliveries)"


@pytest.fixture(scope="module")
async def urls(servers):
    """Of its own, since a runner takes any workspace's tasks."""
    return await servers.new_database()


@pytest.fixture
async def admin(urls):
    admin = await asyncpg.connect(urls.admin)
    yield admin
    await admin.execute("DELETE FROM workspaces")
    await admin.close()


@pytest.fixture
async def database(urls, admin):
    async with open_database(urls.service) as database:
        yield database


async def with_webhooks(database, count, url="http://receiver.invalid/"):
    workspace_id = (await new_workspace(database)).id
    async with database.workspace(workspace_id) as connection:
        await connection.execute(
            "INSERT INTO webhooks (name, url, events, sealed_secret)"
            " SELECT n, $1, '{schedule.refused}', $2 FROM generate_series(1, $3) n",
            url,
            SecretBox(OUTBOUND).seal(workspace_id, SECRET),
            count,
        )
    return workspace_id


async def announce(database, workspace_id, data="", subject=None, kind="schedule.refused"):
    async with database.workspace(workspace_id) as connection:
        await connection.execute("SELECT announce($1, NULL, $2, $3, NULL)", kind, subject, dump_json({"data": data}))


async def test_an_event_is_stored_once_and_only_if_a_webhook_wants_it(database, admin):
    workspace_id = await with_webhooks(database, 30)

    await announce(database, workspace_id)
    await announce(database, workspace_id, kind="run.ended")

    assert await admin.fetchrow(STORED) == (1, 30)


async def test_erasing_a_subject_takes_its_events_that_have_no_run(database, admin):
    mine, theirs = await with_webhooks(database, 2), await with_webhooks(database, 2)
    for workspace_id, subject in ((mine, "ann"), (mine, "bo"), (theirs, "ann")):
        await announce(database, workspace_id, subject=subject)

    async with database.workspace(mine) as connection:
        await erasures.delete_the_rest(connection, "ann")

    kept = await admin.fetch("SELECT workspace_id, subject FROM webhook_events")
    assert set(map(tuple, kept)) == {(mine, "bo"), (theirs, "ann")}


async def test_an_event_is_pruned_with_the_last_of_its_deliveries(database, admin):
    await announce(database, await with_webhooks(database, 2))
    await admin.execute("UPDATE webhook_events SET created_at = now() - interval '9 days'")

    for left in ((1, 1), (0, 0)):
        await admin.execute(
            "UPDATE tasks SET status = 'failed', finished_at = now() - interval '8 days'"
            " WHERE id = (SELECT id FROM tasks LIMIT 1)"
        )
        await tasks.prune_tasks(database, 10)
        await deliveries.prune_events(database, 10)
        assert await admin.fetchrow(STORED) == left


async def test_large_bodies_wait_for_room_and_hold_up_no_other_workspace(database, admin, monkeypatch):
    monkeypatch.setattr(webhook_sender, "LARGE_BODIES_BYTES", 1_000_000)
    large = "é" * 95_000
    runner = TaskRunner(database, webhook_sender.delivery_queue(), OUTBOUND, poll_seconds=0.05)
    async with Receiver() as stuck, Receiver() as healthy, in_background(runner.run()):
        stuck.open.clear()
        await announce(database, await with_webhooks(database, 10, stuck.url), large)
        await stuck.received(4)

        await announce(database, await with_webhooks(database, 1, healthy.url), large)
        await healthy.received()

        assert len(stuck.posts) == 4
        stuck.open.set()
        posts = await stuck.received(10)
        await eventually(lambda: admin.fetchval("SELECT bool_and(status = 'succeeded' AND attempts = 1) FROM tasks"))
    assert {Webhook(SECRET).verify(post.body, post.headers)["data"] for post in posts} == {large}


async def test_deliveries_from_before_events_were_stored_keep_their_very_bytes(servers):
    urls, now = await servers.new_database(migrated=False), datetime.now(UTC)
    bodies = {uuid4(): ['{"é" :  1.0}', '{"é" :  1.0}', '{"é": 1}'] for _ in range(2)}
    expected = {}
    async with owner_session(urls.owner) as owner:
        for name, sql in schema.migrations().items():
            if name < "0015":
                await schema.apply_migration(owner, name, sql)
        for workspace_id, texts in bodies.items():
            async with owner.transaction():
                await owner.execute("SELECT enter_workspace($1)", workspace_id)
                await owner.execute("INSERT INTO workspaces (external_id, name) VALUES ($1, '')", workspace_id.hex)
                for body in texts:
                    delivery_id = await owner.fetchval(
                        """
                        WITH task AS (
                            INSERT INTO tasks (queue, payload, subject, due_at) VALUES ('webhooks', '{}', 'ann', now())
                            RETURNING id)
                        INSERT INTO webhook_deliveries (id, webhook_id, type, body, created_at)
                        SELECT id, id, 'schedule.refused', $1, $2 FROM task RETURNING id
                        """,
                        body,
                        now,
                    )
                    expected[delivery_id] = workspace_id, "ann", body

    await schema.migrate(urls.owner)

    admin = await asyncpg.connect(urls.admin)
    try:
        found = await admin.fetch(
            "SELECT d.id, e.workspace_id, subject, body"
            " FROM webhook_deliveries d JOIN webhook_events e ON e.id = event_id"
        )
        assert {row[0]: row[1:] for row in found} == expected
        assert await admin.fetchrow(STORED) == (4, 6)
    finally:
        await admin.close()
