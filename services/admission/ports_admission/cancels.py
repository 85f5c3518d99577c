"""What follows the commit of a cancel, whatever asked for it."""

from collections.abc import Mapping
from uuid import UUID

from ports_common.base.telemetry import RUNS_ENDED
from ports_common.runs.status import RunStatus
from ports_common.service.bus import Bus


async def announce_cancels(bus: Bus, ended: Mapping[UUID, bool]) -> None:
    """`ended` says of each run whether it ended at once. Its readers hear of that, and otherwise its worker does."""
    if count := sum(ended.values()):
        RUNS_ENDED.add(count, {"status": RunStatus.CANCELLED.value})
        await bus.announce_queued()  # for a turn that was waiting for one of them
    for run_id, at_once in ended.items():
        await (bus.announce_status if at_once else bus.announce_cancel)(run_id)
