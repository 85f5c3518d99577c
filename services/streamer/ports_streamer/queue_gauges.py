"""Gauges of the whole installation's queue, which are what workers are scaled on."""

from collections.abc import Iterable

from opentelemetry.metrics import CallbackOptions, Observation

from ports_common.base.telemetry import meter
from ports_common.database.pool import Database
from ports_common.runs.status import ACTIVE, RunStatus
from ports_streamer.store import usage

MEASURE_EVERY_SECONDS = 5.0


class QueueGauges:
    """A scrape reads the latest measurement, so it neither waits for Postgres nor adds to its load."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_status: dict[str, usage.RunCount] = {}
        meter.create_observable_gauge("ports.active_runs", [self._active], description="Active runs, by status.")
        meter.create_observable_gauge("ports.queue.depth", [self._depth], description="Runs waiting for a worker.")
        meter.create_observable_gauge("ports.queue.age", [self._age], "s", "How long the oldest of them has waited.")

    async def measure(self) -> None:
        self._by_status = await usage.count_active_runs(self._database)

    def _active(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(self._count(status).runs, {"status": status.value}) for status in ACTIVE]

    def _depth(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(self._count(RunStatus.QUEUED).due)]

    def _age(self, _: CallbackOptions) -> Iterable[Observation]:
        return [Observation(self._count(RunStatus.QUEUED).oldest_seconds)]

    def _count(self, status: str) -> usage.RunCount:
        return self._by_status.get(status, usage.RunCount())
