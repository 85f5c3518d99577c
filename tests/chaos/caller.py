"""Sends a workspace's requests to any of its gateways, and retries as clients should."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

import httpx

from tests.support.model_server import Script

RETRY_SECONDS = 0.5
# Small, so that listings take several pages.
PAGE_SIZE = 5


@dataclass(frozen=True)
class Workspace:
    id: UUID
    gateways: list[httpx.AsyncClient]
    question: Script


class Caller:
    def __init__(self, workspace, chance, complaints):
        self.workspace, self.chance, self.complaints = workspace, chance, complaints

    def gateway(self):
        return self.chance.choice(self.workspace.gateways)

    async def send(self, method, path, *expected_refusals, **options):
        while True:
            with suppress(httpx.TransportError):
                response = await self.gateway().request(method, path, **options)
                if response.status_code not in (429, 503):
                    if response.is_error and response.status_code not in expected_refusals:
                        self.complaints.append(f"{method} {path} answered {response.text}")
                    return response
            await asyncio.sleep(RETRY_SECONDS)

    async def hear(self, visit, method, action, *expected_refusals, **options):
        """Sends a request that is answered with the run, and notes what that says of its effects."""
        asked_at = datetime.now(UTC)
        response = await self.send(method, f"/runs/{visit.run_id}{action}", *expected_refusals, **options)
        if response.is_success:
            visit.effects_heard.append((asked_at, response.json()["effects"]))
        return response

    async def cancel(self, visit):
        visit.cancelled_at = visit.cancelled_at or datetime.now(UTC)
        await self.hear(visit, "POST", "/cancel")

    async def list_all(self, path, **params):
        found = []
        while True:
            page = (await self.send("GET", path, params={"limit": PAGE_SIZE, **params})).json()
            found += page["items"]
            if not page["nextCursor"]:
                return found
            params["cursor"] = page["nextCursor"]

    async def once_or_more(self, request):
        """Makes a request, and now and then the same one beside it or after it."""
        match self.chance.choices(("once", "beside", "after"), (4, 1, 1))[0]:
            case "beside":
                await asyncio.gather(request(), request())
            case "after":
                await request()
                await asyncio.sleep(self.chance.uniform(0, RETRY_SECONDS))
                await request()
            case _:
                await request()
