"""Steps for tests that write to the log without running an agent."""

from ports_common.runs.conversation import AssistantMessage
from ports_common.runs.steps import ModelOutput, Reply


def reply_step(name, **columns):
    output, message = ModelOutput(purpose="turn", text="Yes."), AssistantMessage(("Yes.",), {})
    return Reply(name=name, output=output, message=message, prompt_hash="", **columns)
