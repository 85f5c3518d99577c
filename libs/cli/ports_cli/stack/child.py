"""A child process that logs to a file, can be started again, and does not outlive its parent."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ports_cli.stack import launcher
from ports_common.base.errors import StartupError

POLL_SECONDS = 0.05
READY_SECONDS = 120.0
STOP_SECONDS = 30.0
LOG_TAIL_BYTES = 16 * 1024


def bound_to_parent(command: Sequence[str | Path], orphan_signal: signal.Signals, user: str | None = None) -> list[str]:
    """The command that runs `command`, and has it sent `orphan_signal` when this process dies."""
    launch = [sys.executable, "-I", "-S", launcher.__file__, str(os.getpid()), str(orphan_signal.value), user or ""]
    return [*launch, *map(str, command)]


@dataclass(eq=False)
class Child:
    name: str
    command: Sequence[str | Path]
    log_file: Path
    env: Mapping[str, str] = field(repr=False)
    probe: Callable[[], Awaitable[bool]] | None = None
    cwd: Path | None = None
    user: str | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    # Sent by the kernel if the parent dies without having stopped this child.
    orphan_signal: signal.Signals = signal.SIGKILL

    _process: "subprocess.Popen[bytes] | None" = field(default=None, init=False)
    _log_start: int = field(default=0, init=False)

    @property
    def pid(self) -> int:
        assert self._process, f"{self.name} has not been started"
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        return self._process.poll() if self._process else None

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, stdin: IO[bytes] | None = None) -> None:
        """Call this from the main thread: Linux counts the end of the starting thread as the parent's death."""
        assert not self.running, f"{self.name} is already running"
        self.log_file.parent.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
            # In a session of its own it misses the terminal's Ctrl-C, so the parent chooses the order of stopping.
            self._process = subprocess.Popen(
                bound_to_parent(self.command, self.orphan_signal, self.user),
                stdin=stdin or subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self.env,
                cwd=self.cwd,
                start_new_session=True,
            )

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    async def is_ready(self) -> bool:
        return self.running and (self.probe is None or await self.probe())

    async def wait_ready(self, seconds: float = READY_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        while not await self.is_ready():
            if not self.running:
                raise StartupError(f"{self.name} did not start: {self.exit_reason()}")
            if time.monotonic() > deadline:
                raise StartupError(f"{self.name} was not ready within {seconds:g} s; see {self.log_file}")
            await asyncio.sleep(POLL_SECONDS)

    async def wait(self) -> int:
        while (code := self.exit_code) is None:  # noqa: ASYNC110 - asyncio's own watcher needs a thread per child
            await asyncio.sleep(POLL_SECONDS)
        return code

    async def stop(self, seconds: float = STOP_SECONDS) -> None:
        """Ask it to end, and kill it if it has not within `seconds`."""
        if self.running:
            self.send(self.stop_signal)
            self.send(signal.SIGCONT)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), seconds)
            await self.kill()

    async def kill(self) -> None:
        if self.running:
            self.send(signal.SIGKILL)
            await self.wait()

    def log_tail(self) -> list[str]:
        """The last lines that it has written since it was last started."""
        with self.log_file.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - LOG_TAIL_BYTES))
            return [line for line in log.read().decode(errors="replace").splitlines() if line.strip()]

    def exit_reason(self) -> str:
        """One line on why it ended."""
        code, lines = self.exit_code or 0, self.log_tail()
        if code == os.EX_CONFIG and lines:
            return lines[-1].removeprefix("ports: ")
        if code < 0:
            return f"killed by signal {-code}"
        fatal = [line for line in lines if "FATAL" in line or "error:" in line]
        return f"{(fatal or lines or [f'exit code {code}'])[-1]} (see {self.log_file})"
