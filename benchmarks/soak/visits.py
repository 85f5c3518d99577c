"""What the customers of one workspace do. Each visit checks its own outcome, so a load that fails is no load."""

import asyncio
import random
from contextlib import suppress
from uuid import uuid4

import httpx

from benchmarks.testbed import document_texts
from tests.support.cluster import Tenant
from tests.support.model_server import Call, Fail, ModelServer, Reply
from tests.support.receiver import Receiver
from tests.support.runs import Api, ok, refused
from tests.support.tool_server import ToolServer
from tests.support.unattended import case, finished, start_eval, subscribe

# Each is a model slot, and the slug of the agent that uses it.
DRIVERS = ("litellm", "openai-compatible")
DOCUMENTS = document_texts(20)
ANSWER = "It takes about a week, and sometimes a little longer than that."
SLOW_SECONDS = 3
IMPATIENT_SECONDS = 0.5


class Scripts:
    """What the model says for each kind of task."""

    def __init__(self, model: ModelServer) -> None:
        search, lookup = Call("kb_search", {"query": DOCUMENTS[0][:40]}), Call("shop__lookup", {"orderId": "A1"})
        self.plain = model.script(ANSWER)
        self.tools = model.script(Reply(calls=[search, lookup]), Call("memory_search", {"query": "lamp"}), ANSWER)
        self.gated = model.script(Call("shop__refund", {"orderId": "A1"}), ANSWER)
        self.slow = model.script(Reply(ANSWER, delay_seconds=SLOW_SECONDS, hold_after_chunks=3))
        self.endless = model.script(Reply(ANSWER, hold=asyncio.Event(), hold_after_chunks=3))
        self.rejected = model.script(Fail(400))


