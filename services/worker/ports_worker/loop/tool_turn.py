"""Works through the tool calls of one model turn, in order. Every call gets exactly one result."""

from itertools import islice, takewhile
from typing import cast

from ports_common.runs import ApprovalOutput, RunStatus, Step, StepStatus
from ports_common.text import JsonObject
from ports_tools.lock import allows
from ports_tools.tool import Effect
from ports_worker.loop import tool_steps
from ports_worker.loop.actions import Action, Append, Finish, RunTools, Suspend
from ports_worker.loop.prompt import READ_RESULT
from ports_worker.loop.situation import Situation
from ports_worker.loop.state import Failure, OpenCall, RunState
from ports_worker.loop.tool_steps import not_run

MAX_PARALLEL_CALLS = 8
MAX_CALLS_PER_REPLY = 100
# At an idempotent call whose outcome stays unknown. Then a person is asked.
MAX_ATTEMPTS = 3
DUPLICATE = "This call was not run: it is identical to an earlier one in the same reply, whose result stands for both."
WITHHELD = (
    "This call was not executed: this run is an evaluation, in which tools that change something or need approval do"
    " not run. Do not call it again. Go on, and answer as you would have if it had succeeded."
)


def after_unknown_outcome(call: OpenCall, situation: Situation) -> Action:
    """The call was started, and nothing says how it ended."""
    if situation.equipment.effect_of(call.name) is Effect.IDEMPOTENT:
        return Append((tool_steps.retried(call, "The call was interrupted."),))
    return Suspend(call, "outcome_unknown")


def next_action(state: RunState, situation: Situation) -> Action:
    first, equipment = state.open_calls[0], situation.equipment
    if first.attempts >= MAX_ATTEMPTS or (first.attempts and equipment.effect_of(first.name) is not Effect.IDEMPOTENT):
        return Suspend(first, "outcome_unknown")
    if first.name == READ_RESULT.name and equipment.prompt.pages_results and first.place < MAX_CALLS_PER_REPLY:
        return Append((tool_steps.page(first, state, situation),))
    if step := _result_without_running(first, situation):
        return Append((step,))
    gated, changes_something = _is_gated(first, situation), equipment.changes_something(first.name)
    if equipment.withholds_effects and (gated or changes_something):
        return Append((not_run(first, situation, WITHHELD, StepStatus.DENIED),))
    if gated:
        return Suspend(first, "review")
    if fault := equipment.tools[first.name].unusable:
        # No result stands in for the call, so a resume makes it, on the approval that it has.
        return Finish(RunStatus.FAILED, Failure("tool_server_unavailable", fault))
    if changes_something or situation.ms_left <= 0:
        return RunTools((first,))

    def can_overlap(call: OpenCall) -> bool:
        return (
            not _result_without_running(call, situation)
            and situation.equipment.tools[call.name].effect is Effect.READ_ONLY
            and not situation.equipment.tools[call.name].unusable
            and not _is_gated(call, situation)
        )

    return RunTools((first, *takewhile(can_overlap, islice(state.open_calls, 1, MAX_PARALLEL_CALLS))))


def _result_without_running(call: OpenCall, situation: Situation) -> Step | None:
    offers, tool = situation.equipment.prompt.offers, situation.equipment.tools.get(call.name)
    if call.approval and call.approval.decision == "resolve":
        return tool_steps.resolved(call, situation, call.approval.output)
    if call.approval and call.approval.decision != "allow":
        return not_run(call, situation, _denial(call.approval), StepStatus.DENIED)
    if call.cut_off:
        return not_run(call, situation, "Your reply was cut off, so this call was not run. Send shorter arguments.")
    if call.duplicate and not call.approval and situation.equipment.changes_something(call.name):
        return not_run(call, situation, DUPLICATE)
    if call.place >= MAX_CALLS_PER_REPLY and not call.approval:
        return not_run(call, situation, f"This call was not run: one reply may make {MAX_CALLS_PER_REPLY} calls.")
    if call.name not in offers:
        return not_run(call, situation, f"There is no such tool. The tools are: {', '.join(offers) or 'none'}.")
    if not allows(situation.capability_lock, offers[call.name].area):
        return not_run(call, situation, "The agent's capability lock no longer allows this tool.", StepStatus.DENIED)
    if tool is None:
        return not_run(call, situation, "This tool is no longer available.")
    if not isinstance(call.arguments, dict):
        return not_run(call, situation, "The arguments are not a valid JSON object.")
    if problem := tool.problem_with(call.arguments):
        return not_run(call, situation, f"Invalid arguments: {problem}")
    return None


def _is_gated(call: OpenCall, situation: Situation) -> bool:
    return call.approval is None and (
        situation.config.gates(call.name)
        or situation.config.gates(situation.equipment.prompt.offers[call.name].config_name)
        or situation.equipment.tools[call.name].needs_approval(cast(JsonObject, call.arguments))
    )


def _denial(approval: ApprovalOutput) -> str:
    who = "Nobody approved it in time" if approval.decision == "expire" else "A reviewer denied it"
    if approval.reason == "outcome_unknown":
        text = f"Running it again needed approval. {who}."
    elif approval.reason == "repeat":
        text = f"This call was not run. It needed approval, because it may repeat one that was made elsewhere. {who}."
    else:
        text = f"This call was not run. {who}."
    return f"{text} Their note: {approval.note}" if approval.note else text
