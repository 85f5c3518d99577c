"""What every guardrail on the answer looks like."""

from collections.abc import Sequence
from typing import Protocol

from ports_common.agents.config import AgentConfig
from ports_common.runs.steps import Verdict
from ports_worker.loop.state import Draft, RunState


class AnswerGuardrail(Protocol):
    name: str
    # The run's error code when the retries are used up.
    failure_code: str

    def applies(self, draft: Draft, state: RunState, config: AgentConfig) -> bool: ...

    def check(self, draft: Draft, state: RunState, config: AgentConfig) -> Verdict:
        """Deterministic. It runs in a thread, so it may take a moment."""

    def max_retries(self, config: AgentConfig) -> int: ...

    def advice(self, state: RunState) -> str:
        """What the model is told to do, after the reasons for a failure."""


def verdict_of(guardrail: str, problems: Sequence[str]) -> Verdict:
    return Verdict(name=guardrail, verdict="fail" if problems else "pass", reasons=tuple(problems))
