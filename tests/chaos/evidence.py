"""All that the checker goes by: the database, the mock servers' own logs, and what each customer was told."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import asyncpg


@dataclass(eq=False)
class Visit:
    """One customer's request for a run."""

    key: str
    workspace_id: UUID
    # As the model server logged them, each with its `turn` and `cost`. Nothing in a fork's requests tells them from
    # its source's, so they are all with the first run of the family.
    model_requests: list
    # None unless it was accepted.
    run_id: str | None = None
    # Of its stream, over all reconnections. None if it polled instead.
    event_ids: list[int] | None = None
    finished: bool = False
    task: str = ""
    thread: str | None = None
    # What it is a fork of.
    source: "Visit | None" = None
    # When the request that was accepted was first sent, and when a cancel was.
    asked_at: datetime | None = None
    cancelled_at: datetime | None = None
    # What the customer sent, by approval id.
    decisions: dict[str, str] = field(default_factory=dict)
    # The run's `effects` in each answer, with the time of the request, and in its closing frame or its last poll.
    effects_heard: list[tuple[datetime, list[dict]]] = field(default_factory=list)
    closing_effects: list[dict] | None = None
    # The run and its approvals as the API gave them once the faults were over.
    run: dict | None = None
    approvals: list[dict] = field(default_factory=list)

    @property
    def root(self):
        return self.source.root if self.source else self


@dataclass(frozen=True)
class ToolCall:
    """As the tool server logged it."""

    run_id: str
    tool: str
    arguments: dict
    idempotency_key: str
    approval_id: str | None
    arrived_at: datetime
    # "ok", "dropped" or "error". The tool acted all the same.
    answer: str = "ok"


@dataclass
class Evidence:
    visits: list[Visit]
    tool_calls: list[ToolCall]
    # What the model server billed each workspace outside any run.
    query_bills: dict[UUID, Decimal]
    workspaces: list[dict]
    # By id, each with its `steps` and `approvals`.
    runs: dict[str, dict]
    # 250 tokens of output at $40 a million, and a request of up to 20,000 bytes at $1.
    dearest_call_usd: Decimal = Decimal("0.03")
    # The ids that `GET /runs?effect=unknown` gave.
    listed_as_unknown: list[str] = field(default_factory=list)
    # How many requests the provider refused in its outages and under its rate limit, by status.
    turned_away: Counter = field(default_factory=Counter)
    wakings: list[datetime] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)


async def collect(admin_url, visits, tool_calls, query_bills):
    admin = await asyncpg.connect(admin_url)
    try:
        async with admin.transaction(isolation="repeatable_read"):
            steps = _by_run(await admin.fetch("SELECT * FROM run_steps ORDER BY index"))
            approvals = _by_run(await admin.fetch("SELECT * FROM run_waits"))
            runs = await admin.fetch("SELECT * FROM agent_runs")
            workspaces = await admin.fetch(
                """
                SELECT id, monthly_spend_usd * greatest(months.count, 1) AS cap_usd,
                       coalesce(months.usd, 0) + coalesce(holds.usd, 0) AS charged_usd,
                       coalesce(months.usd - months.estimated_usd, 0) AS confirmed_usd
                FROM workspaces w,
                     LATERAL (SELECT count(*), sum(spent_usd) AS usd, sum(estimated_usd) AS estimated_usd
                              FROM spend WHERE workspace_id = w.id) months,
                     LATERAL (SELECT sum(usd) AS usd FROM spend_holds WHERE workspace_id = w.id) holds
                """
            )
    finally:
        await admin.close()
    runs = {str(run["id"]): {**run, "steps": steps[run["id"]], "approvals": approvals[run["id"]]} for run in runs}
    return Evidence(visits, tool_calls, query_bills, list(map(dict, workspaces)), runs)


def _by_run(rows):
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["run_id"]].append(dict(row))
    return grouped
