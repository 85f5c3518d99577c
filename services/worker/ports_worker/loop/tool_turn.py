"""Works through the tool calls of one model turn, in order. Every call gets exactly one result."""

from itertools import islice, takewhile
from typing import cast

from ports_common.base.text import JsonObject
from ports_common.runs.status import RunStatus
from ports_common.runs.steps import ApprovalOutput, Step, StepStatus
from ports_tools.lock import allows
from ports_tools.tool import Effect
from ports_worker.loop import tool_steps
from ports_worker.loop.actions import Action, Append, Finish, RunTools, Suspend
from ports_worker.loop.context import RunContext
from ports_worker.loop.prompt import READ_RESULT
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


def after_unknown_outcome(call: OpenCall, context: RunContext) -> Action:
    """The call was started, and nothing says how it ended."""
    if context.setup.effect_of(call.name) is Effect.IDEMPOTENT:
        return Append((tool_steps.retried(call, "The call was interrupted."),))
    return Suspend(call, "outcome_unknown")


def next_action(state: RunState, context: RunContext) -> Action:
    first, setup = state.open_calls[0], context.setup
    if first.attempts >= MAX_ATTEMPTS or (first.attempts and setup.effect_of(first.name) is not Effect.IDEMPOTENT):
        return Suspend(first, "outcome_unknown")
    if first.name == READ_RESULT.name and setup.prompt.pages_results and first.place < MAX_CALLS_PER_REPLY:
        return Append((tool_steps.page(first, state, context),))
    if step := _result_without_running(first, context):
        return Append((step,))
    needs_approval, changes_something = _needs_approval(first, context), setup.changes_something(first.name)
    if setup.withholds_effects and (needs_approval or changes_something):
        return Append((not_run(first, context, WITHHELD, StepStatus.DENIED),))
    if needs_approval:
        return Suspend(first, "review")
    if fault := setup.tools[first.name].unusable:
        # No result stands in for the call, so a resume makes it, on the approval that it has.
        return Finish(RunStatus.FAILED, Failure("tool_server_unavailable", fault))
    if changes_something or context.ms_left <= 0:
        return RunTools((first,))

    def can_overlap(call: OpenCall) -> bool:
        return (
            not _result_without_running(call, context)
            and context.setup.tools[call.name].effect is Effect.READ_ONLY
            and not context.setup.tools[call.name].unusable
            and not _needs_approval(call, context)
        )

    return RunTools((first, *takewhile(can_overlap, islice(state.open_calls, 1, MAX_PARALLEL_CALLS))))


def _result_without_running(call: OpenCall, context: RunContext) -> Step | None:
    offers, tool = context.setup.prompt.offers, context.setup.tools.get(call.name)
    if call.approval and call.approval.decision == "resolve":
        return tool_steps.resolved(call, context, call.approval.output)
    if call.approval and call.approval.decision != "allow":
        return not_run(call, context, _denial(call.approval), StepStatus.DENIED)
    if call.cut_off:
        return not_run(call, context, "Your reply was cut off, so this call was not run. Send shorter arguments.")
    if call.duplicate and not call.approval and context.setup.changes_something(call.name):
        return not_run(call, context, DUPLICATE)
    if call.place >= MAX_CALLS_PER_REPLY and not call.approval:
        return not_run(call, context, f"This call was not run: one reply may make {MAX_CALLS_PER_REPLY} calls.")
    if call.name not in offers:
        return not_run(call, context, f"There is no such tool. The tools are: {', '.join(offers) or 'none'}.")
    if not allows(context.capability_lock, offers[call.name].area):
        return not_run(call, context, "The agent's capability lock no longer allows this tool.", StepStatus.DENIED)
    if tool is None:
        return not_run(call, context, "This tool is no longer available.")
    if not isinstance(call.arguments, dict):
        return not_run(call, context, "The arguments are not a valid JSON object.")
    if problem := tool.problem_with(call.arguments):
        return not_run(call, context, f"Invalid arguments: {problem}")
    return None


def _needs_approval(call: OpenCall, context: RunContext) -> bool:
    return call.approval is None and (
        context.config.needs_approval(call.name)
        or context.config.needs_approval(context.setup.prompt.offers[call.name].config_name)
        or context.setup.tools[call.name].needs_approval(cast(JsonObject, call.arguments))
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
