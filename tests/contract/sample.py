"""A little of everything that Ports stores, made through its API, and the model that the sample's runs talk to.

Every release's fixture is finished with this model, so add to its tasks and change none.
"""

from ports_common.auth.keys import Scope
from ports_common.auth.store import users
from tests.contract import sample_conversations
from tests.support.embedding_server import KEY
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, ok
from tests.support.unattended import finished, items, start_eval, subscribe
from tests.support.waiting import eventually

QUESTION, REFUND, REMEMBER, RECALL = "How long do refunds take?", "Refund A1.", "I am Zoë.", "Who am I?"
SEARCH = Call("kb_search", {"query": "refunds"})
TURNS = {
    QUESTION: [SEARCH, "A week [1], or two [7]."],  # a guardrail flags the second ref
    REFUND: [
        SEARCH,
        Reply("One moment.", [Call("shop__lookup", {"orderId": "A1"}), Call("shop__refund", {"amount": 12.5})]),
        "It will arrive in a week [1].",
    ],
    REMEMBER: [Call("memory_save", {"text": "Her name is Zoë."}), "Hello, Zoë."],
    RECALL: [Call("memory_search"), "You are Zoë."],
    **sample_conversations.TURNS,
}
HANDBOOK = "# Refunds\n\nRefunds from Acme take a week."
SHOP_HEADERS = {"authorization": "Bearer the shop's secret"}
SUBJECT = "user-17"
AGENT = {
    "systemPrompt": "Help with refunds.",
    "tools": ["kb_search", "memory_save", "memory_search", "shop__lookup", "shop__refund"],
    "requireApproval": ["shop__refund"],
    "budgets": {"maxCostUsd": 0.25},
}
CLUSTER_ENV = {
    "PORTS_SECRET_KEY": "the secret key of every database fixture",
    "PORTS_LEASE_SECONDS": 3,
    "EMBEDDING_KEY": KEY,
}


def slots(model, embedder=None):
    def reply(request):
        start = max(place for place, message in enumerate(request.messages) if message.role == "user")
        turn = sum(message.role == "assistant" for message in request.messages[start:])
        [task] = [task for task in TURNS if task in request.messages[start].text]
        return TURNS[task][turn]

    model.unscripted = model.script(reply)
    default = model.slot(driver="openai-compatible", model="openai/sample", requestsPerMinute=6000, takesImages=True)
    return {"default": default, **({"embedding": embedder.slot(inputUsdPerMTok=1)} if embedder else {})}


async def fill(cluster, model, shop, receiver):
    """For each workspace, the keys, secrets and ids that a test needs, and the paths whose replies it compares."""
    tenant = await cluster.tenant()
    api = Api(tenant.http)
    ok(await api.http.put("/mcp-servers/shop", json=shop.registration(headers=SHOP_HEADERS)))
    secret = await subscribe(api.http, receiver, "run.ended")
    await api.agent(systemPrompt="Help.")
    await api.agent(details={"name": "Refunds", "capabilityLock": ["knowledge", "memory", "external"]}, **AGENT)
    paths = [*await _add_knowledge(api, cluster), *await _add_unattended_work(api)]
    keys = await _add_keys(cluster, tenant)
    conversations = sample_conversations.Conversations(cluster, model, shop)
    await conversations.fill()
    runs = await _add_runs(api, cluster, shop)
    paths += [f"/runs/{run}" for run in runs.values()]
    paths += ["/approvals?status=all", "/usage", "/feedback", "/memories", "/keys", "/mcp-servers"]
    paths += ["/agents", "/agents/helper/versions", "/webhooks", "/webhooks/hook/deliveries"]
    return (
        {"keys": keys, "webhookSecret": secret, "agent": AGENT, "runs": runs, "paths": paths},
        await conversations.after_the_crash(cluster.client(keys["operator"])),
    )


