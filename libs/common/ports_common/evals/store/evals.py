"""Reads an eval as the gRPC message that admission and the streamer both answer with."""

from uuid import UUID

from ports_common.base.errors import Refusal
from ports_common.base.wire import to_message
from ports_common.database.pool import Connection, Row
from ports_common.database.rows import error_of
from ports_protos.v1 import evals_pb2


def no_such_eval(eval_id: UUID) -> Refusal:
    return Refusal("not_found", f"There is no eval {eval_id}.")


async def read_eval(connection: Connection, eval_id: UUID) -> evals_pb2.Eval:
    row = await connection.fetchrow("SELECT * FROM evals WHERE id = $1", eval_id)
    if row is None:
        raise no_such_eval(eval_id)
    return await summarise(connection, row)


async def summarise(connection: Connection, row: Row) -> evals_pb2.Eval:
    """The sums are read after the row, so those of an eval that has finished are final."""
    sums = await connection.fetch(
        """
        SELECT v.version, count(r.status) AS cases,
               count(*) FILTER (WHERE status IN ('pending', 'running', 'grading')) AS pending,
               count(*) FILTER (WHERE status = 'passed') AS passed,
               count(*) FILTER (WHERE status = 'failed') AS failed,
               count(*) FILTER (WHERE status = 'error') AS errors,
               count(*) FILTER (WHERE status = 'skipped') AS skipped,
               count(*) FILTER (WHERE model_judged) AS model_judged,
               count(*) FILTER (WHERE change = 'regressed') AS regressions,
               count(*) FILTER (WHERE change = 'improved') AS improvements,
               avg((status = 'passed')::integer) FILTER (WHERE status IN ('passed', 'failed'))::float8 AS pass_rate,
               coalesce(sum(cost_usd), 0) AS cost_usd, coalesce(sum(judge_cost_usd), 0) AS judge_cost_usd,
               percentile_disc(0.5) WITHIN GROUP (ORDER BY latency_ms)
                   FILTER (WHERE status IN ('passed', 'failed')) AS latency_p50_ms,
               percentile_disc(0.95) WITHIN GROUP (ORDER BY latency_ms)
                   FILTER (WHERE status IN ('passed', 'failed')) AS latency_p95_ms
        FROM unnest($2::integer[]) WITH ORDINALITY v (version, place)
        LEFT JOIN compared_results r ON r.eval_id = $1 AND r.version = v.version
        GROUP BY v.version, v.place ORDER BY v.place
        """,
        row["id"],
        row["versions"],
    )
    regressed, error = any(version["regressions"] for version in sums), error_of(row)
    return to_message(
        evals_pb2.Eval, row, set=row["golden_set"], status=_status(row), error=error, regressed=regressed, versions=sums
    )


def _status(row: Row) -> str:
    if row["finished_at"] is None:
        return "running"
    return {None: "completed", "cancelled": "cancelled"}.get(row["error_code"], "failed")
