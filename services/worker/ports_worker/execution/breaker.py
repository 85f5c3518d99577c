"""Stops calling a slot whose provider is down, except for one call at a time that probes it.

Each workspace has a breaker of its own on each slot. So each pays for its own probes, and requests that only one
workspace's runs get wrong hold up no other. A reply to any workspace closes them all.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from ports_models.calls import ModelFailure

# Fewer could be runs whose own requests are at fault.
FAILED_RUNS_TO_OPEN = 3
PROBE_SECONDS = 1.0
# A probe that fails and may be billed doubles the wait for the next, up to this.
MAX_PROBE_SECONDS = 300.0


@dataclass
class _Outage:
    failed_runs: set[UUID] = field(default_factory=set)
    cause: str = ""
    probing: bool = False
    pause_seconds: float = PROBE_SECONDS
    probe_at: float = 0

    @property
    def confirmed(self) -> bool:
        return len(self.failed_runs) >= FAILED_RUNS_TO_OPEN


class Breaker:
    """Of one slot, on one worker."""

    def __init__(self) -> None:
        self._outages: defaultdict[UUID, _Outage] = defaultdict(_Outage)
        self.last_reply_at = 0.0

    @contextmanager
    def attempt(self, workspace_id: UUID, run_id: UUID) -> Iterator[None]:
        """Raises a ModelFailure that costs nothing, instead of entering the block, while the breaker is open."""
        outage = self._outages.get(workspace_id)
        probed = outage if outage and outage.confirmed else None
        if probed:
            if probed.probing or time.monotonic() < probed.probe_at:
                message = f"Not sent, because other calls are failing. {probed.cause}"
                raise ModelFailure("unavailable", message, maybe_billed=False)
            probed.probing = True
        try:
            yield
        except ModelFailure as failure:
            if failure.kind in ("unavailable", "timeout"):
                self._note_failure(self._outages[workspace_id], run_id, failure, was_probe=bool(probed))
            raise
        else:
            self._outages.clear()
            self.last_reply_at = time.monotonic()
        finally:
            if probed:
                probed.probing = False

    @staticmethod
    def _note_failure(outage: _Outage, run_id: UUID, failure: ModelFailure, *, was_probe: bool) -> None:
        if was_probe:
            longer = min(2 * outage.pause_seconds, MAX_PROBE_SECONDS)
            outage.pause_seconds = longer if failure.maybe_billed else PROBE_SECONDS
        elif not outage.confirmed:
            outage.failed_runs.add(run_id)
        outage.cause, outage.probe_at = str(failure), time.monotonic() + outage.pause_seconds
