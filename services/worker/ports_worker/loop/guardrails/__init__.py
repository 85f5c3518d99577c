"""Checks before the model reads text and after it has answered. Each verdict is a `guardrail` step.

A check that the agent's config asks for records every verdict. One that is always on records only what it finds.
"""

from ports_common.agents.config import AgentConfig
from ports_common.runs.steps import Verdict
from ports_worker.loop.guardrails import injection
from ports_worker.loop.guardrails.citations import Citations
from ports_worker.loop.guardrails.completeness import Completeness
from ports_worker.loop.guardrails.guardrail import AnswerGuardrail, verdict_of
from ports_worker.loop.guardrails.output_schema import OutputSchema
from ports_worker.loop.state import INPUT_GUARDRAIL, MESSAGE_CALL_ID, RunState

# In this order. The groundedness judge, which needs a model call, comes after them all.
ANSWER_GUARDRAILS: tuple[AnswerGuardrail, ...] = (Completeness(), OutputSchema(), Citations())


def check_input(state: RunState, config: AgentConfig) -> tuple[Verdict, ...]:
    """A message that is too long for the agent never joins a run, so messages are only screened."""
    if not state.has_begun and (verdicts := check_task(state.task, config)):
        return verdicts
    if state.unread and not state.unread_flagged:
        return injection.screen("\n".join(message.words for message in state.unread), MESSAGE_CALL_ID)
    return ()


def check_task(task: str, config: AgentConfig) -> tuple[Verdict, ...]:
    steps = injection.screen(task)
    if limit := config.guardrails.input.max_characters:
        too_long = [f"The task has {len(task)} characters, and this agent takes {limit}."] if len(task) > limit else []
        return (verdict_of(INPUT_GUARDRAIL, too_long), *steps)
    return steps
