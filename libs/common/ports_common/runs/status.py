"""Where a run stands."""

from enum import StrEnum
from uuid import UUID

from ports_common.base.errors import Refusal


class RunStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    BUDGET_EXCEEDED = "budget_exceeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


IN_PROGRESS = frozenset({RunStatus.QUEUED, RunStatus.RUNNING})
ACTIVE = IN_PROGRESS | {RunStatus.SUSPENDED}
ANSWERED = frozenset({RunStatus.SUCCEEDED, RunStatus.BUDGET_EXCEEDED})
RESUMABLE = frozenset({RunStatus.FAILED, RunStatus.INTERRUPTED})


def no_such_run(run_id: UUID) -> Refusal:
    """The same answer whether the run is missing, another workspace's or another subject's."""
    return Refusal("not_found", f"There is no run {run_id}.")
