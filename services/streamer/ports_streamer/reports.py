"""The Streamer service's reports: usage, feedback, schedules' histories and evals."""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import TypeVar, get_args

from google.protobuf.message import Message

from ports_common.auth.callers import Authenticator
from ports_common.auth.keys import KeyKind, Scope
from ports_common.base.errors import Refusal
from ports_common.base.paging import decode_cursor, encode_cursor
from ports_common.base.text import load_json
from ports_common.database.pool import Database, Row
from ports_common.evals.golden import Check
from ports_common.evals.store.evals import no_such_eval, read_eval, summarise
from ports_common.runs.messages import usd
from ports_common.runs.requests import NewFeedback
from ports_common.runs.status import no_such_run
from ports_common.service.rpc import Context, caller_of, metadata_of, parse_id, rpc
from ports_protos.v1 import evals_pb2, runs_pb2, streamer_pb2
from ports_protos.v1 import reports_pb2 as pb
from ports_streamer.list_requests import id_filter, page_limit, require_known, text_filter, time_cursor, time_key
from ports_streamer.store import reports, usage
from ports_streamer.store.runs import PAGE_BYTES

Item = TypeVar("Item", bound=Message)

FEEDBACK_KINDS: tuple[str, ...] = get_args(NewFeedback.model_fields["kind"].annotation)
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
        if metadata.get("authorization", "").partition(" ")[2].startswith(KeyKind.OPERATOR):
            await self._authenticator.require_operator(metadata["authorization"])
            workspace_id = parse_id(metadata.get("x-workspace-id", ""), "x-workspace-id")
        else:
            workspace_id = (await caller_of(context, self._authenticator, Scope.REPORTS_READ)).workspace_id
        async with self._database.workspace(workspace_id) as connection:
            now, months = await usage.read_usage(connection), await usage.read_months(connection)
        return streamer_pb2.Usage(
            active_runs=now["active_runs"],
            max_active_runs=now["max_active_runs"],
            month=f"{now['month']:%Y-%m}",
            spent_usd=usd(now["spent_usd"]),
            estimated_usd=usd(
                next((row["estimated_usd"] for row in months if row["month"] == now["month"]), Decimal(0))
            ),
            held_usd=usd(now["held_usd"]),
            monthly_spend_usd=usd(now["monthly_spend_usd"]),
            months=[
                streamer_pb2.MonthSpend(
                    month=f"{row['month']:%Y-%m}",
                    spent_usd=usd(row["spent_usd"]),
                    estimated_usd=usd(row["estimated_usd"]),
                )
                for row in months
            ],
        )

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
        )
        before, limit = time_cursor(request), page_limit(request)
        async with self._database.workspace(caller.workspace_id) as connection:
            if wanted.run_id and not await reports.run_exists(connection, wanted.run_id):
                raise no_such_run(wanted.run_id)
            rows = await reports.list_feedback(connection, wanted, before, limit)
        entries = [pb.FeedbackEntry(**row) for row in rows[:limit]]
        items, cursor = _page(rows, entries, time_key)
        return pb.ListFeedbackResponse(items=items, next_cursor=cursor)

    @rpc
    async def SumFeedback(self, request: pb.SumFeedbackRequest, context: Context) -> pb.SumFeedbackResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        before, limit = decode_cursor(request.cursor, int), page_limit(request)
        async with self._database.workspace(caller.workspace_id) as connection:
            if not await reports.agent_exists(connection, request.agent):
                raise Refusal("not_found", f"There is no agent {request.agent!r}.")
            rows = await reports.sum_feedback(connection, request.agent, before, limit)
        none = dict.fromkeys(FEEDBACK_KINDS, 0)
        sums = [pb.FeedbackSum(**dict(row, counts=none | load_json(row["counts"]))) for row in rows[:limit]]
        items, cursor = _page(rows, sums, lambda row: row["version"])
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
            rows = await reports.list_ticks(connection, request.schedule, before, limit)
        items, cursor = _page(rows, [_tick(row) for row in rows[:limit]], lambda row: row["scheduled_for"])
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
            rows = await reports.list_evals(connection, agent, golden_set, before, limit)
            items, cursor = _page(rows, [await summarise(connection, row) for row in rows[:limit]], time_key)
        return evals_pb2.ListEvalsResponse(items=items, next_cursor=cursor)

    @rpc
    async def ListEvalCases(
        self, request: evals_pb2.ListEvalCasesRequest, context: Context
    ) -> evals_pb2.ListEvalCasesResponse:
        caller = await caller_of(context, self._authenticator, Scope.REPORTS_READ)
        eval_id, after = parse_id(request.eval_id, "eval_id"), decode_cursor(request.cursor, int) or 0
        limit = min(page_limit(request), MAX_CASES_PER_PAGE)
        async with self._database.workspace(caller.workspace_id) as connection:
            if not (versions := await reports.eval_versions(connection, eval_id)):
                raise no_such_eval(eval_id)
            rows = await reports.list_cases(connection, eval_id, after, limit, changed=request.changed)
            cases = {row["place"]: evals_pb2.EvalCase(name=row["name"], input=row["input"]) for row in rows[:limit]}
            results = await reports.list_results(connection, eval_id, list(cases))
        for result in sorted(results, key=lambda result: versions.index(result["version"])):
            cases[result["place"]].results.append(_result(result))
        items, cursor = _page(rows, list(cases.values()), lambda row: row["place"])
        return evals_pb2.ListEvalCasesResponse(items=items, next_cursor=cursor)


def _page(rows: Sequence[Row], items: list[Item], key: Callable[[Row], object]) -> tuple[list[Item], str]:
    """As many of the items as fit a message, and the cursor after them if any of the rows is left."""
    size = sum(item.ByteSize() for item in items)
    while len(items) > 1 and size > PAGE_BYTES:
        size -= items.pop().ByteSize()
    return items, encode_cursor(key(rows[len(items) - 1])) if len(rows) > len(items) else ""


def _tick(row: Row) -> pb.ScheduleTick:
    return pb.ScheduleTick(
        scheduled_for=row["scheduled_for"],
        status="refused" if row["error_code"] else "started",
        run_id=row["run_id"] and str(row["run_id"]),
        run_status=row["run_status"],
        error=runs_pb2.RunError(code=row["error_code"], message=row["error_message"]) if row["error_code"] else None,
        attempts=row["attempts"],
        missed_since=row["missed_since"],
        created_at=row["created_at"],
    )


def _result(row: Row) -> evals_pb2.EvalResult:
    return evals_pb2.EvalResult(
        version=row["version"],
        status=row["status"],
        change=row["change"],
        run_id=row["run_id"] and str(row["run_id"]),
        answer=row["answer"],
        checks=[evals_pb2.EvalCheck(**dict(Check.model_validate(one))) for one in load_json(row["checks"] or "[]")],
        model_judged=row["model_judged"],
        error=row["error"],
        cost_usd=usd(row["cost_usd"]),
        judge_cost_usd=usd(row["judge_cost_usd"]),
        latency_ms=row["latency_ms"],
    )
