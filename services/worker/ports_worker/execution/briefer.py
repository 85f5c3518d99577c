"""Tells a run's model the time: after the task, and again with a result once that has gone stale."""

from datetime import UTC, datetime, timedelta

from ports_common.runs.briefing import compose_briefing, time_note
from ports_common.runs.steps import Reply, Step, ToolResult
from ports_worker.loop.tool_steps import with_note
from ports_worker.store.claims import Claim
from ports_worker.store.progress import StoredProgress

TIME_GOES_STALE = timedelta(minutes=5)


class Briefer:
    def __init__(self, claim: Claim, stored: StoredProgress) -> None:
        times = [step.told_at for step in stored.steps if isinstance(step, ToolResult) and step.told_at]
        self._told_at = max([claim.began_at, *times])
        # A reply that was written without a briefing is signed without one.
        self.briefing = claim.briefing or ""
        if claim.briefing is None and not any(isinstance(step, Reply) for step in stored.steps):
            self._told_at = datetime.now(UTC)
            self.briefing = compose_briefing(self._told_at, claim.context, claim.client_context, stored.notes)

    def with_the_time(self, step: Step) -> Step:
        if not isinstance(step, ToolResult) or (now := datetime.now(UTC)) - self._told_at < TIME_GOES_STALE:
            return step
        self._told_at = now
        return with_note(step, f"\n{time_note(now)}").model_copy(update={"told_at": now})
