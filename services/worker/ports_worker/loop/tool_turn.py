"""Works through the tool calls of one model turn, in order. Every call gets exactly one result."""

from itertools import islice, takewhile
from typing import cast

from ports_common.runs import ApprovalOutput, Step, StepStatus
from ports_common.text import JsonObject
from ports_tools.lock import allows
from ports_tools.tool import Effect
from ports_worker.loop.actions import Action, Append, RunTools, Suspend
from ports_worker.loop.situation import Situation
from ports_worker.loop.state import OpenCall, RunState
from ports_worker.loop.tool_steps import failed, resolved

MAX_PARALLEL_CALLS = 8
WITHHELD = (
    "This call was not executed: this run is an evaluation, in which tools that change something or need approval do"
    " not run. Do not call it again. Go on, and answer as you would have if it had succeeded."
)


def next_action(state: RunState, situation: Situation) -> Action:
    first = state.open_calls[0]
    if step := _result_without_running(first, situation):
        return Append((step,))
    gated = _is_gated(first, state, situation)
    changes_something = situation.equipment.tools[first.name].effect is not Effect.READ_ONLY
    if situation.equipment.withholds_effects and (gated or changes_something):
        return Append((failed(first, situation, WITHHELD, StepStatus.DENIED),))
    if gated:
        return Suspend(first, "review")
    if changes_something:
        return RunTools((first,))

    def can_overlap(call: OpenCall) -> bool:
        return (
            not _result_without_running(call, situation)
            and situation.equipment.tools[call.name].effect is Effect.READ_ONLY
            and not _is_gated(call, state, situation)
        )

    return RunTools((first, *takewhile(can_overlap, islice(state.open_calls, 1, MAX_PARALLEL_CALLS))))


def _result_without_running(call: OpenCall, situation: Situation) -> Step | None:
    offers, tool = situation.equipment.prompt.offers, situation.equipment.tools.get(call.name)
    if call.approval and call.approval.decision == "resolve":
        return resolved(call, situation, call.approval.output)
    if call.approval and call.approval.decision != "allow":
        return failed(call, situation, _denial(call.approval), StepStatus.DENIED)
    if call.cut_off:
        return failed(call, situation, "Your reply was cut off, so this call was not run. Send shorter arguments.")
    if call.name not in offers:
        return failed(call, situation, f"There is no such tool. The tools are: {', '.join(offers) or 'none'}.")
    if not allows(situation.capability_lock, offers[call.name].area):
        return failed(call, situation, "The agent's capability lock no longer allows this tool.", StepStatus.DENIED)
    if tool is None:
        return failed(call, situation, "This tool is no longer available.")
    if not isinstance(call.arguments, dict):
        return failed(call, situation, "The arguments are not a valid JSON object.")
    if problem := tool.problem_with(call.arguments):
        return failed(call, situation, f"Invalid arguments: {problem}")
    return None


def _is_gated(call: OpenCall, state: RunState, situation: Situation) -> bool:
    return call.approval is None and (
        call.name in state.distrusted
        or situation.config.gates(call.name)
        or situation.config.gates(situation.equipment.prompt.offers[call.name].config_name)
        or situation.equipment.tools[call.name].needs_approval(cast(JsonObject, call.arguments))
    )


def _denial(approval: ApprovalOutput) -> str:
    who = "Nobody approved it in time" if approval.decision == "expire" else "A reviewer denied it"
    if approval.reason == "outcome_unknown":
        text = f"This call was interrupted and may have taken effect. Running it again needed approval. {who}."
    else:
        text = f"This call was not run. {who}."
    return f"{text} Their note: {approval.note}" if approval.note else text
