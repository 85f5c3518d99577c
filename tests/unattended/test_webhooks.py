"""Webhooks: what is announced, how it is signed, and what happens when a receiver fails."""

import asyncio
import base64
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from ipaddress import ip_network

import httpx
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from ports_common.base.egress import EgressGuard, EgressRefused
from ports_worker.tasks import webhook_sender
from tests.deploy.managed import certificate
from tests.support.model_server import Call, Fail
from tests.support.receiver import Receiver
from tests.support.runs import Api, ok, refused
from tests.support.unattended import items, subscribe
from tests.support.waiting import eventually

LOG = "/webhooks/hook/deliveries"


def as_announced(run):
    run = {field: value for field, value in run.items() if field != "steps"}
    if gate := run["pendingApproval"]:
        run["pendingApproval"] = {field: value for field, value in gate.items() if field != "canDecide"}
    run["waits"] = [{field: value for field, value in wait.items() if field != "canAnswer"} for wait in run["waits"]]
    return run


async def attempted(http, count=1):
    """The only delivery, once that many attempts are over."""

    async def found():
        [delivery] = await items(http, LOG)
        over = delivery["nextAttemptAt"] or delivery["status"] != "pending"
        return len(delivery["attempts"]) >= count and over and delivery

    return await eventually(found)


async def hurry(tenant, attempts=None):
    async with tenant.cluster.database.workspace(tenant.id) as connection:
        await connection.execute("UPDATE tasks SET due_at = now(), attempts = coalesce($1, attempts)", attempts)


async def test_each_event_of_a_run_is_signed_and_shows_what_the_api_shows(api, http, tenant, model, receiver):
    secret = await subscribe(http, receiver, "run.suspended", "approval.decided", "run.ended")
    await api.document("refunds.md", "Refunds take 30 days.")
    await api.agent(requireApproval=["kb_search"], outputSchema={"type": "object"})
    script = model.script(Call("kb_search", {"query": "refunds"}), '{"z": "30 days [1] é🙂", "a": 1.5}')
    suspended = await api.run(script, subject="ann", metadata={"plan": 'p"ro\n'})
    ended = await api.approve(suspended, actor="Bo", note="Fine.")
    [approval] = await items(http, "/approvals", status="all")

    posts = await receiver.received(3)
    events = {event["type"]: event for event in (Webhook(secret).verify(post.body, post.headers) for post in posts)}
    workspace = {"workspaceId": str(tenant.id), "workspaceExternalId": tenant.external_id}
    assert events["run.suspended"]["data"] == {**workspace, "run": as_announced(suspended)}
    assert events["run.ended"]["data"] == {**workspace, "run": as_announced(ended)}
    assert ended["citations"]
    decided = events["approval.decided"]["data"]
    assert ({**decided["approval"], "canDecide": False}, decided["run"]["status"]) == (approval, "queued")
    assert sorted(events, key=lambda kind: events[kind]["timestamp"])[::2] == ["run.suspended", "run.ended"]
    with pytest.raises(WebhookVerificationError):
        Webhook(secret).verify(posts[0].body + b" ", posts[0].headers)
    assert {post.headers["webhook-id"] for post in posts} == {one["id"] for one in await items(http, LOG)}


async def test_every_way_of_ending_and_expiry_are_announced(api, http, model, receiver):
    await subscribe(http, receiver, "run.ended", "approval.decided")
    await api.agent(requireApproval=["kb_list_docs"])
    await api.agent("hasty", requireApproval=["kb_list_docs"], approvalTtlMs=1)
    await api.cancel(await api.run(model.script(Call("kb_list_docs"))))
    failed = await api.run(model.script([Fail(400), "Done."]))
    await api.wait(ok(await http.post(f"/runs/{failed['id']}/resume")))
    await api.start(model.script(Call("kb_list_docs"), "Done."), "hasty")
    seen = [post.event["data"].get("approval") or post.event["data"]["run"] for post in await receiver.received(5)]
    assert sorted(one["status"] for one in seen) == ["cancelled", "expired", "failed", "succeeded", "succeeded"]
    assert len(await items(http, LOG)) == 5


