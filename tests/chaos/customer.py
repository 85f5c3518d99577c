"""A customer who starts, forks, follows and cancels runs and decides their approvals, retrying as clients should."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from uuid import UUID

import httpx

from tests.chaos.evidence import Visit
from tests.support.model_server import Script
from tests.support.runs import read_frames

RETRY_SECONDS = 0.5
# A waiting run holds a place under its workspace's cap, which the run that it waits for may need.
MAX_LINGER_SECONDS = 4
DECISIONS = {"allow": 8, "deny": 2, "resolve": 2, "cancel": 2}
# Small, so that listings take several pages.
PAGE_SIZE = 5


@dataclass(frozen=True)
class Workspace:
    id: UUID
    gateways: list[httpx.AsyncClient]
    question: Script


@dataclass(frozen=True)
class Turn:
    script: Script
    thread: str | None
    runs = 1


@dataclass(frozen=True)
class Forks:
    """Of one model call of one of the customer's runs, all asked for at once."""

    runs: int


class Customer:
    def __init__(self, name, workspace, shop, chance, complaints):
        self._name, self._workspace, self._shop = name, workspace, shop
        self._chance, self._complaints = chance, complaints
        self.visits = []
        self.finished = False

    async def run_errand(self, moves):
        if self._chance.random() < 0.1:
            await self._ask_over_mcp()
        await self._make(moves)
        self.finished = True

    async def _make(self, moves):
        """The later moves begin when a run of this one has ended or, more often than not, while one waits."""
        if not moves:
            return
        async with asyncio.TaskGroup() as group:
            go_on = cache(lambda: group.create_task(self._make(moves[1:])))
            meanwhile = go_on if moves[1:] and self._chance.random() < 0.7 else None
            requests = await self._requests_for(moves[0])
            if visiting := [group.create_task(self._pay_visit(*request, meanwhile)) for request in requests]:
                await asyncio.wait(visiting, return_when=asyncio.FIRST_COMPLETED)
            go_on()

    async def _requests_for(self, move):
        if isinstance(move, Turn):
            body = {"input": move.script.task, "deltas": self._chance.random() < 0.3}
            visit = self._new_visit(move.script.requests, thread=move.thread, task=move.script.task)
            return [(visit, "/agents/helper/runs", body | ({"threadId": move.thread} if move.thread else {}))]
        accepted = [visit for visit in self.visits if visit.run_id]
        # The latest first, which is what makes forks of forks.
        for source in reversed(accepted[: self._chance.choice((1, None, None))]):
            steps = (await self._send("GET", f"/runs/{source.run_id}")).json()["steps"]
            if places := [step["index"] for step in steps if step["kind"] == "model_call"]:
                path, body = f"/runs/{source.run_id}/fork", {"fromStep": self._chance.choice(places)}
                fields = {"thread": source.thread, "task": source.task, "source": source}
                return [(self._new_visit([], **fields), path, body) for _ in range(move.runs)]
        return []

    def _new_visit(self, model_requests, **fields):
        self.visits.append(Visit(f"{self._name}-{len(self.visits)}", self._workspace.id, model_requests, **fields))
        return self.visits[-1]

    async def _pay_visit(self, visit, path, body, meanwhile):
        busy = (409,) if visit.thread else ()
        while True:
            visit.asked_at = datetime.now(UTC)
            response = await self._send("POST", path, 402, *busy, json=body, headers={"Idempotency-Key": visit.key})
            if response.status_code not in busy:
                break
            await asyncio.sleep(RETRY_SECONDS)
        if response.status_code == 202:
            visit.run_id = response.json()["id"]
            async with asyncio.TaskGroup() as group:
                cancelling = group.create_task(self._perhaps_cancel(visit))
                await self._follow(visit, meanwhile)
                cancelling.cancel()
        visit.finished = True

    async def _ask_over_mcp(self):
        http = self._chance.choice(self._workspace.gateways)
        params = {"name": "eli_query", "arguments": {"question": self._workspace.question.task}}
        with suppress(httpx.TransportError):
            await http.post(
                http.base_url.join("/api/mcp"),
                json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params},
                headers={"Accept": "application/json, text/event-stream"},
            )

    async def _perhaps_cancel(self, visit):
        match self._chance.choices(("never", "any time", "in a call"), (12, 1, 1))[0]:
            case "any time":
                await asyncio.sleep(self._chance.uniform(0, 2))
                await self._cancel(visit)
            case "in a call":
                await self._shop.called[visit.run_id].wait()
                await self._cancel(visit)

    async def _cancel(self, visit):
        visit.cancelled_at = visit.cancelled_at or datetime.now(UTC)
        await self._hear(visit, "POST", "/cancel")

    async def _follow(self, visit, meanwhile):
        streams = self._chance.random() < 0.6
        visit.event_ids = [] if streams else None
        while True:
            status, approval = await (self._stream(visit) if streams else self._wait(visit))
            if status == "suspended":
                if meanwhile:
                    await asyncio.wait([meanwhile()], timeout=self._chance.uniform(0, MAX_LINGER_SECONDS))
                    meanwhile = None
                await self._decide(visit, approval)
            elif status == "interrupted":
                if (await self._hear(visit, "POST", "/resume", 402, 409)).status_code == 402:
                    return
            elif status not in (None, "queued", "running"):
                return

    async def _decide(self, visit, approval):
        [decision] = self._chance.choices(list(DECISIONS), DECISIONS.values())
        if decision == "cancel":
            await self._cancel(visit)
        else:
            body = {"approvalId": approval, "decision": decision} | (
                {"output": "Done."} if decision == "resolve" else {}
            )
            visit.decisions[approval] = decision
            await self._hear(visit, "POST", "/approve", 404, json=body)

    async def _wait(self, visit):
        run = (await self._hear(visit, "GET", "", params={"wait": 30, "steps": False})).json()
        visit.closing_effects = run["effects"]
        return run["status"], (run.get("pendingApproval") or {}).get("id")

    async def _stream(self, visit):
        ids, path = visit.event_ids, f"/runs/{visit.run_id}/stream"
        headers = {"Last-Event-ID": str(ids[-1])} if ids else {}
        with suppress(httpx.TransportError):
            async with self._chance.choice(self._workspace.gateways).stream("GET", path, headers=headers) as response:
                if response.status_code not in (200, 503):
                    self._complaints.append(f"{path} answered {response.status_code}")
                    return "unreadable", None
                closing = None
                async for frame in read_frames(response):
                    if "_id" in frame:
                        ids.append(frame["_id"])
                    elif frame["type"] != "delta":
                        closing = frame
                if closing:
                    visit.closing_effects = closing.get("effects")
                    return closing.get("status", closing["type"]), closing.get("approvalId")
        await asyncio.sleep(RETRY_SECONDS)
        return None, None

    async def read_back(self):
        for visit in self.visits:
            if visit.run_id and (response := await self._send("GET", f"/runs/{visit.run_id}")).is_success:
                visit.approvals = await self.list_all("/approvals", runId=visit.run_id, status="all")
                visit.run = response.json()

    async def list_all(self, path, **params):
        found = []
        while True:
            page = (await self._send("GET", path, params={"limit": PAGE_SIZE, **params})).json()
            found += page["items"]
            if not page["nextCursor"]:
                return found
            params["cursor"] = page["nextCursor"]

    async def _hear(self, visit, method, action, *expected_refusals, **options):
        """Sends a request that is answered with the run, and notes what that says of its effects."""
        asked_at = datetime.now(UTC)
        response = await self._send(method, f"/runs/{visit.run_id}{action}", *expected_refusals, **options)
        if response.is_success:
            visit.effects_heard.append((asked_at, response.json()["effects"]))
        return response

    async def _send(self, method, path, *expected_refusals, **options):
        while True:
            with suppress(httpx.TransportError):
                response = await self._chance.choice(self._workspace.gateways).request(method, path, **options)
                if response.status_code not in (429, 503):
                    if response.is_error and response.status_code not in expected_refusals:
                        self._complaints.append(f"{method} {path} answered {response.text}")
                    return response
            await asyncio.sleep(RETRY_SECONDS)
