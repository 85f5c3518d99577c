"""Keeps a stack's processes running, and makes sure that none is left when it ends."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import psutil

from ports_cli.data_folder import DataFolder
from ports_cli.stack.child import POLL_SECONDS, Child
from ports_common.base.errors import StartupError
from ports_common.base.shapes import Shape

FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 10.0
LEFTOVER_SECONDS = 15.0
# Start times are derived from the time of boot, which moves a little when the clock is adjusted.
START_TIME_TOLERANCE_SECONDS = 2.0
MAX_LOG_BYTES = 20 * 1024 * 1024
CHILDREN_FILE = "children.json"


class _Started(Shape):
    pid: int
    # Tells the process from a later one that was given the same id.
    started_at: float
    orphan_signal: int


class _RunningChildren(Shape):
    children: list[_Started]


class Supervisor:
    def __init__(self, folder: DataFolder, report: Callable[[str], None]) -> None:
        self._folder = folder
        self._report = report
        self._tiers: list[Sequence[Child]] = []

    @property
    def children(self) -> list[Child]:
        return [child for tier in self._tiers for child in tier]

    async def end_leftovers(self) -> None:
        """End what a killed supervisor left. On Linux the kernel has told them already, so this mostly waits."""
        recorded = self._folder.read(CHILDREN_FILE, _RunningChildren)
        for started in recorded.children if recorded else []:
            with suppress(psutil.Error):
                process = psutil.Process(started.pid)
                if abs(process.create_time() - started.started_at) < START_TIME_TOLERANCE_SECONDS:
                    process.send_signal(started.orphan_signal)
                    process.resume()
                    await _wait_until_ended(process)

    async def start(self, tier: Sequence[Child]) -> None:
        """Start these together and wait until all are ready. Tiers stop in the reverse of their starting order."""
        self._tiers.append(tier)
        for child in tier:
            self._launch(child)
        waits = [asyncio.create_task(child.wait_ready()) for child in tier]
        try:
            await asyncio.gather(*waits)
        finally:
            for wait in waits:
                wait.cancel()

    async def keep_running(self, child: Child, on_restart: Callable[[], object]) -> NoReturn:
        delay = 0.0
        while True:
            await child.wait()
            self._report(f"{child.name} ended ({child.exit_reason()}); starting it again")
            await asyncio.sleep(delay)
            self._launch(child)
            on_restart()
            try:
                await child.wait_ready()
                delay = 0.0
            except StartupError:
                delay = min(max(delay * 2, FIRST_RETRY_SECONDS), MAX_RETRY_SECONDS)

    async def stop(self, seconds: float) -> None:
        for tier in reversed(self._tiers):
            await asyncio.gather(*(child.stop(seconds) for child in tier))
        (self._folder.path / CHILDREN_FILE).unlink(missing_ok=True)

    def hurry(self) -> None:
        """Give up on draining."""
        for child in self.children:
            child.send(child.orphan_signal)

    def _launch(self, child: Child) -> None:
        if child.log_file.exists() and child.log_file.stat().st_size > MAX_LOG_BYTES:
            child.log_file.replace(child.log_file.with_suffix(".old.log"))
        child.start()
        running = [
            _Started(pid=each.pid, started_at=psutil.Process(each.pid).create_time(), orphan_signal=each.orphan_signal)
            for each in self.children
            if each.running
        ]
        self._folder.write(CHILDREN_FILE, _RunningChildren(children=running))


async def _wait_until_ended(process: psutil.Process) -> None:
    deadline = time.monotonic() + LEFTOVER_SECONDS
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        if time.monotonic() > deadline:
            process.kill()
        await asyncio.sleep(POLL_SECONDS)