async def test_an_event_exists_only_if_its_cause_commits(api, http, tenant, model, receiver):
    await subscribe(http, receiver, "run.ended")
    await api.agent(requireApproval=["kb_list_docs"])
    run = await api.run(model.script(Call("kb_list_docs")))
    with pytest.raises(ZeroDivisionError):
        async with tenant.cluster.database.workspace(tenant.id) as connection:
            await connection.execute("SELECT end_cancelled_run($1)", run["id"])
            await connection.execute("SET CONSTRAINTS ALL IMMEDIATE")  # what the commit would do first
            assert await connection.fetchval("SELECT count(*) FROM webhook_deliveries") == 1
            raise ZeroDivisionError
    assert await items(http, LOG) == []


@pytest.mark.slow
async def test_a_failing_receiver_is_retried_given_up_on_and_redelivered_to(api, http, tenant, model, receiver):
    await subscribe(http, receiver, "run.ended")
    receiver.status = 503
    run = await api.run(model.script())
    first = await attempted(http)
    assert (first["status"], first["runId"]) == ("pending", run["id"])
    assert first["error"] == "The receiver answered with HTTP 503."
    receiver.status = 307
    await hurry(tenant, attempts=webhook_sender.MAX_ATTEMPTS - 1)
    [failed] = await eventually(lambda: items(http, LOG, status="failed", runId=run["id"]))
    assert "follows no redirect" in failed["error"]

    receiver.status = 200
    secret = await subscribe(http, receiver, "run.ended", secret="whsec_" + base64.b64encode(b"n" * 24).decode())
    assert ok(await http.post(f"{LOG}/{first['id']}/redeliver"), 202)["body"] == receiver.posts[0].event
    [delivered] = await eventually(lambda: items(http, LOG, status="delivered"))
    assert [attempt["statusCode"] for attempt in delivered["attempts"]] == [503, 307, 200]
    assert len({(post.headers["webhook-id"], post.body) for post in receiver.posts}) == 1
    assert Webhook(secret).verify(receiver.posts[-1].body, receiver.posts[-1].headers)


@pytest.mark.slow
async def test_gone_ends_the_retries_and_a_closed_port_does_not(api, http, model):
    async with Receiver() as closed:
        await subscribe(http, closed, "run.ended")
    await api.run(model.script())
    delivery = await attempted(http)
    assert (delivery["status"], delivery["attempts"][0]["statusCode"]) == ("pending", None)
    assert "connecting failed" in delivery["error"]
    async with Receiver(410) as gone:
        await subscribe(http, gone, "run.ended")
        ok(await http.post(f"{LOG}/{delivery['id']}/redeliver"))
        await eventually(lambda: items(http, LOG, status="failed"))
        assert len(gone.posts) == 1


@pytest.mark.slow
async def test_a_receiver_that_hangs_holds_up_no_run_no_other_receiver_and_no_other_workspace(
    api, http, stack, model, receiver
):
    other, count = Api((await stack.tenant()).http), webhook_sender.AT_ONCE_PER_WEBHOOK + 4
    await other.agent()
    async with Receiver() as hanging:
        hanging.open.clear()
        await subscribe(http, hanging, "run.ended", name="hanging")
        await asyncio.gather(*(api.run(model.script()) for _ in range(count)))
        await hanging.received(webhook_sender.AT_ONCE_PER_WEBHOOK)
        for each in (api, other):
            await subscribe(each.http, receiver, "run.ended")
            assert (await each.run(model.script()))["status"] == "succeeded"
        await receiver.received(2)
        assert len(hanging.posts) == webhook_sender.AT_ONCE_PER_WEBHOOK
        hanging.open.set()
        await hanging.received(count + 1)


async def test_the_secret_is_shown_once_and_stored_sealed(http, tenant, receiver):
    secret = await subscribe(http, receiver, "run.ended")
    assert len(base64.b64decode(secret.removeprefix("whsec_"))) == 32
    async with tenant.cluster.database.workspace(tenant.id) as connection:
        sealed = await connection.fetchval("SELECT sealed_secret FROM webhooks")
        assert await subscribe(http, receiver, "run.suspended") is None
        assert await connection.fetchval("SELECT sealed_secret FROM webhooks") == sealed
    assert secret[6:].encode() not in sealed
    [listed] = await items(http, "/webhooks")
    assert (listed, listed["events"]) == (ok(await http.get("/webhooks/hook")), ["run.suspended"])
    assert "secret" not in listed


