"""Makes one attempt at a model call for a run, and says when to make the next."""

import random
import time
from collections import defaultdict
from contextlib import AsyncExitStack, nullcontext
from dataclasses import replace

from ports_common.base.errors import Unavailable
from ports_common.base.fair_share import FairShare
from ports_common.database.pool import Database
from ports_common.runs.steps import LostWorker, Step
from ports_common.service.bus import Bus
from ports_common.service.lifecycle import in_background
from ports_models.bills import Progress
from ports_models.calls import ModelFailure, ModelReply
from ports_worker.execution.breaker import Breaker
from ports_worker.execution.journal import Journal
from ports_worker.execution.live_text import LiveText
from ports_worker.leasing.leases import ANY_SIGNAL, Lease, Signal
from ports_worker.loop import model_steps
from ports_worker.loop.actions import CallModel
from ports_worker.loop.context import RunContext
from ports_worker.loop.state import RunState
from ports_worker.settings import WorkerSettings
from ports_worker.store.files import read_bytes

FIRST_BACKOFF_SECONDS = 0.5
# The wait grows to a tenth of the outage so far, within these. So a run goes on soon after a short one.
BACKOFF_CEILING_SECONDS = (8.0, 60.0)
# Attempts that cost money are spaced out faster and further.
MAX_BILLED_BACKOFF_SECONDS = 600.0
# A call that has had no word for half of its run's whole time, within these, may be an outage and not a slow reply.
SILENCE_SECONDS = (4.0, 60.0)
# At output that the provider could not parse. It is up, so there is nothing to wait for.
MAX_MALFORMED_ATTEMPTS = 4

# Over all of a worker's calls. Encoding a request makes several copies of each byte.
FILE_BYTES_IN_FLIGHT = 64 * 1024 * 1024

ABORTS = Signal.CANCELLED | Signal.LOST | Signal.EVICTED


