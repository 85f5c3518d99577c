"""A response of server-sent events that costs two tasks. FastAPI's own costs four, and two queues for every event."""

import asyncio
from collections.abc import AsyncIterable
from contextlib import suppress

from fastapi.sse import KEEPALIVE_COMMENT
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

KEEPALIVE_SECONDS = 15


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, events: AsyncIterable[bytes], status_code: int = 200) -> None:
        self._events, self.status_code, self.background = events, status_code, None
        self.init_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        client_left = asyncio.timeout(None)
        watching = asyncio.create_task(_watch_client(receive, send, client_left))
        try:
            with suppress(TimeoutError):
                async with client_left:
                    async for event in self._events:
                        await send({"type": "http.response.body", "body": event, "more_body": True})
                        del event
        finally:
            watching.cancel()
        await send({"type": "http.response.body"})


async def _watch_client(receive: Receive, send: Send, client_left: asyncio.Timeout) -> None:
    while True:
        try:
            async with asyncio.timeout(KEEPALIVE_SECONDS):
                if (await receive())["type"] == "http.disconnect":
                    return client_left.reschedule(0)
        except TimeoutError:
            await send({"type": "http.response.body", "body": KEEPALIVE_COMMENT, "more_body": True})
