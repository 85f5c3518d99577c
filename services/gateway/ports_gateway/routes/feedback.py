"""Reports on feedback, and the step from a correction to a golden case."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page
from ports_common.evals.golden import Promotion
from ports_common.runs.requests import MAX_INT32
from ports_gateway.access import Access, CanReadReports, CanWriteAgents
from ports_gateway.eval_shapes import FeedbackEntry, FeedbackSum, GoldenCase
from ports_gateway.json_bodies import JsonBody
from ports_gateway.parameters import Cursor, Filter, Limit, PathName
from ports_protos.v1 import evals_pb2
from ports_protos.v1 import reports_pb2 as pb

router = APIRouter(tags=["feedback"])


@router.get("/runs/{id}/feedback")
async def list_run_feedback(
    access: CanReadReports, id: UUID, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[FeedbackEntry]:
    """A run's feedback, newest first."""
    return await _list(access, pb.ListFeedbackRequest(run_id=str(id), limit=limit, cursor=cursor or ""))


@router.get("/feedback")
async def list_feedback(
    access: CanReadReports,
    agent: Filter = None,
    version: Annotated[int | None, Query(ge=1, le=MAX_INT32)] = None,
    kind: Filter = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[FeedbackEntry]:
    """The workspace's feedback, newest first."""
    request = pb.ListFeedbackRequest(agent=agent, version=version, kind=kind, limit=limit, cursor=cursor or "")
    return await _list(access, request)


@router.get("/agents/{slug}/feedback")
async def sum_feedback(
    access: CanReadReports, slug: PathName, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[FeedbackSum]:
    """How much feedback of each kind each version has, newest version first."""
    request = pb.SumFeedbackRequest(agent=slug, limit=limit, cursor=cursor or "")
    return FeedbackSum.page_of(await access.read(access.streamer.SumFeedback, request))


@router.post("/feedback/{id}/golden-case", status_code=201)
async def promote_correction(access: CanWriteAgents, id: UUID, body: JsonBody[Promotion]) -> GoldenCase:
    """Add a correction's task to a golden set. It needs `runs:read` too. Repeating it adds nothing."""
    request = evals_pb2.PromoteCorrectionRequest(
        feedback_id=str(id), set=body.set, name=body.name, expect_json=body.expect.stored() if body.expect else ""
    )
    return GoldenCase.of(await access.command(access.admission.PromoteCorrection, request))


async def _list(access: Access, request: pb.ListFeedbackRequest) -> Page[FeedbackEntry]:
    return FeedbackEntry.page_of(await access.read(access.streamer.ListFeedback, request))
