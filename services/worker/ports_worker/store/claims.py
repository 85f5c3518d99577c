"""Claims runs, renews their leases, and rescues those whose lease has lapsed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from uuid import UUID

from pydantic import Field

from ports_common.agents.config import AgentConfig, Budgets
from ports_common.base.shapes import Shape
from ports_common.base.text import dump_json, load_json
from ports_common.database.pool import Database, Row
from ports_common.runs.status import RunStatus
from ports_common.runs.steps import EffectState


class PinnedTurn(Shape):
    """An earlier run of the thread, as it stood when the claimed one was admitted."""

    run_id: UUID
    steps: int
    status: RunStatus
    error_code: str | None = None
    open_calls: dict[str, EffectState] = Field(default_factory=dict)


@dataclass(frozen=True)
class Claim:
    """A run as it stood when this worker took it."""

    workspace_id: UUID
    run_id: UUID
    epoch: int
    agent: str
    stored_config: str
    capability_lock: list[str] | None
    trigger: str
    input: str
    metadata: dict[str, str]
    client_metadata: dict[str, str]
    subject: str | None
    visible_to_subject: bool
    history: list[PinnedTurn]
    deltas: bool
    trace_context: str | None
    budgets: Budgets
    next_index: int
    running_ms: int
    prompt_hash: str | None
    crashes: int
    bill_in_doubt: bool
    intent_call_id: str | None
    cancel_requested: bool
    at_risk_usd: Decimal | None
    lowered_by_cap: bool

    @property
    def config(self) -> AgentConfig:
        return AgentConfig.from_stored(self.stored_config)

    @property
    def in_eval(self) -> bool:
        return self.trigger == "eval"


@dataclass(frozen=True)
class Reserve:
    """Past the first `after` runs, a claim takes only those of workspaces that have fewer than `little` in `held`."""

    after: int
    little: int
    held: Mapping[UUID, int]


async def take_runs(
    database: Database, wanted: int, lease_seconds: float, reserve: Reserve | None = None
) -> list[Claim]:
    reserve = reserve or Reserve(wanted, 0, {})
    statement, held = "SELECT * FROM take_runs($1, $2, $3, $4, $5)", dump_json(reserve.held)
    rows = await database.call(statement, wanted, lease_seconds, reserve.after, reserve.little, held)
    return [_claim(row) for row in rows]


async def renew_leases(database: Database, claims: Sequence[Claim], lease_seconds: float) -> list[Row]:
    """`run_id`, `epoch`, `renewed` and `cancel_requested` of the claims that are still held."""
    return await database.call(
        "SELECT * FROM renew_leases($1, $2, $3, $4)",
        [claim.workspace_id for claim in claims],
        [claim.run_id for claim in claims],
        [claim.epoch for claim in claims],
        lease_seconds,
    )


async def read_clock(database: Database) -> datetime:
    [row] = await database.call("SELECT now()")
    now: datetime = row[0]
    return now


async def rescue_runs(database: Database, as_of: datetime, at_most: int, lease_seconds: float) -> list[UUID]:
    return [row[0] for row in await database.call("SELECT rescue_runs($1, $2, $3)", as_of, at_most, lease_seconds)]


def _claim(row: Row) -> Claim:
    return Claim(
        workspace_id=row["workspace_id"],
        run_id=row["id"],
        epoch=row["epoch"],
        agent=row["agent"],
        stored_config=row["config"],
        capability_lock=row["capability_lock"],
        trigger=row["trigger"],
        input=row["input"],
        metadata=load_json(row["metadata"]),
        client_metadata=load_json(row["client_metadata"]),
        subject=row["subject"],
        visible_to_subject=row["visible_to_subject"],
        history=[PinnedTurn.model_validate(turn) for turn in load_json(row["history"] or "[]")],
        deltas=row["deltas"],
        trace_context=row["trace_context"],
        budgets=Budgets.model_construct(**{name: row[name] for name in Budgets.model_fields}),
        next_index=row["next_index"],
        running_ms=row["running_ms"],
        prompt_hash=row["prompt_hash"],
        crashes=row["crashes"],
        bill_in_doubt=row["bill_in_doubt"],
        intent_call_id=row["intent_call_id"],
        cancel_requested=row["cancel_requested"],
        at_risk_usd=row["at_risk_usd"],
        lowered_by_cap=row["lowered_by_cap"],
    )
