"""The sample's second workspace: threads, waits, trees, files, vectors and the books. 0.1.0's fixture has none."""

import asyncio
import io

from PIL import Image

from tests.support.model_server import Call, Reply
from tests.support.runs import Api, end_user, ok
from tests.support.unattended import finished, items, start_eval
from tests.support.waiting import eventually

SUBJECT, THREAD, SPENT_KEY, MESSAGE_KEY = "zoë@example.com", "support", "deleted-1", "message-1"
GREET, WAIT, PAY, DELEGATE, CHILD = "Look at this.", "Ask everybody.", "Pay A1.", "Ask the clerk.", "Find the order."
STEER, FOLLOW = "Make it store credit.", "And the other one?"
WAITING_CALLS = [
    Call("ask_user", {"question": "Which order?", "choices": ["A1", "B2"]}),
    Call("pick_address"),
    Call("stock", {"orderId": "A1"}),
    Call("wait_for_event", {"name": "shipped", "timeoutSeconds": 3600}),
    Call("sleep", {"seconds": 3600}),
]
TURNS = {
    GREET: ["I see a receipt."],
    WAIT: [Reply(calls=WAITING_CALLS), Call("wait_for_event", {"name": "early", "timeoutSeconds": 60}), "All heard."],
    PAY: [Call("pay", {"orderId": "A1"}), "Paid."],
    DELEGATE: [Call("delegate", {"agent": "clerk", "input": CHILD}), "The clerk found it."],
    CHILD: [Call("ask_user", {"question": "Since when?"}), "Found."],
    STEER: ["Store credit it is."],
    FOLLOW: ["That one too."],
}
AGENT = {
    "tools": ["ask_user", "wait_for_event", "sleep", "kb_search"],
    "callerTools": [
        {"name": "pick_address", "runBy": "user", "effect": "read_only"},
        {"name": "stock", "effect": "read_only", "timeoutSeconds": 3600},
        {"name": "pay"},
    ],
    "approvalRules": [{"tool": "pay", "oncePer": "input.orderId"}],
    "subAgents": ["clerk"],
    "preloadMemory": True,
}
RECEIPT, CREDENTIALS = "Receipt 4711", {"X-User": "her secret"}


class Conversations:
    """`fill` leaves a run in a model call, so that its worker can be killed before `after_the_crash`."""

    def __init__(self, cluster, model, shop):
        self._cluster, self._model, self._shop = cluster, model, shop
        self._runs, self._paths = {}, []

    async def fill(self):
        self._tenant = await self._cluster.tenant()
        self._api = api = Api(self._tenant.http)
        await api.agent("clerk", tools=["ask_user"])
        await api.agent(**AGENT)
        self._user = await end_user(
            api, self._cluster, SUBJECT, context={"plan": "pro"}, allow=["fork"], ttlSeconds=3600
        )
        await self._add_setup(api.http)
        await self._add_ended_runs(api)
        await self._add_waiting_runs(api)
        thinking = self._model.script(Reply(hold=asyncio.Event()))
        self._runs["steered"] = await self._user.start(thinking, threadId=THREAD)
        await thinking.wait_for_request(1)

    async def after_the_crash(self, operator):
        """Returns what a test needs to know."""
        headers = {"Idempotency-Key": MESSAGE_KEY}
        await self._user.start(STEER, threadId=THREAD, onBusy="steer", headers=headers)
        self._runs["enqueued"] = await self._user.start(FOLLOW, threadId=THREAD, onBusy="enqueue")
        caps = {"paused": True, "monthlySpendUsdPerSubject": 50, "maxStored": {"documents": 7}}
        ok(await operator.put(f"/workspaces/{self._tenant.external_id}", json=caps))
        self._paths += [f"/runs/{run['id']}" for run in self._runs.values()]
        self._paths += ["/waits", "/threads", f"/agents/helper/threads/{THREAD}?subject={SUBJECT}", "/feedback"]
        self._paths += ["/audit", "/usage", "/usage/report?from=2000-01-01&groupBy=subject,agent,model,purpose"]
        return {
            "workspace": self._tenant.external_id,
            "keys": {"admin": self._tenant.key, "endUser": self._user.http.headers["authorization"].split()[1]},
            "runs": {name: run["id"] for name, run in self._runs.items()},
            "paths": self._paths,
        }

    async def _add_setup(self, http):
        ok(await http.put("/mcp-servers/shop", json=self._shop.registration(requiresCredentials=True)))
        ok(await http.put(f"/subjects/{SUBJECT}/credentials/shop", json={"headers": CREDENTIALS}))
        await self._api.agent("personal", tools=["shop__lookup"])
        await self._api.agent("clerk", tools=["ask_user"], systemPrompt="Be brief.", details={"activate": False})
        ok(await http.patch("/agents/clerk", json={"canary": {"version": 2, "percent": 100}}))
        private = await self._api.document("hers.md", "Her refund was reimbursed.", subject=SUBJECT)
        await self._api.document("shipping.md", "The courier has your parcel.")
        earlier = [{"role": "user", "text": "Hello."}, {"role": "assistant", "text": "Hello, Zoë."}]
        case = {"input": GREET, "history": earlier, "context": {"plan": "pro"}, "expect": {"contains": "receipt"}}
        evaluation = f"/evals/{(await finished(http, await start_eval(http, [case], repeats=3)))['id']}"

        async def embedded():
            return not ok(await http.get("/search/settings"))["chunksToEmbed"]

        await eventually(embedded)
        self._paths += ["/agents/helper", "/agents/clerk", f"/subjects/{SUBJECT}/credentials", "/golden-sets/golden"]
        self._paths += [f"/documents/{private['id']}", "/search/settings", evaluation, f"{evaluation}/cases"]

    async def _add_ended_runs(self, api):
        Image.new("RGB", (8, 8), "white").save(picture := io.BytesIO(), "PNG")
        files = [
            await self._user.upload(*each) for each in (("photo.png", picture.getvalue()), ("receipt.txt", RECEIPT))
        ]
        request = {"threadId": THREAD, "context": {"page": "orders"}, "attachments": [file["id"] for file in files]}
        self._runs["greeted"] = greeted = await self._user.run(GREET, metadata={"tab": "2"}, **request)
        ok(await self._user.http.post(f"/runs/{greeted['id']}/feedback", json={"kind": "thumbs_up"}))
        ok(await self._user.http.patch(f"/agents/helper/threads/{THREAD}", json={"title": "A receipt"}))
        self._runs["paid"] = paid = await api.start(PAY)
        [call] = await api.claim()
        ok(await api.answer(call, "Done."))
        await api.wait(paid)
        self._runs["fork"] = await api.wait(ok(await api.http.post(f"/runs/{paid['id']}/fork", json={"fromStep": 0})))
        deleted = await api.run(GREET, headers={"Idempotency-Key": SPENT_KEY})
        ok(await api.http.delete(f"/runs/{deleted['id']}"))

    async def _add_waiting_runs(self, api):
        self._runs["waiting"] = waiting = await api.run(WAIT, subject=SUBJECT, visibleToSubject=True)
        assert len(waiting["waits"]) == len(WAITING_CALLS), waiting["waits"]
        ok(await api.http.post(f"/runs/{waiting['id']}/events", json={"name": "early", "data": "Kept."}))
        self._runs["parent"] = await api.run(DELEGATE, subject=SUBJECT)
        [self._runs["child"]] = await items(api.http, "/runs", parentRunId=self._runs["parent"]["id"])
