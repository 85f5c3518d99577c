"""What the decision needs to know beside the steps: the run's rules, and how things stand at this moment."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ports_common.agents.config import AgentConfig, Budgets
from ports_models.model import Model
from ports_tools.tool import Effect, Tool
from ports_worker.loop.prompt import Prompt
from ports_worker.loop.state import Failure


@dataclass(frozen=True)
class RunSetup:
    """The prompt, and the model and tools behind it. `model` is a Failure when there is none to call."""

    prompt: Prompt
    model: Model | Failure
    tools: Mapping[str, Tool]
    # For an eval, in which no call may change anything or wait for a person.
    withholds_effects: bool = False

    def effect_of(self, tool_name: str) -> Effect | None:
        return self.tools[tool_name].effect if tool_name in self.tools else None

    def changes_something(self, tool_name: str) -> bool:
        return self.effect_of(tool_name) not in (None, Effect.READ_ONLY)


class RunContext(NamedTuple):
    config: AgentConfig
    budgets: Budgets
    setup: RunSetup
    capability_lock: Collection[str] | None = None
    running_ms: int = 0
    cancel_requested: bool = False
    # The call that changes something, was started and has no result.
    intent_call_id: str | None = None
    # Its workers have died too often in a row.
    given_up: bool = False
    # Its cost budget is only what was left of the monthly cap.
    lowered_by_cap: bool = False

    @property
    def ms_left(self) -> int:
        return self.budgets.max_wall_clock_ms - self.running_ms

    def is_like(self, earlier: "RunContext") -> bool:
        """Whether nothing has changed but the time, and that has not run out meanwhile. Then a decision stands."""
        return (self.ms_left > 0) == (earlier.ms_left > 0) and self == earlier._replace(running_ms=self.running_ms)
