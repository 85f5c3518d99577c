"""Real processes that a test can kill, freeze and start again."""

import re
import signal
from contextlib import suppress

import httpx
import psutil

from tests.support.waiting import eventually

# Every process whose owner is still open, so that a failed test can show their logs.
WATCHED = []


class Process:
    """`port` is what it serves on, and `ops_port` its health endpoints. Both stay the same when it restarts."""

    def __init__(self, child, port=None, ops_port=None):
        self.child = child
        self.port = port
        self.ops_port = ops_port
        WATCHED.append(self)

    @property
    def pid(self):
        return self.child.pid

    @property
    def running(self):
        return self.child.running

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.address}"

    @property
    def ops_url(self):
        return f"http://127.0.0.1:{self.ops_port}"

    def log(self):
        """All that it has written, over all its restarts."""
        return self.child.log_file.read_text(errors="replace")

    async def start(self, *, wait=True):
        self.child.start()
        if wait:
            await self.wait_ready()

    async def wait_ready(self):
        await self.child.wait_ready()

    async def wait(self):
        """Wait until it has ended, and return its exit code."""
        return await self.child.wait()

    async def kill(self):
        """SIGKILL, for its own children too, as when a machine loses power."""
        family = self._signal_family(signal.SIGSTOP)
        for member in reversed(family):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        if family:
            await self.wait()
            await eventually(lambda: not any(map(is_alive, family)))

    async def terminate(self, *, wait=True):
        """Ask it to stop. Returns its exit code, unless `wait` is false."""
        self.child.send(self.child.stop_signal)
        return await self.wait() if wait else None

    stop = terminate

    def freeze(self):
        self._signal_family(signal.SIGSTOP)

    def thaw(self):
        self._signal_family(signal.SIGCONT)

    async def restart(self, *, env=None, wait=True):
        """Stop it if it is running, and start it again, with `env` added to its variables."""
        self.thaw()
        await self.child.stop()
        self.child.env = {**self.child.env, **(env or {})}
        await self.start(wait=wait)

    async def close(self):
        WATCHED.remove(self)
        if self.child.name == "postgres":  # killed, it would leave its shared memory behind
            self.thaw()
            await self.child.stop()
        await self.kill()

    def _signal_family(self, number):
        if not self.running:
            return []
        self.child.send(number)
        family = []
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.pid)
            family = [parent, *parent.children(recursive=True)]
        for member in family[1:]:
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)
        return family


def is_alive(process):
    """Whether a psutil process still runs. One that only waits to be reaped does not."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def open_streams(service):
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        metrics = (await http.get(f"{service.ops_url}/metrics")).text
    return float(re.search(r"^ports_open_streams\S* (\S+)$", metrics, re.MULTILINE)[1])
