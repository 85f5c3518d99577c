"""The frames of a stream, made from what their reader may see of a run and its steps."""

from ports_common.auth.callers import Caller
from ports_common.base.wire import fields_of, to_message
from ports_common.runs.shapes import Run
from ports_common.runs.status import ANSWERED, RunStatus
from ports_common.runs.steps import TOOL_KINDS, MessageOutput, ModelOutput, StepKind
from ports_common.runs.views import run_message, step_message
from ports_protos.v1 import runs_pb2
from ports_protos.v1 import streamer_pb2 as pb


def step_frame(step: runs_pb2.Step, caller: Caller) -> pb.Frame | None:
    shown = step_message(step, caller)
    if step.kind in TOOL_KINDS:
        return pb.Frame(tool_call=to_message(pb.ToolCallFrame, shown))
    if step.kind == StepKind.MODEL_CALL:
        output = ModelOutput.model_validate_json(shown.output_json)
        return pb.Frame(model_call=to_message(pb.ModelCallFrame, shown, **fields_of(output)))
    if step.kind == StepKind.MESSAGE:
        return pb.Frame(
            message=to_message(pb.MessageFrame, MessageOutput.model_validate_json(shown.output_json), index=step.index)
        )
    return None


def closing_frame(run: Run, caller: Caller) -> pb.Frame:
    shown = run_message(run, caller)
    if run.status == RunStatus.SUSPENDED:
        if any(wait.kind in ("question", "event") or wait.run_by == "user" for wait in run.waits):
            return pb.Frame(waiting=pb.WaitingFrame(waits=shown.waits))
        return pb.Frame(suspended=shown.pending_approval)
    if run.status in ANSWERED:
        return pb.Frame(final=to_message(pb.FinalFrame, shown))
    return pb.Frame(error=to_message(pb.ErrorFrame, shown, **fields_of(shown.error)))