async def test_erasure_and_deletion_take_deliveries_with_them(api, http, tenant, model, receiver):
    receiver.status = 500
    await subscribe(http, receiver, "run.ended")
    erased, _, kept = [await api.run(model.script(), subject=subject) for subject in ("al", "ann", "bo")]
    ok(await http.delete(f"/runs/{erased['id']}"))
    ok(await http.delete("/subjects/ann"))
    async with tenant.cluster.database.workspace(tenant.id) as connection:
        for table in ("webhook_deliveries", "webhook_events"):
            assert [str(row[0]) for row in await connection.fetch(f"SELECT run_id FROM {table}")] == [kept["id"]]
    ok(await http.delete("/webhooks/hook"))
    await subscribe(http, receiver, "run.ended")
    assert (await items(http, LOG), await items(http, "/tasks", status="queued")) == ([], [])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"events": ["run.started"]}, "events.0: Input should be 'run.suspended'"),
        ({"events": []}, "events: "),
        ({"url": "ftp://127.0.0.1/"}, "url: "),
        ({"url": "http://me:pw@127.0.0.1/"}, "url: it cannot hold a user"),
        ({"secret": "hunter2"}, "secret: write whsec_"),
    ],
    ids=["event", "no event", "scheme", "password", "secret"],
)
async def test_a_bad_webhook_is_refused(http, receiver, fields, cause):
    response = await http.put("/webhooks/hook", json={"url": receiver.url, "events": ["run.ended"], **fields})
    assert cause in refused(response, 422, "invalid_request")
    assert await items(http, "/webhooks") == []


async def test_a_name_is_checked_by_the_guard_when_it_is_connected_to(receiver):
    url = httpx.URL(f"http://localhost:{receiver.port}/hook")
    with pytest.raises(EgressRefused, match="not a public address"):
        await webhook_sender._post(EgressGuard([]), url, {}, b"{}")
    assert receiver.posts == []
    assert (await webhook_sender._post(EgressGuard([ip_network("127.0.0.1/32")]), url, {}, b"{}")).status_code == 204
    assert receiver.posts[0].headers["host"] == f"localhost:{receiver.port}"


async def test_a_name_server_that_hangs_takes_one_thread_and_holds_up_no_other_name(monkeypatch):
    asked, release, look_up = [], threading.Event(), socket.getaddrinfo

    def hanging(host, port, **options):
        if host == "dead.test":
            asked.append(host)
            release.wait()
        return look_up("127.0.0.1", port, **options)

    monkeypatch.setattr(socket, "getaddrinfo", hanging)
    guard = EgressGuard([ip_network("127.0.0.1/32")])
    first, *waiting = [asyncio.create_task(guard.resolve("dead.test", 80)) for _ in range(200)]
    try:
        await eventually(lambda: asked)
        first.cancel()
        assert await guard.resolve("alive.test", 80) == ["127.0.0.1"]
    finally:
        release.set()
    assert (await asyncio.gather(*waiting), len(asked)) == ([["127.0.0.1"]] * 199, 1)


async def test_a_certificate_is_checked_against_the_registered_name(tmp_path, monkeypatch):
    trusted, guard = certificate("localhost"), EgressGuard([ip_network("127.0.0.1/32")])
    (tmp_path / "server.pem").write_text("".join(trusted))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "server.pem")
    monkeypatch.setattr(webhook_sender, "_tls", lambda: ssl.create_default_context(cafile=tmp_path / "server.pem"))
    async with Receiver(tls=tls) as receiver:
        reply = await webhook_sender._post(guard, httpx.URL(f"https://localhost:{receiver.port}"), {}, b"{}")
        assert reply.status_code == 204
        with pytest.raises(webhook_sender._NoReply, match="certificate verify failed"):
            await webhook_sender._post(guard, httpx.URL(f"https://127.0.0.1:{receiver.port}"), {}, b"{}")
    assert len(receiver.posts) == 1


async def test_a_receiver_is_left_alone_for_as_long_as_it_asks(api, http, tenant, model, receiver):
    await subscribe(http, receiver, "run.ended")
    in_two_hours = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True)
    asked = [(429, "3600", 60), (503, in_two_hours, 120), (429, "1e30", 24 * 60), (429, "soon", 0)]

    for attempt, (receiver.status, receiver.headers["Retry-After"], minutes) in enumerate(asked, 1):
        await (hurry(tenant) if attempt > 1 else api.run(model.script("Done.")))
        wait = datetime.fromisoformat((await attempted(http, attempt))["nextAttemptAt"]) - datetime.now(UTC)
        assert wait / timedelta(minutes=1) == pytest.approx(minutes, abs=5)
