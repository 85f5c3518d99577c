"""The soak's verdict tells a gauge that keeps rising from one that only warms up or spikes."""

import pytest

from benchmarks.soak.levels import passed

READINGS = range(240)


def soak(gauge, value_at, failures=()):
    return {"failures": failures, "readings": [{f"worker: {gauge}": value_at(number)} for number in READINGS]}


@pytest.mark.parametrize("gauge", ["MB", "files and sockets", "threads", "tasks", "connections", "subscriptions"])
def test_a_gauge_that_rises_by_one_in_ten_readings_fails(gauge):
    assert not passed(soak(gauge, lambda number: 100 + number // 10))


def test_warming_up_and_spikes_pass_unless_a_visit_failed():
    def value_at(number):
        return 100 + min(number, 60) + (500 if number % 7 == 0 else 0)

    assert passed(soak("MB", value_at))
    assert not passed(soak("MB", value_at, failures=["fork: TimeoutError()"]))
