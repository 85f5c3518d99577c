"""Starts the runs of schedules that are due. Any number of replicas may do so at once.

A replica reads a schedule, works out what to do, and commits that only if the row is still as it read it. All times
are the database's.
"""

import logging
from datetime import timedelta
from uuid import UUID

from ports_admission import rounds, starts
from ports_admission.settings import AdmissionSettings
from ports_admission.store import runs, schedules
from ports_admission.store.schedules import DueSchedule, Tick
from ports_common.base.errors import Refusal, Unavailable
from ports_common.database.pool import Connection, Database
from ports_common.service.bus import Bus

log = logging.getLogger(__name__)

SWEEP_SECONDS = 1.0
# Of one workspace, before the others get their turn.
SCHEDULES_PER_TURN = 20
# Later than this is downtime, after which one run stands for all the times that were missed.
MAX_LATENESS = timedelta(seconds=10)
MAX_RETRY_PAUSE_SECONDS = 60


class Scheduler:
    def __init__(self, database: Database, bus: Bus, settings: AdmissionSettings) -> None:
        self._database = database
        self._bus = bus
        self._settings = settings

    async def sweep(self) -> None:
        while await rounds.visit(await schedules.workspaces_due(self._database), self._attend):
            pass

    async def _attend(self, workspace_id: UUID) -> bool:
        async with self._database.workspace(workspace_id, read_only=True) as connection:
            due = await schedules.list_due(connection, SCHEDULES_PER_TURN)
        moved = False
        for schedule in due:
            try:
                await self._fire(schedule)
                moved = True
            except Unavailable:
                raise
            except Exception:
                log.exception("schedule %s of workspace %s cannot be started", schedule.name, workspace_id)
        return moved

    async def _fire(self, schedule: DueSchedule) -> None:
        due = schedule.due_at
        late = schedule.now - schedule.wake_at > MAX_LATENESS
        latest = schedule.timetable.latest(due, schedule.now) if late else due
        tick = Tick(schedule.name, due, schedule.missed_since, schedule.refusals)
        if latest > due and schedule.error_code:
            # Downtime cut its retries short. The catch-up comes next.
            await self._refused(schedule, tick, Refusal(schedule.error_code, schedule.error_message or ""))
            return
        tick = Tick(tick.schedule, latest, due if latest > due else tick.missed_since, tick.attempts + 1)
        try:
            async with rounds.with_lock_timeout(self._database, schedule.workspace_id) as connection:
                await runs.lock_workspace(connection)
                if not await schedules.lock_unchanged(connection, schedule):
                    return
                in_doubt = schedule.restored_at and (tick.missed_since or due) <= schedule.restored_at
                run = await starts.create_scheduled(
                    connection,
                    self._settings,
                    schedule,
                    tick.scheduled_for,
                    created_by=f"schedule:{schedule.name}",
                    restored_at=schedule.restored_at if in_doubt else None,
                )
                await schedules.record_start(connection, tick, run.id)
                await _advance(connection, schedule, tick)
        except Unavailable:
            raise
        except Refusal as refusal:
            await self._refused(schedule, tick, refusal)
        else:
            await self._bus.announce_queued()

    async def _refused(self, schedule: DueSchedule, tick: Tick, refusal: Refusal) -> None:
        """Try again until the time for retries is over or the next run is due, and then give up."""
        now = schedule.now
        patience = timedelta(seconds=self._settings.schedule_retry_seconds)
        following = next(schedule.timetable.after(tick.scheduled_for))
        deadline = min((schedule.first_refused_at or now) + patience, following)
        async with rounds.with_lock_timeout(self._database, schedule.workspace_id) as connection:
            await runs.lock_workspace(connection)
            if not await schedules.lock_unchanged(connection, schedule):
                return
            if now < deadline:
                pause = timedelta(seconds=min(2**tick.attempts, MAX_RETRY_PAUSE_SECONDS))
                await schedules.postpone(connection, tick, refusal, min(now + pause, deadline))
            else:
                await schedules.record_refusal(connection, schedule, tick, refusal)
                await _advance(connection, schedule, tick)


async def _advance(connection: Connection, schedule: DueSchedule, tick: Tick) -> None:
    due_at, wake_at = schedule.timetable.next_start(tick.scheduled_for, schedule.jitter_seconds)
    await schedules.advance(connection, tick.schedule, due_at, wake_at)
