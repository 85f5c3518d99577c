"""Where a run stands, and what it may do."""

from enum import StrEnum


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


class Policy(StrEnum):
    """What a run may do to the world. A fork has its source's."""

    LIVE = "live"
    # It makes no call that changes something or waits for a person, reads no notes, and causes no webhook event.
    EVAL = "eval"
