"""Starts a service by forking a process that has already imported it, which saves seconds on every start.

The service is a process of its own all the same, with its own variables, signals and exit code.
"""

import multiprocessing
import os
import sys
import threading
from contextlib import suppress

from ports_cli.stack.child import Child

PRELOADED = [
    __name__,
    "ports_cli.main",
    "ports_cli.stack.commands.serve",
    "ports_models.drivers.through_litellm",
    *(f"ports_{service}.main" for service in ("gateway", "admission", "streamer", "worker", "mcp")),
]

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(PRELOADED)


class ForkedChild(Child):
    """`command` is the arguments of `ports`."""

    def start(self):
        assert not self.running, f"{self.name} is already running"
        with self.log_file.open("ab") as log:
            self._log_start = log.tell()
        self._process = _Fork(target=_run_ports, args=(self.command, dict(self.env), self.log_file))
        self._process.start()


class _Fork(_forks.Process):
    """With the two methods of `subprocess.Popen` that a `Child` uses."""

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        if self.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _run_ports(arguments, env, log_file):
    from ports_cli.main import main

    os.setsid()
    threading.Thread(target=_die_with_the_tests, daemon=True).start()
    with log_file.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    set_by_imports = {name: value for name, value in os.environ.items() if name.startswith("LITELLM_")}
    os.environ.clear()
    os.environ.update(env | set_by_imports)
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    main(arguments)


def _die_with_the_tests():
    multiprocessing.parent_process().join()
    os._exit(1)
