"""Steps for tests that write to the log without running an agent."""

from ports_common.runs.conversation import AssistantMessage
from ports_common.runs.steps import ModelOutput, Reply
from ports_worker.store.writes import WaitRecord


def reply_step(name, **columns):
    output, message = ModelOutput(purpose="turn", text="Yes."), AssistantMessage(("Yes.",), {})
    return Reply(name=name, output=output, message=message, prompt_hash="", **columns)


def approval_of(call_id="0-0"):
    """A wait for a person, as a worker asks for it."""
    return WaitRecord(
        call_id, "refund", "{}", reason="review", input_schema="{}", changes_something=False, visible=False
    )
