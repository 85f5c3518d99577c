"""The Streamer service's reads of threads."""

from ports_common.auth.keys import Scope
from ports_common.base.paging import encode_cursor
from ports_common.base.wire import given_fields, to_message
from ports_common.runs.requests import ThreadName
from ports_common.runs.store import ThreadFilter, list_threads
from ports_common.runs.threads import named_by, read_thread
from ports_common.runs.views import run_message
from ports_common.service.rpc import Context, caller_of, rpc
from ports_protos.v1 import runs_pb2
from ports_protos.v1 import streamer_pb2 as pb
from ports_streamer.list_requests import cursor_after, page_limit, text_filter, time_cursor
from ports_streamer.pages import Pages
from ports_streamer.store.turns import list_turns


class Threads(Pages):
    @rpc
    async def ListThreads(self, request: pb.ListThreadsRequest, context: Context) -> pb.ListThreadsResponse:
        caller = await caller_of(context, self._authenticator, Scope.RUNS_READ)
        wanted = ThreadFilter(text_filter(request, "agent"), text_filter(request, "subject"))
        after, limit = time_cursor(request), page_limit(request)
        async with self._page(caller) as connection:
            found = await list_threads(connection, caller, wanted, after, limit + 1)
        last = found[limit - 1] if len(found) > limit else None
        return pb.ListThreadsResponse(
            items=[to_message(runs_pb2.Thread, thread) for thread in found[:limit]],
            next_cursor=encode_cursor((last.updated_at, last.id)) if last else "",
        )

    @rpc
    async def GetThread(self, request: pb.GetThreadRequest, context: Context) -> pb.GetThreadResponse:
        caller = await caller_of(context, self._authenticator, Scope.RUNS_READ)
        name = named_by(caller, ThreadName.parse(given_fields(request, "newest_first", "limit", "cursor")))
        after, limit = time_cursor(request), page_limit(request)
        async with self._page(caller) as connection:
            thread = await read_thread(connection, caller, name)
            turns, more = await list_turns(
                connection, name, caller.end_user, after, limit, newest_first=request.newest_first
            )
        return pb.GetThreadResponse(
            thread=to_message(runs_pb2.Thread, thread),
            items=[to_message(pb.Turn, {"run": run_message(run, caller), "messages": said}) for run, said in turns],
            next_cursor=cursor_after([run for run, _ in turns], more),
        )
