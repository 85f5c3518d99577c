"""A model call outside any run, which the workspace pays for under its monthly cap."""

import asyncio
import logging
from contextlib import AsyncExitStack
from decimal import Decimal
from uuid import UUID

import anyio

from ports_common.base.errors import Refusal, Unavailable
from ports_common.database.pool import Database
from ports_models.bills import Bill, Progress, WorstCase
from ports_models.bounds import BYTES_PER_TOKEN, input_bound
from ports_models.calls import ModelFailure, ModelReply, ModelRequest
from ports_models.model import Model
from ports_models.store import spend

log = logging.getLogger(__name__)

# Beside the model's own deadline, for settling the hold.
MARGIN_SECONDS = 60.0
MAX_TURN_SECONDS = 30.0


async def complete_under_cap(
    database: Database, workspace_id: UUID, model: Model, request: ModelRequest
) -> tuple[ModelReply | ModelFailure, Decimal]:
    """Hold the worst case, and charge all of it unless the bill is known to be less. Raises the cap's Refusal."""
    worst = WorstCase(model.prices, input_bound(request.messages), request.max_tokens)
    estimate = worst.input_tokens // BYTES_PER_TOKEN
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(MAX_TURN_SECONDS):
                turn = await stack.enter_async_context(model.pacer.turn(database, workspace_id, estimate))
        except TimeoutError:
            raise Refusal("rate_limited", "The model has too many calls waiting. Try again shortly.") from None
        reply, bill = await _complete(database, workspace_id, model, request, worst, turn.progress)
        turn.tokens = bill.tokens_in + bill.tokens_out
    return reply, bill.cost_usd


async def _complete(
    database: Database, workspace_id: UUID, model: Model, request: ModelRequest, worst: WorstCase, progress: Progress
) -> tuple[ModelReply | ModelFailure, Bill]:
    bill = worst.bill()
    hold = await spend.take_hold(database, workspace_id, bill.cost_usd, model.timeout_seconds + MARGIN_SECONDS)
    try:
        reply = await model.complete(request, None, progress)
        return reply, (bill := worst.bill(reply.usage))
    except ModelFailure as failure:
        if failure.kind == "rate_limited":
            model.pacer.narrow()
        return failure, (bill := worst.bill_so_far(progress, maybe_billed=failure.maybe_billed))
    finally:
        with anyio.CancelScope(shield=True):  # the MCP SDK cancels through anyio, which would cancel this await too
            try:
                await spend.settle_hold(database, workspace_id, hold, bill.cost_usd, estimated=bill.cost_estimated)
            except Unavailable:
                log.warning("hold %s could not be settled, so it will be charged in full", hold)