class ModelCaller:
    def __init__(self, database: Database, bus: Bus, settings: WorkerSettings) -> None:
        self._database, self._bus, self._settings = database, bus, settings
        self._breakers: defaultdict[str, Breaker] = defaultdict(Breaker)
        self._file_room = FairShare(FILE_BYTES_IN_FLIGHT)

    async def call(
        self, lease: Lease, journal: Journal, call: CallModel, state: RunState, context: RunContext, choices: int
    ) -> Step | None:
        """None if something came up before the call's turn did.

        `choices` is the number of models that the run may still take turns with: its slot and the fallbacks.
        """
        pacer, claim = call.model.pacer, lease.claim
        async with AsyncExitStack() as stack:
            sizes = {file.id: file.size for message in call.request.messages for file in message.attachments}
            if pacer.may_delay or sizes:
                await journal.flush()  # so that a crash in the wait is not charged as one in the call
            try:
                async with lease.until(ANY_SIGNAL, None):
                    if sizes:
                        await stack.enter_async_context(self._file_room.take(claim.workspace_id, sum(sizes.values())))
                        files = await read_bytes(self._database, claim.workspace_id, sizes)
                        call = replace(call, request=replace(call.request, files=files))
                    waiting = pacer.turn(self._database, claim.workspace_id, call.input_estimate)
                    turn = await stack.enter_async_context(waiting)
            except (TimeoutError, Unavailable):
                return None
            finally:
                journal.clock.turn_back_to(context.running_ms)
            if len(call.request.files) < len(sizes):  # an earlier turn has been erased, so the run must be read again
                await journal.hand_back()
                return None
            if not lease.fresh or not journal.covers(call.worst_case_usd):
                await journal.flush(call.worst_case_usd)
            if lease.signals or not lease.fresh or journal.has_mail:
                return None
            step = await self._attempt(lease, journal, call, state, context, choices, turn.progress)
            turn.tokens = step.tokens_in + step.tokens_out
        return step

    async def _attempt(
        self,
        lease: Lease,
        journal: Journal,
        call: CallModel,
        state: RunState,
        context: RunContext,
        choices: int,
        progress: Progress,
    ) -> Step:
        started = time.monotonic()
        streamed = lease.claim.deltas and call.purpose in ("turn", "wrap_up")
        live = (
            LiveText(self._bus, lease.claim.run_id, state.next_index, state.failed_attempts + 1) if streamed else None
        )
        step: Step
        async with in_background(live.keep_publishing()) if live else nullcontext():
            try:
                reply = await self._ask(lease, call, context, live, progress)
                step, bill = model_steps.completed(call, reply, state, context), call.worst_case.bill(reply.usage)
            except ModelFailure as failure:
                if failure.kind == "rate_limited":
                    call.model.pacer.narrow()
                bill = call.worst_case.bill_so_far(progress, maybe_billed=failure.maybe_billed)
                step = self._after_failure(call, failure, state, choices)
                journal.clock.turn_back_to(context.running_ms)
            except TimeoutError:
                evicted = lease.signals & ABORTS == Signal.EVICTED
                step = LostWorker() if evicted else model_steps.aborted(call, live.text if live else "")
                bill = call.worst_case.bill_so_far(progress)
        if live:
            await live.publish()
        return model_steps.billed(step, bill, round((time.monotonic() - started) * 1000))

    async def _ask(
        self, lease: Lease, call: CallModel, context: RunContext, live: LiveText | None, progress: Progress
    ) -> ModelReply:
        breaker, started, seconds = self._breakers[call.model.slot], time.monotonic(), context.ms_left / 1000
        with breaker.attempt(lease.claim.workspace_id, lease.claim.run_id):
            try:
                async with lease.until(ABORTS, seconds):
                    return await call.model.complete(call.request, live.add if live else None, progress)
            except TimeoutError:
                silent = not progress.streamed_bytes and breaker.last_reply_at < started
                if lease.signals & ABORTS or not silent or seconds < _silence_seconds(context):
                    raise
                message = (
                    f"{call.model.name} said nothing for {seconds:.0f} s, which was all the time that the run had."
                )
                raise ModelFailure("timeout", message, maybe_billed=True) from None

    def _after_failure(self, call: CallModel, failure: ModelFailure, state: RunState, choices: int) -> Step:
        attempt, attempts_allowed = state.failed_attempts + 1, self._settings.model_attempts
        if failure.kind == "context_window" and call.purpose != "groundedness":
            return model_steps.retried(failure, attempt, delay_ms=0)  # a compaction comes next
        if failure.kind == "malformed" and state.malformed_attempts + 1 < MAX_MALFORMED_ATTEMPTS:
            return model_steps.retried(failure, attempt, delay_ms=0)
        if not failure.transient or (attempts_allowed and attempt >= max(attempts_allowed, choices)):
            return model_steps.given_up(call, failure)
        if attempt % choices:
            return model_steps.retried(failure, attempt, delay_ms=0)  # the next fallback need not wait
        lost_seconds, asked_seconds = state.outage_ms / 1000, failure.retry_after_seconds or 0
        if lost_seconds + asked_seconds >= self._settings.model_outage_seconds:
            return model_steps.given_up(call, failure)
        ceiling = _within(lost_seconds / 10, BACKOFF_CEILING_SECONDS)
        backoff = min(FIRST_BACKOFF_SECONDS * 2 ** min(attempt // choices - 1, 16), ceiling)
        if failure.maybe_billed:
            steeper = FIRST_BACKOFF_SECONDS * 4 ** min(state.billed_attempts, 16)
            backoff = max(backoff, min(steeper, MAX_BILLED_BACKOFF_SECONDS))
        return model_steps.retried(failure, attempt, round(max(backoff * random.uniform(0.5, 1), asked_seconds) * 1000))


def _silence_seconds(context: RunContext) -> float:
    return _within(context.budgets.max_wall_clock_ms / 2000, SILENCE_SECONDS)


def _within(seconds: float, bounds: tuple[float, float]) -> float:
    return min(max(seconds, bounds[0]), bounds[1])
