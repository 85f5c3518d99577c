"""The tails that are open on this replica. One lives for as long as it has a reader."""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from uuid import UUID

from nats.aio.msg import Msg

from ports_common.base.errors import Unavailable
from ports_common.database.pool import Database
from ports_common.service.bus import EVERY_STATUS_SUBJECT, Bus, run_subject
from ports_streamer.run_tail import RunTail


class Tails:
    def __init__(self, database: Database, bus: Bus) -> None:
        self._database, self._bus = database, bus
        # By the subject of their hints, and then by workspace, since a caller may name another workspace's run.
        self._tails: dict[str, dict[UUID, RunTail]] = {}
        self._following: set[asyncio.Task[None]] = set()
        self._closed = False

    def hearing_statuses(self) -> AbstractAsyncContextManager[None]:
        """A status changes a few times in a run, so hearing them all costs less than subscribing for each wait."""
        return self._bus.listen(EVERY_STATUS_SUBJECT, self._on_status)

    async def _on_status(self, message: Msg) -> None:
        for tail in self._tails.get(message.subject, {}).values():
            tail.hint_status()

    @contextmanager
    def open(self, workspace_id: UUID, run_id: UUID, first_step: int | None = None) -> Iterator[RunTail]:
        if self._closed:
            raise Unavailable("This replica of the streamer")
        subject = run_subject(run_id, "status" if first_step is None else "*")
        tails = self._tails.setdefault(subject, {})
        tail = tails.get(workspace_id)
        if tail is None:
            tail = tails[workspace_id] = RunTail(self._database, self._bus, workspace_id, run_id, first_step)
            task = asyncio.create_task(tail.follow())
            self._following.add(task)
            task.add_done_callback(self._following.discard)
        tail.readers += 1
        try:
            yield tail
        finally:
            tail.readers -= 1
            if not tail.readers:
                tails.pop(workspace_id).close()
                if not tails:
                    del self._tails[subject]

    def close(self) -> None:
        self._closed = True
        for tails in self._tails.values():
            for tail in tails.values():
                tail.close()