class Visits:
    def __init__(self, tenant: Tenant, operator: httpx.AsyncClient, scripts: Scripts, chance: random.Random) -> None:
        self._http, self._api = tenant.http, Api(tenant.http)
        self._operator, self._scripts, self._chance = operator, scripts, chance

    async def prepare(self, shop: ToolServer, receiver: Receiver) -> None:
        ok(await self._http.put("/mcp-servers/shop", json=shop.registration()))
        await subscribe(self._http, receiver, "run.suspended", "approval.decided", "run.ended")
        for driver in DRIVERS:
            tools = ["kb_search", "memory_search", "shop__*"]
            await self._api.agent(driver, modelSlot=driver, tools=tools, requireApproval=["shop__refund"])
        for number, text in enumerate(DOCUMENTS):
            await self._api.document(f"{number}.md", text)
        schedule = {"agent": DRIVERS[1], "input": self._scripts.plain.task, "cron": "* * * * *", "jitterSeconds": 50}
        ok(await self._http.put("/schedules/minutely", json=schedule))

    async def plain_run(self) -> None:
        await self._expect(await self._start(self._scripts.plain), "succeeded")

    async def tool_run(self) -> None:
        frames = await self._api.frames(await self._start(self._scripts.tools))
        assert [frame["status"] for frame in frames if frame["type"] in ("tool_call", "final")] == [
            *["ok"] * 3,
            "succeeded",
        ], frames

    async def live_tokens(self) -> None:
        frames = await self._api.frames(await self._start(self._scripts.slow, deltas=True))
        assert frames[-1]["answer"] == ANSWER, frames

    async def abandoned_stream(self) -> None:
        run = await self._start(self._scripts.gated)
        async with self._api.stream(run, follow=True) as frames:
            while (await anext(frames))["type"] != "suspended":
                pass
        assert (await self._api.cancel(run))["status"] == "cancelled"

    async def abandoned_wait(self) -> None:
        run = await self._start(self._scripts.slow)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._api.wait(run), IMPATIENT_SECONDS)
        await self._expect(run, "succeeded")

    async def approval(self) -> None:
        run = await self._expect(await self._start(self._scripts.gated), "suspended")
        await self._expect(ok(await self._api.decide(run, self._chance.choice(("allow", "deny")))), "succeeded")
        refused(await self._api.decide(run, "allow"), 404, "not_found")

    async def cancel(self) -> None:
        run = await self._start(self._scripts.endless, deltas=self._chance.random() < 0.5)
        await asyncio.sleep(IMPATIENT_SECONDS)
        await self._expect(await self._api.cancel(run), "cancelled")

    async def failure_and_resume(self) -> None:
        run = await self._expect(await self._start(self._scripts.rejected), "failed")
        await self._expect(ok(await self._http.post(f"/runs/{run['id']}/resume")), "failed")

    async def fork(self) -> None:
        run = await self._expect(await self._start(self._scripts.plain), "succeeded")
        ok(await self._http.post(f"/runs/{run['id']}/feedback", json={"kind": "thumbs_down"}))
        await self._expect(ok(await self._http.post(f"/runs/{run['id']}/fork", json={"fromStep": 0})), "succeeded")
        ok(await self._http.delete(f"/runs/{run['id']}"))

    async def end_user(self) -> None:
        subject = uuid4().hex
        token = ok(await self._http.post("/tokens", json={"subject": subject, "agents": DRIVERS}))["token"]
        for _ in range(2):
            run = await self._start(self._scripts.plain, subject=subject, threadId="chat", headers=_bearer(token))
            assert (await self._api.frames(run, _bearer(token)))[-1]["answer"] == ANSWER
        ok(await self._http.delete(f"/subjects/{subject}"))

    async def search(self) -> None:
        words = " ".join(self._chance.sample(self._chance.choice(DOCUMENTS).split(), 4))
        assert ok(await self._http.get("/search", params={"q": words}))["results"]

    async def upload(self) -> None:
        # HTML is parsed in a process of its own, and Markdown in the gateway.
        name = f"{uuid4().hex}.{'html' if self._chance.random() < 0.1 else 'md'}"
        document = ok(await self._http.post("/documents", files={"file": (name, self._chance.choice(DOCUMENTS))}))
        ok(await self._http.delete(f"/documents/{document['id']}"))

    async def listings(self) -> None:
        for path in ("/runs", "/approvals", "/usage"):
            ok(await self._http.get(path))

    async def mcp_call(self) -> None:
        name, arguments = self._chance.choice(
            [("kb_search", {"query": DOCUMENTS[1][:40]}), ("eli_query", {"question": self._scripts.plain.task})]
        )
        response = await self._http.post(
            self._http.base_url.join("/api/mcp"),
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}},
            headers={"Accept": "application/json, text/event-stream"},
        )
        assert not ok(response)["result"].get("isError"), response.text

    async def refusals(self) -> None:
        refused(await self._http.get("/runs", headers=_bearer(f"eli_sk_{uuid4().hex}")), 401, "unauthenticated")
        refused(await self._http.get(f"/runs/{uuid4()}/stream"), 404, "not_found")
        refused(await self._api.post("Hello.", uuid4().hex), 404, "not_found")
        refused(await self._api.post("Hello.", DRIVERS[0], unknown=1), 422, "invalid_request")

    async def short_lived_key(self) -> None:
        key = ok(await self._http.post("/keys", json={"name": "brief"}))
        run = await self._start(self._scripts.endless, headers=_bearer(key["key"]))
        async with self._api.stream(run, _bearer(key["key"])) as frames:
            ok(await self._http.delete(f"/keys/{key['id']}"))
            async for _ in frames:  # the revocation closes it
                pass
        await self._expect(await self._api.cancel(run), "cancelled")

    async def short_lived_workspace(self) -> None:
        path = f"/workspaces/{uuid4().hex}"
        ok(await self._operator.put(path, json={}))
        key = ok(await self._operator.post(f"{path}/keys", json={"name": "admin", "scopes": ["admin"]}))["key"]
        async with httpx.AsyncClient(
            base_url=self._http.base_url,
            headers=_bearer(key),
            timeout=self._http.timeout,
            trust_env=False,
            verify=False,  # plain HTTP: this only saves loading the certificate store
        ) as http:
            await Api(http).agent(systemPrompt=f"Help {path}.")
            evaluation = await start_eval(http, [case(self._scripts.plain, contains="week")])
            assert (await finished(http, evaluation))["status"] == "completed"
        ok(await self._operator.delete(path))

    async def _start(self, script, **body):
        body = {"subject": f"user-{self._chance.randrange(10**6)}", **body}
        return await self._api.start(script, self._chance.choice(DRIVERS), **body)

    async def _expect(self, run, status):
        run = await self._api.wait(run)
        assert run["status"] == status, run
        return run


# How often each visit is paid, out of 100.
MIX = {
    Visits.plain_run: 15,
    Visits.tool_run: 10,
    Visits.live_tokens: 6,
    Visits.abandoned_stream: 5,
    Visits.abandoned_wait: 5,
    Visits.approval: 6,
    Visits.cancel: 6,
    Visits.failure_and_resume: 3,
    Visits.fork: 3,
    Visits.end_user: 3,
    Visits.search: 9,
    Visits.upload: 4,
    Visits.listings: 4,
    Visits.mcp_call: 9,
    Visits.refusals: 8,
    Visits.short_lived_key: 3,
    Visits.short_lived_workspace: 1,
}


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}
