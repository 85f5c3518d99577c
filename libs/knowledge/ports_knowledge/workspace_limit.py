"""Makes one workspace's work queue up within a process, so that it cannot crowd out the others'."""

import asyncio
from uuid import UUID
from weakref import WeakValueDictionary


class WorkspaceLimit:
    def __init__(self, *, at_once: int = 1) -> None:
        self._at_once = at_once
        self._in_use: WeakValueDictionary[UUID, asyncio.Semaphore] = WeakValueDictionary()

    def of(self, workspace_id: UUID) -> asyncio.Semaphore:
        return self._in_use.setdefault(workspace_id, asyncio.Semaphore(self._at_once))
