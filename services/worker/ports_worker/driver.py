"""Drives one claimed run: decide, perform, commit, fold, until the run ends or leaves this worker."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ports_common.agent_config import Area
from ports_common.bus import Bus
from ports_common.database import Database
from ports_common.logs import current_run
from ports_common.runs import Step, StepKind, StepStatus
from ports_tools.memory import memory_save
from ports_tools.tool import Effect
from ports_worker import observations
from ports_worker.guardrails import injection
from ports_worker.guardrails.guardrail import verdict_step
from ports_worker.journal import NOTHING, Journal
from ports_worker.leases import ANY_SIGNAL, Lease, Signal
from ports_worker.loop import model_steps, tool_steps
from ports_worker.loop.actions import Action, Append, CallModel, CheckAnswer, Finish, RunTools, Suspend
from ports_worker.loop.decision import INTERRUPTED, MAX_CRASHES, decide
from ports_worker.loop.situation import Equipment, Situation
from ports_worker.loop.state import Failure, OpenCall, RunState, result_text
from ports_worker.loop.tool_turn import MAX_PARALLEL_CALLS
from ports_worker.model_calls import ModelCaller
from ports_worker.outages import OUTAGE_RETRY_SECONDS, outlast_outage
from ports_worker.outfitter import Outfitter, unequipped
from ports_worker.store.past import read_past
from ports_worker.tool_calls import Outcome, ToolCaller

log = logging.getLogger(__name__)

# A longer wait before a model call is spent in the queue, where it takes no slot.
MAX_PAUSE_MS = 2000
# Of a read-only tool that loses Postgres, although the run's own writes reach it in between.
MAX_OUTAGES_PER_CALL = 3
_FAILED_BY_ITSELF = Outcome(StepStatus.ERROR, "The tool failed each time that it used Ports' database.", 0)


@dataclass(frozen=True)
class Workshop:
    """What all of a worker's runs share."""

    database: Database
    bus: Bus
    outfitter: Outfitter
    models: ModelCaller
    tools: ToolCaller
    trace_content: bool

    async def drive(self, lease: Lease) -> None:
        current_run.set(lease.claim.run_id)
        try:
            with observations.holding(lease.claim):
                await (await Driver.load(self, lease)).run()
        except Exception:
            # Letting the lease lapse treats a fault like any other crash, with its charges, gates and limit.
            log.exception("the run's driver failed")
            if lease.claim.crashes >= MAX_CRASHES:
                await Journal(self.database, self.bus, lease).finish(INTERRUPTED)


