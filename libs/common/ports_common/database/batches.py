"""Lets the calls to one statement that arrive together share a round trip and a commit.

A call goes out at once unless its lane is busy, and then it goes with all the others that have arrived meanwhile.
So batches grow with the load, and a call that has its lane to itself waits for nothing.
"""

import asyncio
import contextvars
import itertools
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from asyncpg import Record

from ports_common.base.errors import StatementTimeout, Unavailable
from ports_common.base.text import dump_json

MAX_BATCH_CALLS = 64
# A larger call goes in a batch of its own.
MAX_BATCH_BYTES = 1_000_000
# Most of a statement's cost is the same for one call as for ten, so a lane that is in demand pauses to gather more.
GATHER_SECONDS = 0.003


class _Call(NamedTuple):
    tag: int
    request: str
    size: int
    reply: asyncio.Future[list[Record]]


class Batches:
    def __init__(self, send: Callable[[str, str], Awaitable[list[Record]]]) -> None:
        self._send = send
        self._tags = itertools.count()
        self._lanes: dict[tuple[str, Hashable], deque[_Call]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def call(self, statement: str, request: Mapping[str, object], lane: Hashable) -> Awaitable[list[Record]]:
        tag = next(self._tags)
        text = dump_json({"tag": tag, **request})
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        call = _Call(tag, text, size, asyncio.get_running_loop().create_future())
        if (statement, lane) not in self._lanes:
            self._lanes[statement, lane] = deque()
            # The task serves many runs, so it takes no run's id into its log lines.
            task = asyncio.create_task(self._serve(statement, lane), context=contextvars.Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._lanes[statement, lane].append(call)
        return call.reply

    async def _serve(self, statement: str, lane: Hashable) -> None:
        waiting = self._lanes[statement, lane]
        try:
            while batch := _take(waiting):
                try:
                    await self._answer(statement, batch)
                except Unavailable as outage:
                    # Those behind would wait as long again to learn the same.
                    _fail([*batch, *waiting], outage)
                if len(batch) + len(waiting) > 1:
                    await asyncio.sleep(GATHER_SECONDS)
        finally:
            del self._lanes[statement, lane]

    async def _answer(self, statement: str, batch: Sequence[_Call]) -> None:
        try:
            rows = await self._send(statement, f"[{','.join(call.request for call in batch)}]")
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, StatementTimeout):
                raise
            # The whole batch was rolled back. Sent alone, only a call that is wrong or too slow by itself fails.
            # Halving it would spend a whole timeout on each half that is still too much.
            if len(batch) == 1:
                _fail(batch, error)
            else:
                for call in batch:
                    if not call.reply.done():
                        await self._answer(statement, [call])
            return
        by_tag: defaultdict[int, list[Record]] = defaultdict(list)
        for row in rows:
            by_tag[row["tag"]].append(row)
        for call in batch:
            if not call.reply.done():
                call.reply.set_result(by_tag[call.tag])


def _take(waiting: deque[_Call]) -> list[_Call]:
    batch: list[_Call] = []
    size = 0
    while waiting and len(batch) < MAX_BATCH_CALLS:
        if waiting[0].reply.done():  # its caller has gone
            waiting.popleft()
            continue
        size += waiting[0].size
        if batch and size > MAX_BATCH_BYTES:
            break
        batch.append(waiting.popleft())
    return batch


def _fail(calls: Sequence[_Call], error: Exception) -> None:
    for call in calls:
        if not call.reply.done():
            call.reply.set_exception(error)