async def _add_knowledge(api, cluster):
    await api.document("refunds.md", "Refunds take a month.")
    document = f"/documents/{(await api.document('refunds.md', HANDBOOK, authority='official'))['id']}"
    acme = {"type": "supplier", "name": "Acme Corp", "aliases": ["Acme"], "attributes": {"tier": "gold"}}
    for entity in (acme, {"type": "person", "name": "Ann Lee"}):
        ok(await api.http.post("/entities", json=entity))
    ok(await api.http.post("/relations", json={"from": "Ann Lee", "type": "manages", "to": "Acme"}))
    ok(await api.http.put("/connectors/orders", json={"url": cluster.urls.service}))
    query = {"connector": "orders", "description": "Who asks.", "sql": "SELECT $1::text"}
    ok(await api.http.put("/queries/asker", json=query | {"parameters": [{"name": "user", "type": "subject"}]}))
    return [
        *(document + part for part in ("", "/chunks", "/chunks?revision=1", "/lineage")),
        *("/search?q=refund", "/entities", "/graph?entity=Acme", "/connectors", "/queries/asker"),
    ]


async def _add_unattended_work(api):
    cases = [{"name": "duration", "input": QUESTION, "expect": {"contains": "week", "cites": "refunds.md"}}]
    evaluation = f"/evals/{(await finished(api.http, await start_eval(api.http, cases)))['id']}"
    schedule = {"agent": "helper", "input": QUESTION, "timezone": "Europe/Paris"}
    ok(await api.http.put("/schedules/digest", json=schedule | {"cron": "*/3 * * * * *"}))
    await eventually(lambda: items(api.http, "/schedules/digest/history"))
    ok(await api.http.put("/schedules/digest", json=schedule | {"cron": "@yearly"}))
    for entry in await items(api.http, "/schedules/digest/history"):
        await api.wait({"id": entry["runId"]})
    return ["/golden-sets/golden", evaluation, f"{evaluation}/cases", "/schedules", "/schedules/digest/history"]


async def _add_keys(cluster, tenant):
    revoked = ok(await tenant.http.post("/keys", json={"name": "revoked"}))
    ok(await tenant.http.delete(f"/keys/{revoked['id']}"))
    token = ok(await tenant.http.post("/tokens", json={"subject": SUBJECT, "agents": ["helper"], "ttlSeconds": 3600}))
    user_id = await users.ensure_user(cluster.database, "reviewer@example.com")
    async with cluster.database.workspace(tenant.id) as connection:
        await users.put_membership(connection, user_id, [Scope.RUNS_READ])
    _, user_key = await users.create_global_key(cluster.database, user_id, "laptop")
    return {
        "admin": tenant.key,
        "revoked": revoked["key"],
        "endUser": token["token"],
        "user": user_key.secret,
        "operator": await cluster.operator_key(),
    }


async def _add_runs(api, cluster, shop):
    """It leaves the worker dead, in the middle of a refund."""
    runs = {
        "ended": await api.run(QUESTION, metadata={"plan": "pro"}, headers={"Idempotency-Key": "ticket-1"}),
        "inThread": await api.run(REMEMBER, subject=SUBJECT, visibleToSubject=True, threadId="chat"),
        "suspended": await api.run(REFUND, subject=SUBJECT, visibleToSubject=True),
        "crashed": await api.run(REFUND),
    }
    feedback = {"kind": "correction", "comment": "Five working days."}
    ok(await api.http.post(f"/runs/{runs['ended']['id']}/feedback", json=feedback))

    async def all_delivered():
        return not await items(api.http, "/webhooks/hook/deliveries", status="pending")

    async def stalled():
        return (await api.get(runs["crashed"]))["stalled"]

    await eventually(all_delivered)
    shop.hold("refund")
    ok(await api.decide(runs["crashed"], "allow", actor="support-3"))
    await shop.next_call("refund")
    await cluster.process("worker").kill()
    await eventually(stalled)
    runs["queued"] = await api.start(QUESTION)
    runs["cancelled"] = await api.cancel(await api.start(QUESTION))  # its delivery stays pending
    return {name: run["id"] for name, run in runs.items()}
