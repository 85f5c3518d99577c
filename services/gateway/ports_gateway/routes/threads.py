"""Threads, which the streamer reads and admission changes."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Security

from ports_common.auth.keys import Scope
from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page
from ports_common.base.wire import all_fields, to_message
from ports_common.runs.requests import ThreadChanges
from ports_common.runs.shapes import Thread, Turn
from ports_gateway.access import Access, CanReadRuns, CanRun, workspace_key
from ports_gateway.json_bodies import JsonBody
from ports_gateway.parameters import ERASURE_SECONDS, Cursor, Filter, Limit, PathName
from ports_protos.v1 import admission_pb2, streamer_pb2

router = APIRouter(tags=["threads"])

ONE_THREAD = "/agents/{slug}/threads/{threadId:path}"


class ThreadWithTurns(Thread):
    items: list[Turn]
    next_cursor: str | None


async def _name(
    slug: PathName,
    thread_id: Annotated[str, Path(alias="threadId", min_length=1, max_length=255)],
    subject: Annotated[
        str | None, Query(min_length=1, max_length=255, description="Leave it out for a token, or a thread with none.")
    ] = None,
) -> dict[str, str | None]:
    return {"agent": slug, "thread_id": thread_id, "subject": subject}


Named = Annotated[dict[str, str | None], Depends(_name)]
MayErase = Annotated[Access, Security(workspace_key, scopes=[Scope.ADMIN, Scope.AGENTS_RUN])]


@router.get("/threads")
async def list_threads(
    access: CanReadRuns,
    agent: Filter = None,
    subject: Filter = None,
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> Page[Thread]:
    """Threads, the most recently updated first. An end-user token lists its own."""
    request = streamer_pb2.ListThreadsRequest(agent=agent, subject=subject, limit=limit, cursor=cursor or "")
    return Thread.page_of(await access.read(access.streamer.ListThreads, request))


@router.get(ONE_THREAD)
async def get_thread(
    access: CanReadRuns,
    name: Named,
    order: Annotated[Literal["oldest", "newest"], Query(description="Which turns come first.")] = "oldest",
    limit: Limit = DEFAULT_PAGE_SIZE,
    cursor: Cursor = None,
) -> ThreadWithTurns:
    """A thread with a page of its turns. A turn is a run, with what was said in the course of it."""
    request = to_message(
        streamer_pb2.GetThreadRequest, name, newest_first=order == "newest", limit=limit, cursor=cursor
    )
    found = await access.read(access.streamer.GetThread, request)
    turns = [Turn.of(turn.run, messages=list(map(all_fields, turn.messages))) for turn in found.items]
    return ThreadWithTurns.of(found.thread, items=turns, next_cursor=found.next_cursor or None)


@router.patch(ONE_THREAD)
async def update_thread(access: CanRun, name: Named, body: JsonBody[ThreadChanges]) -> Thread:
    """Give a thread a title, which its subject sees too."""
    request = to_message(admission_pb2.UpdateThreadRequest, name, title=body.title)
    return Thread.of(await access.command(access.admission.UpdateThread, request))


@router.delete(ONE_THREAD, status_code=204)
async def delete_thread(access: MayErase, name: Named) -> None:
    """Cancel and erase a thread's runs and files. This needs `admin`, or a token that allows `deleteThread`."""
    request = to_message(admission_pb2.DeleteThreadRequest, name)
    await access.command(access.admission.DeleteThread, request, ERASURE_SECONDS)
