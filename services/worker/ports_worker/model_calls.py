"""Makes one model call for a run."""

import asyncio
import random
import time
from contextlib import nullcontext
from typing import NoReturn
from uuid import UUID

from ports_common.bus import Bus, run_subject
from ports_common.lifecycle import in_background, wait_for_event
from ports_common.runs import Delta, Step
from ports_models.calls import ModelFailure
from ports_worker.leases import Lease, Signal
from ports_worker.loop import model_steps
from ports_worker.loop.actions import CallModel
from ports_worker.loop.situation import Situation
from ports_worker.loop.state import RunState

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
# Tokens that arrive within this time travel together.
DELTA_SECONDS = 0.02
# This often the text goes out from its start, for a streamer that joined late or lost a piece.
REPEAT_SECONDS = 1.0
MAX_DELTA_CHARACTERS = 16_000

ABORTS = Signal.CANCELLED | Signal.LOST | Signal.EVICTED


class LiveText:
    """Publishes the text of a streamed reply as it arrives."""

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


class ModelCaller:
    def __init__(self, bus: Bus, max_attempts: int) -> None:
        self._bus = bus
        self._max_attempts = max_attempts

    async def call(self, lease: Lease, call: CallModel, state: RunState, situation: Situation, choices: int) -> Step:
        """`choices` is the number of models that the run may still take turns with: its slot and the fallbacks."""
        started, attempt = time.monotonic(), state.failed_attempts + 1
        streamed = lease.claim.deltas and call.purpose in ("turn", "wrap_up")
        live = LiveText(self._bus, lease.claim.run_id, state.next_index, attempt) if streamed else None
        async with in_background(live.keep_publishing()) if live else nullcontext():
            try:
                async with lease.until(ABORTS, situation.ms_left / 1000):
                    reply = await call.model.complete(call.request, live.add if live else None)
                step = model_steps.completed(call, reply, state, situation.equipment)
            except ModelFailure as failure:
                step = self._after_failure(call, failure, attempt, choices, situation.ms_left - _ms_since(started))
            except TimeoutError:
                evicted = lease.signals & ABORTS == Signal.EVICTED
                step = model_steps.lost(call) if evicted else model_steps.aborted(call, live.text if live else "")
        if live:
            await live.publish()
        return step._replace(latency_ms=_ms_since(started))

    def _after_failure(self, call: CallModel, failure: ModelFailure, attempt: int, choices: int, ms_left: int) -> Step:
        if failure.kind == "context_window" and call.purpose != "groundedness":
            return model_steps.retried(call, failure, attempt, delay_ms=0)  # a compaction comes next
        if not failure.transient or attempt >= max(self._max_attempts, choices):
            return model_steps.given_up(call, failure)
        if attempt % choices:
            return model_steps.retried(call, failure, attempt, delay_ms=0)  # the next fallback need not wait
        if (failure.retry_after_seconds or 0) * 1000 > max(ms_left, 0):
            # Waiting could only use up the run's time. A run that fails now can still be resumed.
            return model_steps.given_up(call, failure)
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(attempt // choices - 1, 16), MAX_BACKOFF_SECONDS)
        seconds = max(backoff * random.uniform(0.5, 1), failure.retry_after_seconds or 0)
        return model_steps.retried(call, failure, attempt, round(seconds * 1000))


def _ms_since(started: float) -> int:
    return round((time.monotonic() - started) * 1000)
