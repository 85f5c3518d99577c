"""What the worker keeps in steps beyond their public output. These are stored, so a new field needs a default.

Whatever the harness tells the model is stored with the step that caused it. Providers sign their thinking over all
earlier messages, so a later release that reworded one would break the runs that are under way.
"""

from typing import Any, Literal

from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject

Budget = Literal["maxSteps", "maxTokens", "maxCostUsd", "maxWallClockMs"]

# Names of `retry` steps, beside RESUME_STEP, a guardrail's own name, and the tool's name in one with a call id.
MODEL_RETRY = "model_call"
WORKER_LOST = "worker_lost"
# The one guardrail whose failure concerns the task and not a draft.
INPUT_GUARDRAIL = "input"


class Record(Shape):
    def as_json(self) -> JsonObject:
        return self.model_dump(mode="json", exclude_none=True)


class ReportedUsage(Record):
    input_tokens: int
    output_tokens: int


class ReplyRecord(Record):
    """The `replay` of a turn or a wrap-up. Any other completed call has a HarnessRecord."""

    # The assistant's message, which goes back to the provider exactly as it is.
    message: dict[str, Any]
    prompt_hash: str
    provider_ids: tuple[str, ...] = ()
    # Absent if the provider reported none. A fork's copy has its token counts only here.
    usage: ReportedUsage | None = None
    # The budget that made this the last call, or lowered its `max_tokens`.
    budget: Budget | None = None


class HarnessRecord(Record):
    """The `replay` of a completed call that the harness made for itself."""

    # Of a compaction: what follows the task in the fresh history. Empty if its notes were not accepted.
    handover: str = ""


class ResultRecord(Record):
    """The `replay` of a tool call."""

    cites: bool | None = None
    # How much of the result the model is shown, when that is not all of it.
    shown_characters: int | None = None
    # What the model is told after the result.
    note: str | None = None


class RetryOutput(Record):
    """The output of a `retry` step."""

    reason: str
    message: str
    attempt: int | None = None
    delay_ms: int | None = None
    # Sent to the model as the next user message.
    correction: str | None = None


class Verdict(Record):
    """The output of a `guardrail` step. A flag is only recorded; a failure is corrected or ends the run."""

    verdict: Literal["pass", "flag", "fail"]
    reasons: tuple[str, ...] = ()
