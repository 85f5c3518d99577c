"""Reads of runs, which the streamer answers."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Header, Query, Request
from google.protobuf.timestamp_pb2 import Timestamp

from ports_common.base.paging import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, Page
from ports_common.runs.requests import MAX_INT32
from ports_common.runs.shapes import Approval, Run, RunWithSteps, Step
from ports_gateway.access import Access, CanReadRuns
from ports_gateway.event_stream import EventStream
from ports_gateway.frames import EVENT, Frame
from ports_gateway.in_flight import turn_to_gather
from ports_gateway.parameters import AnyOf, Cursor, Filter, Limit, Moment, Wait, split_commas
from ports_protos.v1 import streamer_pb2 as pb

router = APIRouter(tags=["runs"])

_LAST_EVENT_ID = Header(alias="Last-Event-ID", pattern=r"^[0-9]{0,9}$", description="Overrides `after`.")

METADATA_PREFIX = "metadata."


@router.get("/runs/{id}")
async def get_run(
    access: CanReadRuns,
    id: UUID,
    steps: bool = True,
    wait: Wait = 0,
) -> RunWithSteps | Run:
    """A run, with its steps unless `steps` is false."""
    found = await access.get_run(id, wait, steps=steps)
    if not steps:
        return Run.of(found.run)
    if not found.next_steps_cursor:
        return RunWithSteps.of(found.run, steps=[Step.of(step) for step in found.steps])
    # A part of a message keeps the whole in memory, and this may wait long.
    run = type(found.run).FromString(found.run.SerializeToString())
    del found
    return RunWithSteps.of(run, steps=await _gather_steps(access, run.id, run.step_count))


async def _gather_steps(access: Access, run_id: str, count: int) -> list[Step]:
    """The first `count` steps of a run that is larger than a page."""
    steps: list[Step] = []
    cursor = ""
    async with turn_to_gather(access.caller.workspace_id):
        while len(steps) < count:
            request = pb.ListStepsRequest(run_id=run_id, cursor=cursor, limit=min(count - len(steps), MAX_PAGE_SIZE))
            page = await access.read(access.streamer.ListSteps, request)
            steps += map(Step.of, page.items)
            if not (cursor := page.next_cursor):
                break
    return steps


@router.get("/runs/{id}/steps")
async def list_run_steps(
    access: CanReadRuns, id: UUID, limit: Limit = MAX_PAGE_SIZE, cursor: Cursor = None
) -> Page[Step]:
    """A run's steps of every kind, oldest first."""
    request = pb.ListStepsRequest(run_id=str(id), limit=limit, cursor=cursor or "")
    return Step.page_of(await access.read(access.streamer.ListSteps, request))


async def _attached(
    access: CanReadRuns,
    id: UUID,
    after: Annotated[int | None, Query(ge=-1, le=MAX_INT32, description="Resume after this step.")] = None,
    follow: Annotated[bool, Query(description="Stay open while the run is suspended.")] = False,
    last_event_id: Annotated[str, _LAST_EVENT_ID] = "",
) -> AsyncIterator[AsyncIterator[bytes]]:
    """Attaches before the response starts, while a refusal can still be its status."""
    request = pb.StreamRunRequest(run_id=str(id), after=int(last_event_id) if last_event_id else after, follow=follow)
    room = access.backend.in_flight.reply_room(access.caller.workspace_id)
    with access.backend.streams.hold(access.caller):
        try:
            async with aclosing(access.backend.runs.stream(request, access.credentials, room)) as events:
                await anext(events)
                yield events
        finally:
            await room.give_back()


@router.get(
    "/runs/{id}/stream",
    response_class=EventStream,
    # The model only brings the frames into the document, where the schema of one event takes its place.
    responses={200: {"model": Frame, "description": "Events like this one. Skip a frame of an unknown type."}},
    openapi_extra={"responses": {"200": {"content": {EventStream.media_type: {"schema": EVENT | {"anyOf": None}}}}}},
)
async def stream_run(events: Annotated[AsyncIterator[bytes], Depends(_attached)]) -> EventStream:
    """Replay the run's steps, follow new ones, and close after `final`, `error`, `suspended` or `waiting`."""
    return EventStream(events)


@router.get("/runs")
async def list_runs(
    access: CanReadRuns,
    http_request: Request,
    status: AnyOf = None,
    effect: Annotated[list[str] | None, Query(description="With an effect of any of these statuses.")] = None,
    agent: Filter = None,
    trigger: Filter = None,
    subject: Filter = None,
    thread_id: Annotated[str | None, Query(alias="threadId", max_length=255)] = None,
    parent_run_id: Annotated[UUID | None, Query(alias="parentRunId", description="This run's children.")] = None,
    root_run_id: Annotated[UUID | None, Query(alias="rootRunId", description="This run and its descendants.")] = None,
    created_after: Annotated[Moment | None, Query(alias="createdAfter", description="Inclusive.")] = None,
    created_before: Annotated[Moment | None, Query(alias="createdBefore", description="Exclusive.")] = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Run]:
    """Runs, newest first. Add `metadata.KEY=VALUE` to filter by metadata."""
    query = http_request.query_params
    metadata = {name.removeprefix(METADATA_PREFIX): query[name] for name in query if name.startswith(METADATA_PREFIX)}
    request = pb.ListRunsRequest(
        status=split_commas(status),
        effect=split_commas(effect),
        agent=agent,
        trigger=trigger,
        subject=subject,
        thread_id=thread_id,
        parent_run_id=str(parent_run_id) if parent_run_id else None,
        root_run_id=str(root_run_id) if root_run_id else None,
        created_after=_timestamp(created_after),
        created_before=_timestamp(created_before),
        metadata=metadata,
        limit=limit,
        cursor=cursor or "",
    )
    return Run.page_of(await access.read(access.streamer.ListRuns, request))


@router.get("/approvals")
async def list_approvals(
    access: CanReadRuns,
    status: AnyOf = None,
    subject: Filter = None,
    run_id: Annotated[UUID | None, Query(alias="runId")] = None,
    agent: Filter = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Approval]:
    """Pending approvals, oldest first. With another `status`, such as `decided` or `all`, the newest come first."""
    request = pb.ListApprovalsRequest(
        status=split_commas(status),
        run_id=str(run_id) if run_id else None,
        agent=agent,
        subject=subject,
        limit=limit,
        cursor=cursor or "",
    )
    return Approval.page_of(await access.read(access.streamer.ListApprovals, request))


def _timestamp(moment: datetime | None) -> Timestamp | None:
    """Left unchecked here: the streamer refuses one that is out of range."""
    if moment is None:
        return None
    seconds, rest = divmod(moment - datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1))
    return Timestamp(seconds=seconds, nanos=rest.microseconds * 1000)