class Driver:
    def __init__(
        self, workshop: Workshop, lease: Lease, journal: Journal, state: RunState, choices: list[Equipment]
    ) -> None:
        self._workshop, self._lease, self._journal, self._state = workshop, lease, journal, state
        self._claim = lease.claim
        self._config = lease.claim.config
        # Until the first reply freezes one of them, failed attempts take turns among the slot and its fallbacks.
        self._choices = choices
        self._frozen = lease.claim.prompt_hash is not None
        # The number of steps at which each was last done.
        self._backed_off_at = self._refreshed_at = state.next_index
        self._outages: Counter[str] = Counter()

    @classmethod
    async def load(cls, workshop: Workshop, lease: Lease) -> "Driver":
        claim, journal = lease.claim, Journal(workshop.database, workshop.bus, lease)
        past = await outlast_outage(lambda: read_past(workshop.database, claim))
        journal.clock.turn_back_to(claim.running_ms)
        state = RunState(claim.input, past.thread)
        for step in past.steps:
            state.apply(step)
        # Listing a server's tools can be slow. It is cut short unless a bill or a call's result depends on it.
        needed = past.prompt is not None or claim.bill_in_doubt
        try:
            async with lease.until(Signal.LOST if needed else ANY_SIGNAL, None):
                choices = await workshop.outfitter.equip(claim, past.prompt, journal.clock)
        except TimeoutError:
            choices = unequipped(Failure("interrupted", "The run was stopped before its tools had been listed."))
        return cls(workshop, lease, journal, state, choices)

    async def run(self) -> None:
        if self._claim.bill_in_doubt:
            self._charge_the_lost_call()
        while Signal.LOST not in self._lease.signals:
            await self._refresh_servers()
            situation = self._situation()
            action = decide(self._state, situation)
            if Signal.DRAINING in self._lease.signals and self._needs_equipment(action, situation):
                await self._journal.hand_back()
            elif isinstance(action, CallModel | RunTools) and self._owes_a_wait:
                await self._back_off(situation)
            elif isinstance(action, CallModel | RunTools) and (self._journal.staged or not self._lease.fresh):
                # No effect starts on an uncommitted step or a stale lease. If the write brings news, decide again.
                await self._journal.flush(action.worst_case_usd if isinstance(action, CallModel) else NOTHING)
                if not self._lease.signals and self._lease.fresh and (now := self._situation()).is_like(situation):
                    await self._perform(action, now)
            else:
                await self._perform(action, situation)

    @property
    def _owes_a_wait(self) -> bool:
        return bool(self._state.retry_delay_ms) and self._backed_off_at != self._state.next_index

    async def _back_off(self, situation: Situation) -> None:
        delay_ms, self._backed_off_at, self._refreshed_at = self._state.retry_delay_ms, self._state.next_index, -1
        if delay_ms > MAX_PAUSE_MS:
            return await self._journal.hand_back(delay_ms)
        await self._journal.flush()
        return await self._pause(delay_ms / 1000, situation)

    async def _refresh_servers(self) -> None:
        """A server that has been changed or deleted gets no further call on its old terms."""
        state, equipment = self._state, self._equipment
        offers = (equipment.prompt.offers.get(call.name) for call in islice(state.open_calls, MAX_PARALLEL_CALLS))
        if self._refreshed_at != state.next_index and any(offer and offer.area is Area.EXTERNAL for offer in offers):
            self._refreshed_at = state.next_index
            running_ms = self._journal.clock.running_ms
            self._choices = [await self._workshop.outfitter.refresh(self._claim, equipment)]
            self._journal.clock.turn_back_to(running_ms)

    async def _perform(self, action: Action, situation: Situation) -> None:
        match action:
            case CallModel():
                await self._call_model(action, situation)
            case RunTools():
                await self._run_tools(action, situation)
            case CheckAnswer(guardrail):
                assert self._state.draft
                verdict = await asyncio.to_thread(guardrail.check, self._state.draft, self._state, self._config)
                self._append(verdict_step(guardrail.name, verdict))
            case Append(steps):
                self._append(*steps)
            case Suspend(call):
                await self._journal.suspend(action, situation.equipment.prompt.offers[call.name].input_schema)
            case Finish():
                await self._journal.finish(action)

    async def _call_model(self, call: CallModel, situation: Situation) -> None:
        models, choices = self._workshop.models, len(self._choices)
        with observations.model_span(call) as span:
            step = await models.call(self._lease, self._journal, call, self._state, situation, choices)
            if step is None:
                return await self._pause(OUTAGE_RETRY_SECONDS, situation)
            observations.describe_model_call(span, call, step, with_content=self._workshop.trace_content)
        if step.kind == StepKind.MODEL_CALL and step.status == StepStatus.OK and not self._frozen:
            self._frozen, self._choices = True, [situation.equipment]
            self._journal.freeze(situation.equipment.prompt)
        return self._append(step)

    async def _run_tools(self, action: RunTools, situation: Situation) -> None:
        equipment, first = situation.equipment, action.calls[0]
        if equipment.changes_something(first.name) and not await self._commit_intent(first, situation):
            return
        running = [self._call_tool(call, situation) for call in action.calls]
        outcomes = await asyncio.gather(*running) if len(running) > 1 else [await running[0]]
        for call, found in zip(action.calls, outcomes, strict=True):
            outcome = found or (_FAILED_BY_ITSELF if self._outages[call.id] >= MAX_OUTAGES_PER_CALL else None)
            # A built-in tool that met the run's deadline while Postgres was away has not had its chance.
            if outcome is None or (outcome.status == StepStatus.CANCELLED and self._postgres_is_away):
                self._refreshed_at = -1
                self._outages[call.id] += 1
                await self._pause(OUTAGE_RETRY_SECONDS, situation)
                await self._journal.flush()  # which lasts for as long as any outage does
                return
            if outcome.status is None:
                # Any other call meets its open intent, just as after a crash.
                if equipment.effect_of(call.name) is Effect.IDEMPOTENT:
                    self._append(tool_steps.retried(call, str(outcome.output))._replace(latency_ms=outcome.latency_ms))
                return
            if outcome.status == StepStatus.OK:
                step = tool_steps.succeeded(call, self._state, situation, outcome.output)
            else:
                step = tool_steps.failed(call, situation, str(outcome.output), outcome.status)
            flags = injection.screen(result_text(step.output), call.id)
            self._append(step._replace(latency_ms=outcome.latency_ms), *flags)

    async def _call_tool(self, call: OpenCall, situation: Situation) -> Outcome | None:
        workshop, tool = self._workshop, situation.equipment.tools[call.name]
        with observations.tool_span(call) as span:
            outcome = await workshop.tools.call(self._lease, tool, call, situation.ms_left / 1000)
            status, output = (outcome.status, outcome.output) if outcome else (None, None)
            observations.describe_tool_call(span, call, status, output, with_content=workshop.trace_content)
        return outcome

    async def _commit_intent(self, call: OpenCall, situation: Situation) -> bool:
        """True once the intent is durable and the lease is fresh, which after a freeze it may no longer be."""
        # A note saved twice harms nobody, and a restore takes it back along with the run.
        harmless = situation.equipment.tools[call.name] is memory_save
        if reason := await self._journal.open_intent(call, harmless=harmless):
            await self._perform(Suspend(call, reason), situation)
        if self._journal.intent_call_id != call.id:
            return False
        while not self._lease.fresh and Signal.LOST not in self._lease.signals:
            await self._journal.flush()
        return Signal.LOST not in self._lease.signals

    def _charge_the_lost_call(self) -> None:
        """The dead worker had this same state, so any model call that it had in flight is the one that is next."""
        situation = self._situation()._replace(
            cancel_requested=False, given_up=False, running_ms=self._claim.running_ms
        )
        action = decide(self._state, situation)
        if isinstance(action, CallModel):
            self._append(model_steps.lost(action))
        elif self._needs_equipment(action, situation) and isinstance(action, Finish):
            # Without the model there is no telling what a first call was, and only the budget bounds it.
            left = max(self._claim.budgets.max_cost_usd - self._state.cost_usd, NOTHING)
            self._append(model_steps.lost_worker()._replace(cost_usd=self._claim.at_risk_usd or left))

    @staticmethod
    def _needs_equipment(action: Action, situation: Situation) -> bool:
        """Whether this is an effect, or the failure that stands in for a model call when there is no model."""
        if isinstance(action, Finish):
            return action.failure is situation.equipment.model
        return isinstance(action, CallModel | RunTools)

    @property
    def _equipment(self) -> Equipment:
        return self._choices[self._state.failed_attempts % len(self._choices)]

    def _situation(self) -> Situation:
        return Situation(
            config=self._config,
            budgets=self._claim.budgets,
            equipment=self._equipment,
            capability_lock=self._journal.capability_lock,
            running_ms=self._journal.clock.running_ms,
            cancel_requested=Signal.CANCELLED in self._lease.signals,
            intent_call_id=self._journal.intent_call_id,
            given_up=self._claim.crashes >= MAX_CRASHES,
            lowered_by_cap=self._claim.lowered_by_cap,
        )

    def _append(self, *steps: Step) -> None:
        observations.count_steps(steps, self._equipment.prompt.model)
        for step in steps:
            self._state.apply(step)
            self._journal.stage(step)

    @property
    def _postgres_is_away(self) -> bool:
        return self._lease.out_of_touch and not self._lease.signals

    async def _pause(self, seconds: float, since: Situation) -> None:
        """Neither the wait nor what led to it counts as the run's time."""
        with suppress(TimeoutError):
            async with self._lease.until(ANY_SIGNAL, None):
                await asyncio.sleep(seconds)
        self._journal.clock.turn_back_to(since.running_ms)
