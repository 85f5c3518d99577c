"""The worker's settings."""

from pydantic import Field

from ports_common.base.settings import ModelSettings, OutboundSettings, ServiceSettings


class WorkerSettings(ServiceSettings, ModelSettings, OutboundSettings):
    lease_seconds: float = Field(default=10, ge=0.5)
    # Runs in hand at once, beside a reserve. Most of them are waiting on a model, which costs only memory.
    worker_slots: int = Field(default=200, ge=1)
    # How long a run waits for its provider to come back and, if set, how many tries at one call it makes at most.
    model_outage_seconds: float = Field(default=3600, gt=0)
    model_attempts: int | None = Field(default=None, ge=1)
    # Puts prompts, answers and tools' input and output into traces.
    trace_content: bool = False
