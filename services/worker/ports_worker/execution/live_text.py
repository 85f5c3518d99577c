"""Publishes the text of a streamed reply as it arrives."""

import asyncio
import time
from typing import NoReturn
from uuid import UUID

from ports_common.runs.steps import Delta
from ports_common.service.bus import Bus, run_subject
from ports_common.service.lifecycle import wait_for_event

# Tokens that arrive within this time travel together.
DELTA_SECONDS = 0.02
# This often the text goes out from its start, for a streamer that joined late or lost a piece.
REPEAT_SECONDS = 1.0
MAX_DELTA_CHARACTERS = 16_000


class LiveText:
    def __init__(self, bus: Bus, run_id: UUID, index: int, attempt: int) -> None:
        self._bus, self._subject = bus, run_subject(run_id, "delta")
        self._index, self._attempt = index, attempt
        self._published = 0
        self._arrived = asyncio.Event()
        self.text = ""

    def add(self, text: str) -> None:
        self.text += text
        self._arrived.set()

    async def keep_publishing(self) -> NoReturn:
        repeat_at = time.monotonic() + REPEAT_SECONDS
        while True:
            await wait_for_event(self._arrived, REPEAT_SECONDS)
            self._arrived.clear()
            if time.monotonic() >= repeat_at:
                self._published, repeat_at = 0, time.monotonic() + REPEAT_SECONDS
            await self.publish()
            await asyncio.sleep(DELTA_SECONDS)

    async def publish(self) -> None:
        while text := self.text[self._published : self._published + MAX_DELTA_CHARACTERS]:
            delta = Delta(index=self._index, attempt=self._attempt, offset=self._published, text=text)
            self._published = delta.end
            await self._bus.publish(self._subject, delta.model_dump_json().encode())
