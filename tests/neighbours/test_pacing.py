"""The breaker, and the limits that a slot states."""

from contextlib import suppress
from uuid import uuid4

import pytest

from ports_common.store import model_rates
from ports_models.calls import ModelFailure
from ports_worker import breaker
from ports_worker.breaker import Breaker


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
