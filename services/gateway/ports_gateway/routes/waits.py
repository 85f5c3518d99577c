"""What runs wait for: listing it, answering it, and claiming the calls of served tools."""

import asyncio
import time
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Path, Query, Request, Security

from ports_common.auth.keys import Scope
from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page
from ports_common.base.shapes import Shape
from ports_common.base.text import dump_json
from ports_common.base.wire import to_message
from ports_common.runs.requests import Answer, ClaimRequest, NewEvent
from ports_common.runs.shapes import ClaimedWait, Run, Wait
from ports_gateway.access import Access, CanReadRuns, CanRun, workspace_key
from ports_gateway.json_bodies import JsonBody
from ports_gateway.parameters import AnyOf, Cursor, Filter, IdempotencyKey, Limit, split_commas
from ports_protos.v1 import admission_pb2 as pb
from ports_protos.v1 import streamer_pb2

router = APIRouter(tags=["waits"])

CanAnswer = Annotated[Access, Security(workspace_key, scopes=[Scope.AGENTS_RUN, Scope.TOOLS_SERVE])]
CanServe = Annotated[Access, Security(workspace_key, scopes=[Scope.TOOLS_SERVE])]

# A gateway that is stopping cannot cut a claim short, which might lose a call that it had taken. So it asks in pieces.
CLAIM_PIECE_SECONDS = 2.0


class Claimed(Shape):
    items: list[ClaimedWait]


@router.get("/waits")
async def list_waits(
    access: CanReadRuns,
    kind: AnyOf = None,
    agent: Filter = None,
    run_id: Annotated[UUID | None, Query(alias="runId")] = None,
    subject: Filter = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Wait]:
    """Open waits, oldest first."""
    filters = {"kind": split_commas(kind), "agent": agent, "run_id": run_id, "subject": subject}
    request = to_message(streamer_pb2.ListWaitsRequest, filters, limit=limit, cursor=cursor)
    return Wait.page_of(await access.read(access.streamer.ListWaits, request))


@router.post("/runs/{id}/waits/{waitId}")
async def answer_wait(
    access: CanAnswer, id: UUID, wait_id: Annotated[UUID, Path(alias="waitId")], body: JsonBody[Answer]
) -> Run:
    """Answer a question, an event or a caller tool's call. The same answer again is 200, and another is 409."""
    request = to_message(pb.AnswerWaitRequest, body, run_id=id, wait_id=wait_id)
    if body.error is None:
        request.output_json = dump_json(body.output)
    return Run.of(await access.command(access.admission.AnswerWait, request))


@router.post("/runs/{id}/events", status_code=202)
async def post_event(access: CanRun, id: UUID, body: JsonBody[NewEvent], idempotency_key: IdempotencyKey = None) -> Run:
    """Give a run an event. It is kept until the run asks for it with `wait_for_event`."""
    request = to_message(pb.PostEventRequest, body, run_id=id, idempotency_key=idempotency_key)
    return Run.of(await access.command(access.admission.PostEvent, request))


@router.post("/waits/claim")
async def claim_waits(access: CanServe, body: JsonBody[ClaimRequest], http_request: Request) -> Claimed:
    """Take calls of an agent's served tools. Each goes to one claimer, who must answer before its `expiresAt`."""
    # A client that has gone must be given no call, since nobody could say afterwards that it was not carried out.
    claiming, gone = asyncio.create_task(_claim(access, body)), asyncio.ensure_future(http_request.receive())
    try:
        await asyncio.wait([claiming, gone], return_when=asyncio.FIRST_COMPLETED)
        return Claimed(items=claiming.result() if claiming.done() else [])
    finally:
        claiming.cancel()
        gone.cancel()


async def _claim(access: Access, wanted: ClaimRequest) -> list[ClaimedWait]:
    deadline = time.monotonic() + wanted.wait_seconds
    while True:
        left = max(deadline - time.monotonic(), 0)
        request = to_message(pb.ClaimWaitsRequest, wanted, wait_seconds=min(left, CLAIM_PIECE_SECONDS))
        claimed = await access.command(access.admission.ClaimWaits, request)
        if claimed.items or left <= CLAIM_PIECE_SECONDS or access.backend.runs.stopping:
            return [ClaimedWait.of(wait) for wait in claimed.items]
