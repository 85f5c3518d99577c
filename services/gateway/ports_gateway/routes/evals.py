"""Evals, which admission runs and the streamer reports on."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query, Response

from ports_common.base.errors import Refusal
from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page
from ports_common.base.wire import to_message
from ports_common.evals.golden import NewEval
from ports_gateway.access import Access, CanReadReports, CanWriteAgents
from ports_gateway.eval_shapes import Eval, EvalCase
from ports_gateway.json_bodies import JsonBody
from ports_gateway.parameters import ACCEPTED, API_PREFIX, Cursor, Filter, IdempotencyKey, Limit
from ports_gateway.store import golden_sets
from ports_protos.v1 import evals_pb2 as pb

router = APIRouter(prefix="/evals", tags=["evals"])


@router.post("", status_code=202, responses=ACCEPTED)
async def create_eval(
    access: CanWriteAgents, body: JsonBody[NewEval], response: Response, idempotency_key: IdempotencyKey = None
) -> Eval:
    """Run every case of a set on each version, under the workspace's caps and without side effects."""
    await _check_judge(access, body)
    request = to_message(pb.CreateEvalRequest, body, idempotency_key=idempotency_key)
    created = await access.command(access.admission.CreateEval, request)
    response.headers["Location"] = f"{API_PREFIX}/evals/{created.id}"
    return Eval.of(created)


@router.get("")
async def list_evals(
    access: CanReadReports,
    agent: Filter = None,
    set: Filter = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Eval]:
    """Evals, newest first."""
    request = pb.ListEvalsRequest(agent=agent, set=set, limit=limit, cursor=cursor or "")
    return Eval.page_of(await access.read(access.streamer.ListEvals, request))


@router.get("/{id}")
async def get_eval(access: CanReadReports, id: UUID) -> Eval:
    """An eval's progress, with each version's pass rate, cost and latency so far."""
    return Eval.of(await access.read(access.streamer.GetEval, pb.GetEvalRequest(eval_id=str(id))))


@router.get("/{id}/cases")
async def list_eval_cases(
    access: CanReadReports,
    id: UUID,
    changed: Annotated[bool, Query(description="Only those that regressed or improved on some version.")] = False,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[EvalCase]:
    """An eval's cases in the set's order, each with its result on every version."""
    request = pb.ListEvalCasesRequest(eval_id=str(id), changed=changed, limit=limit, cursor=cursor or "")
    return EvalCase.page_of(await access.read(access.streamer.ListEvalCases, request))


@router.post("/{id}/cancel")
async def cancel_eval(access: CanWriteAgents, id: UUID) -> Eval:
    """Skip the cases that have not started and cancel the runs that have. It ends shortly. Harmless on an ended one."""
    return Eval.of(await access.command(access.admission.CancelEval, pb.CancelEvalRequest(eval_id=str(id))))


async def _check_judge(access: Access, new: NewEval) -> None:
    """Before any run is paid for. The default slot need not exist unless a case has a rubric."""
    slots = access.backend.model_slots
    if new.judge_slot in slots:
        return
    async with access.transaction(read_only=True) as connection:
        needed = "judge_slot" in new.model_fields_set or await golden_sets.has_rubric(connection, new.set)
    if needed:
        known = ", ".join(sorted(slots))
        raise Refusal("invalid_request", f"judgeSlot: there is no slot {new.judge_slot!r}; use one of {known}")
