"""Moves evals on: starts their runs as room appears, and hands those that end to a worker to grade.

An eval's whole state is in its rows, so any replica can take any step, and a restart loses nothing.
"""

import asyncio
from typing import NoReturn
from uuid import UUID

from ports_admission import rounds, starts
from ports_admission.settings import AdmissionSettings
from ports_admission.store import evals, runs
from ports_common.base.errors import Refusal, Unavailable
from ports_common.base.wire import usd
from ports_common.database.pool import Connection, Database
from ports_common.evals.golden import GRADING_QUEUE, INCOMPLETE
from ports_common.service.bus import Bus
from ports_common.service.lifecycle import repeat, wait_for_event
from ports_common.tasks.enqueuing import enqueue

# The pause between looks doubles from the first to the second while nothing moves.
MIN_PAUSE_SECONDS = 0.1
MAX_PAUSE_SECONDS = 1.0
# The replica that creates an eval starts on it at once, so this only bounds how late another takes over.
IDLE_SECONDS = 5.0
# An eval starts no more runs once a version has errors on this many cases, and as this share of its results.
ERRORS_TO_STOP = 3
ERROR_SHARE_TO_STOP = 0.2


class EvalRunner:
    def __init__(self, database: Database, bus: Bus, settings: AdmissionSettings) -> None:
        self._database = database
        self._bus = bus
        self._settings = settings
        self._created = asyncio.Event()
        self._pause_seconds = 0.0

    def wake(self) -> None:
        self._created.set()

    async def run(self) -> NoReturn:
        await repeat(self._sweep, 0)

    async def _sweep(self) -> None:
        await wait_for_event(self._created, self._pause_seconds)
        self._created.clear()
        self._pause_seconds = min(max(2 * self._pause_seconds, MIN_PAUSE_SECONDS), MAX_PAUSE_SECONDS)
        if not (workspaces := await evals.workspaces_running(self._database)):
            self._pause_seconds = IDLE_SECONDS
        elif await rounds.visit(workspaces, self._attend):
            self._pause_seconds = MIN_PAUSE_SECONDS

    async def _attend(self, workspace_id: UUID) -> bool:
        async with self._database.workspace(workspace_id, read_only=True) as connection:
            running = await evals.list_running(connection)
        moved = False
        for eval_id in running:
            async with rounds.with_lock_timeout(self._database, workspace_id) as connection:
                moved |= await _collect(connection, eval_id)
                # Looking first, without the workspace's lock, keeps an eval that has no room out of admission's way.
                has_room = await evals.next_to_start(connection, eval_id, self._settings.max_agent_cost_usd)
                unjudged = has_room and await evals.unjudged_version(
                    connection, eval_id, ERRORS_TO_STOP, ERROR_SHARE_TO_STOP
                )
            if unjudged:
                why = f"It was stopped, because too many runs of version {unjudged} could not be judged."
                async with rounds.with_lock_timeout(self._database, workspace_id) as connection:
                    await runs.lock_workspace(connection)
                    await evals.stop(connection, eval_id, INCOMPLETE, why)
                continue
            while has_room and await self._start_next(workspace_id, eval_id):
                moved = True
        return moved

    async def _start_next(self, workspace_id: UUID, eval_id: UUID) -> bool:
        try:
            async with rounds.with_lock_timeout(self._database, workspace_id) as connection:
                await runs.lock_workspace(connection)
                result = await evals.next_to_start(connection, eval_id, self._settings.max_agent_cost_usd)
                if result is None:
                    return False
                run = await starts.create_for_eval(connection, self._settings, result)
                if run.budgets.max_cost_usd < result.wanted_usd:
                    # With a lowered budget it could fail for want of money, and the version would get the blame.
                    raise Refusal(
                        "spend_cap_exceeded",
                        f"A run of version {result.version} may cost ${usd(result.wanted_usd)}, and"
                        f" ${usd(run.budgets.max_cost_usd)} is left of the monthly cap. Raise that, or lower"
                        " maxCostUsd.",
                    )
                await evals.record_start(connection, result, run.id)
        except Unavailable:
            raise
        except Refusal as refusal:
            async with rounds.with_lock_timeout(self._database, workspace_id) as connection:
                if refusal.retry_after_seconds or refusal.code == "workspace_paused":
                    await evals.note_wait(connection, eval_id, refusal.detail)
                else:
                    await runs.lock_workspace(connection)
                    await evals.stop(connection, eval_id, refusal.code, refusal.detail)
            return False
        await self._bus.announce_queued()
        return True


async def _collect(connection: Connection, eval_id: UUID) -> bool:
    """Deal with what has ended, and say whether any run had."""
    ended = await evals.lock_ended(connection, eval_id)
    for run_id in ended:
        task_id = await enqueue(connection, GRADING_QUEUE, {"runId": str(run_id)})
        await evals.record_grading(connection, run_id, task_id)
    await evals.close_ungraded(connection, eval_id)
    await evals.finish_if_done(connection, eval_id)
    return bool(ended)
