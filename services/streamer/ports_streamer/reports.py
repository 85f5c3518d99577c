"""The Streamer service's reports: usage, feedback, schedules' histories and evals."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, TypeVar

from google.protobuf.message import Message

from ports_common.auth.callers import Authenticator
from ports_common.auth.keys import KeyKind, Scope
from ports_common.base.errors import Refusal
from ports_common.base.paging import decode_cursor, encode_cursor
from ports_common.base.wire import given_fields
from ports_common.database.pool import Database
from ports_common.editing.store.audit import INSTALLATION
from ports_common.evals.store.evals import read_eval
from ports_common.runs.requests import FEEDBACK_KINDS
from ports_common.runs.usage import ReportRequest
from ports_common.runs.views import no_such_run
from ports_common.service.rpc import Context, caller_of, metadata_of, parse_id, rpc
from ports_protos.v1 import evals_pb2, streamer_pb2
from ports_protos.v1 import reports_pb2 as pb
from ports_streamer.list_requests import id_filter, page_limit, require_known, text_filter, time_cursor
from ports_streamer.store import ledger, reports, usage
from ports_streamer.store.steps import PAGE_BYTES

Item = TypeVar("Item", bound=Message)

# Each of these takes a query or several rows, so a page holds no more whatever its limit.
MAX_EVALS_PER_PAGE = 25
MAX_CASES_PER_PAGE = 100


class Reports:
    def __init__(self, database: Database, authenticator: Authenticator) -> None:
        self._database = database
        self._authenticator = authenticator

    @rpc
    async def GetUsage(self, request: streamer_pb2.GetUsageRequest, context: Context) -> streamer_pb2.Usage:
        metadata = metadata_of(context)
        if await self._is_operator(context):
            workspace_id = parse_id(metadata.get("x-workspace-id", ""), "x-workspace-id")
        else:
            workspace_id = (await caller_of(context, self._authenticator, Scope.REPORTS_READ)).workspace_id
        async with self._database.workspace(workspace_id) as connection:
            return await usage.read_usage(connection)

    @rpc
    async def ReportUsage(self, request: pb.ReportUsageRequest, context: Context) -> pb.ReportUsageResponse:
        if operator := await self._is_operator(context):
            workspace_id = INSTALLATION
        else:
            workspace_id = (await caller_of(context, self._authenticator, Scope.REPORTS_READ)).workspace_id
        wanted = ReportRequest.parse(given_fields(request, "cursor"))
        if wanted.workspace and not operator:
            raise Refusal("missing_scope", "Only an operator key can name a workspace.")
        after = decode_cursor(request.cursor, tuple[str, str, date, str, str, str])
        async with self._database.workspace(workspace_id) as connection:
            items, cursor = _page(await ledger.report(connection, wanted, after, all_workspaces=operator), wanted.limit)
        return pb.ReportUsageResponse(items=items, next_cursor=cursor)

    async def _is_operator(self, context: Context) -> bool:
        authorization = metadata_of(context).get("authorization", "")
        if claimed := authorization.partition(" ")[2].startswith(KeyKind.OPERATOR):
            await self._authenticator.require_operator(authorization)
        return claimed

    @rpc
    async def ListFeedback(self, request: pb.ListFeedbackRequest, context: Context) -> pb.ListFeedbackResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        kinds = [request.kind] if request.HasField("kind") else list(FEEDBACK_KINDS)
        require_known("kind", kinds, FEEDBACK_KINDS)
        wanted = reports.FeedbackFilter(
            run_id=id_filter(request, "run_id"),
            agent=text_filter(request, "agent"),
            version=request.version if request.HasField("version") else None,
            kinds=kinds,
            with_text=caller.has(Scope.RUNS_READ),
        )
        before, limit = time_cursor(request), page_limit(request)
        async with self._database.workspace(caller.workspace_id) as connection:
            if wanted.run_id and not await reports.run_exists(connection, wanted.run_id):
                raise no_such_run(wanted.run_id)
            items, cursor = _page(await reports.list_feedback(connection, wanted, before, limit), limit)
        return pb.ListFeedbackResponse(items=items, next_cursor=cursor)

    @rpc
    async def SumFeedback(self, request: pb.SumFeedbackRequest, context: Context) -> pb.SumFeedbackResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        before, limit = decode_cursor(request.cursor, int), page_limit(request)
        async with self._database.workspace(caller.workspace_id) as connection:
            if not await reports.agent_exists(connection, request.agent):
                raise Refusal("not_found", f"There is no agent {request.agent!r}.")
            items, cursor = _page(await reports.sum_feedback(connection, request.agent, before, limit), limit)
        return pb.SumFeedbackResponse(items=items, next_cursor=cursor)

    @rpc
    async def ListScheduleHistory(
        self, request: pb.ListScheduleHistoryRequest, context: Context
    ) -> pb.ListScheduleHistoryResponse:
        caller = await caller_of(context, self._authenticator, Scope.RUNS_READ, Scope.AGENTS_WRITE)
        caller.refuse_end_user("read schedules")
        before, limit = decode_cursor(request.cursor, datetime), page_limit(request)
        async with self._database.workspace(caller.workspace_id) as connection:
            if not await reports.schedule_exists(connection, request.schedule):
                raise Refusal("not_found", f"There is no schedule {request.schedule!r}.")
            items, cursor = _page(await reports.list_ticks(connection, request.schedule, before, limit), limit)
        return pb.ListScheduleHistoryResponse(items=items, next_cursor=cursor)

    @rpc
    async def GetEval(self, request: evals_pb2.GetEvalRequest, context: Context) -> evals_pb2.Eval:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        async with self._database.workspace(caller.workspace_id) as connection:
            return await read_eval(connection, parse_id(request.eval_id, "eval_id"))

    @rpc
    async def ListEvals(self, request: evals_pb2.ListEvalsRequest, context: Context) -> evals_pb2.ListEvalsResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        before = time_cursor(request)
        limit = min(page_limit(request), MAX_EVALS_PER_PAGE)
        agent, golden_set = text_filter(request, "agent"), text_filter(request, "set")
        async with self._database.workspace(caller.workspace_id) as connection:
            items, cursor = _page(await reports.list_evals(connection, agent, golden_set, before, limit), limit)
        return evals_pb2.ListEvalsResponse(items=items, next_cursor=cursor)

    @rpc
    async def ListEvalCases(
        self, request: evals_pb2.ListEvalCasesRequest, context: Context
    ) -> evals_pb2.ListEvalCasesResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        eval_id, after = parse_id(request.eval_id, "eval_id"), decode_cursor(request.cursor, int) or 0
        async with self._database.workspace(caller.workspace_id) as connection:
            grid = await reports.read_eval_grid(connection, eval_id)
            limit = min(page_limit(request), MAX_CASES_PER_PAGE // grid.repeats)
            cases = await reports.list_cases(connection, grid, after, limit, changed=request.changed)
        items, cursor = _page(cases, limit)
        return evals_pb2.ListEvalCasesResponse(items=items, next_cursor=cursor)


def _page(found: Mapping[Any, Item], limit: int) -> tuple[list[Item], str]:
    """As many of the items as the limit and a message allow, and the cursor after them if any is left."""
    items = list(found.values())[:limit]
    size = sum(item.ByteSize() for item in items)
    while len(items) > 1 and size > PAGE_BYTES:
        size -= items.pop().ByteSize()
    return items, encode_cursor(list(found)[len(items) - 1]) if len(found) > len(items) else ""
