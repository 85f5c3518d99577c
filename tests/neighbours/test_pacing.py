"""The breaker, the limits that a slot states, and what a cut stream may have cost."""

import asyncio
from contextlib import suppress
from uuid import uuid4

import pytest

from ports_common.base.errors import StatementTimeout, Unavailable
from ports_models import bills
from ports_models.calls import ModelFailure
from ports_models.pacer import Pacer
from ports_models.store import model_rates
from ports_worker import outages
from ports_worker.execution import breaker
from ports_worker.execution.breaker import Breaker


def attempt(slot, workspace, failure=None, run=None):
    """Whether the call went out."""
    sent = False
    with suppress(ModelFailure), slot.attempt(workspace, run or uuid4()):
        sent = True
        if failure:
            raise failure
    return sent


def test_a_breaker_opens_for_one_workspace_probes_ever_less_often_when_that_costs_and_closes_on_any_reply(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(breaker, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    slot, silence, one_run = Breaker(), ModelFailure("timeout", "Silence.", maybe_billed=True), uuid4()
    assert all(attempt(slot, "a", silence, one_run) for _ in range(10))
    assert [attempt(slot, "a", silence) for _ in range(4)] == [True, True, False, False]

    probes = []
    for now[0] in range(1, 40):
        probes += [now[0]] * sum(attempt(slot, "a", silence) for _ in range(5))
    assert probes == [1, 3, 7, 15, 31]
    assert attempt(slot, "b") and attempt(slot, "a", silence) and attempt(slot, "a", silence)


@pytest.mark.parametrize(("share_of_requests", "share_of_tokens"), [(1 / 120, 0), (1 / 9000, 1 / 120)])
async def test_no_minute_holds_more_than_a_slots_limit_whoever_books_it(database, share_of_requests, share_of_tokens):
    slot, starts = uuid4().hex, []
    for _ in range(125):
        wait = await model_rates.book(database, slot, share_of_requests, share_of_tokens)
        [[now]] = await database.call("SELECT extract(epoch FROM clock_timestamp())::float8")
        starts.append((wait, now + wait))

    assert [wait for wait, _ in starts[:9]] == [0] * 9
    assert starts[120][1] - starts[0][1] >= 60
    assert await model_rates.book(database, uuid4().hex, 1 / 120, 2) == 0, (
        "another slot, and a call past the whole limit"
    )


async def test_calls_that_are_given_up_in_the_wait_or_never_sent_keep_nothing_booked(database):
    pacer = Pacer(slot := uuid4().hex, tokens_per_minute=1000)

    async def call(tokens, *, sent):
        async with pacer.turn(database, "batch", tokens) as turn:
            turn.tokens = tokens if sent else None

    async def seconds_booked():
        await asyncio.gather(*pacer._settling)
        return await model_rates.book(database, slot, 0, 0)

    await call(1000, sent=False)
    assert await seconds_booked() == 0
    await call(1000, sent=True)
    for seconds in (0, 0.001, 0.05, 0.05):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call(1000, sent=True), seconds)
    assert 0 < await seconds_booked() <= 60


def test_a_cut_stream_may_have_been_written_out_of_sight_before_its_first_word_and_after_its_last(monkeypatch):
    now = [1.0]
    monkeypatch.setattr(bills, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    (progress := bills.Progress()).note_sent()
    for now[0] in (3, 50):
        progress.note_streamed(10, thinking=False)
    now[0] = 60
    assert progress.output_bound() == 20 + (2 + 10) * 500 + 256


async def test_an_outage_is_outlasted_but_a_statement_that_keeps_timing_out_is_not(monkeypatch):
    monkeypatch.setattr(outages, "OUTAGE_RETRY_SECONDS", 0)

    async def attempt():
        if faults:
            raise faults.pop()
        return "Written."

    faults = [Unavailable("Postgres")] * 50 + [StatementTimeout()] * 4
    assert await outages.outlast_outage(attempt) == "Written."
    faults = [StatementTimeout()] * 5
    with pytest.raises(StatementTimeout):
        await outages.outlast_outage(attempt)
