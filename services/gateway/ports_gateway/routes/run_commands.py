"""Commands on runs, which admission carries out."""

from contextlib import suppress
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response, Security

from ports_common.auth.keys import Scope
from ports_common.base.errors import Refusal
from ports_common.base.wire import to_message
from ports_common.runs.requests import Decision, Fork, NewFeedback, NewRun
from ports_common.runs.shapes import Feedback, Run
from ports_gateway.access import Access, CanRun, CanWriteAgents, IsAdmin, workspace_key
from ports_gateway.json_bodies import JsonBody
from ports_gateway.parameters import ACCEPTED, API_PREFIX, IdempotencyKey, PathName, Wait
from ports_protos.v1 import admission_pb2 as pb
from ports_protos.v1 import runs_pb2

router = APIRouter(tags=["runs"])

CanDecide = Annotated[Access, Security(workspace_key, scopes=[Scope.AGENTS_RUN, Scope.APPROVALS_DECIDE])]


@router.post("/agents/{slug}/runs", status_code=202, responses=ACCEPTED)
async def create_agent_run(
    access: CanRun,
    slug: PathName,
    body: JsonBody[NewRun],
    response: Response,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Run:
    """Queue a run, or steer one. Once this has answered 202, the input cannot be lost.

    `wait` also needs the scope `runs:read`.
    """
    if wait:
        access.caller.require(Scope.RUNS_READ)
    request = to_message(
        pb.CreateRunRequest, body, agent=slug, idempotency_key=idempotency_key, tools=body.tools or None
    )
    run = await access.command(access.admission.CreateRun, request)
    if wait:
        # The run is queued, so its id must reach the caller whatever becomes of the wait.
        with suppress(Refusal):
            run = (await access.get_run(run.id, wait)).run
    return _accepted(run, response)


@router.post("/schedules/{name}/runs", status_code=202, responses=ACCEPTED, tags=["schedules"])
async def run_schedule(
    access: CanWriteAgents, name: PathName, response: Response, idempotency_key: IdempotencyKey = None
) -> Run:
    """Queue a schedule's run for this moment, even if it is paused. Its due times and its history stay as they are."""
    request = pb.RunScheduleRequest(schedule=name, idempotency_key=idempotency_key)
    return _accepted(await access.command(access.admission.RunSchedule, request), response)


@router.post("/runs/{id}/cancel")
async def cancel_run(access: CanRun, id: UUID) -> Run:
    """End a queued or suspended run at once, and a running one shortly. Harmless on an ended run."""
    request = pb.CancelRunRequest(run_id=str(id))
    return Run.of(await access.command(access.admission.CancelRun, request))


@router.post("/runs/{id}/approve")
async def resolve_approval(access: CanDecide, id: UUID, body: JsonBody[Decision]) -> Run:
    """Decide an approval, with the scope that the agent names. Once it is decided, 404 says how and by whom."""
    request = to_message(pb.ResolveApprovalRequest, body, run_id=id)
    return Run.of(await access.command(access.admission.ResolveApproval, request))


@router.post("/runs/{id}/feedback", status_code=201)
async def record_feedback(access: CanRun, id: UUID, body: JsonBody[NewFeedback]) -> Feedback:
    """Record a judgment of a run, or of one of its steps."""
    request = to_message(pb.RecordFeedbackRequest, body, run_id=id)
    return Feedback.of(await access.command(access.admission.RecordFeedback, request))


@router.post("/runs/{id}/resume", status_code=202, responses=ACCEPTED)
async def resume_run(access: CanRun, id: UUID, response: Response) -> Run:
    """Queue a failed or interrupted run again. It goes on from its last step, with what is left of its budgets."""
    request = pb.ResumeRunRequest(run_id=str(id))
    return _accepted(await access.command(access.admission.ResumeRun, request), response)


@router.post("/runs/{id}/fork", status_code=202, responses=ACCEPTED)
async def fork_run(
    access: CanRun, id: UUID, body: JsonBody[Fork], response: Response, idempotency_key: IdempotencyKey = None
) -> Run:
    """Queue a new run that starts with a copy of this one's first steps, which it neither repeats nor pays for."""
    request = to_message(pb.ForkRunRequest, body, run_id=id, idempotency_key=idempotency_key)
    return _accepted(await access.command(access.admission.ForkRun, request), response)


@router.delete("/runs/{id}", status_code=204)
async def delete_run(
    access: IsAdmin,
    id: UUID,
    with_cases: Annotated[
        bool, Query(alias="withCases", description="Also erase the golden cases made from it. Otherwise any is a 409.")
    ] = False,
) -> None:
    """Erase an ended run, with its forks and the notes that it saved. Its cost stays in the ledger."""
    await access.command(access.admission.DeleteRun, pb.DeleteRunRequest(run_id=str(id), with_cases=with_cases))


def _accepted(run: runs_pb2.Run, response: Response) -> Run:
    response.headers["Location"] = f"{API_PREFIX}/runs/{run.id}"
    return Run.of(run)
