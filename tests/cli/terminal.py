"""Runs `ports` on a pseudo-terminal."""

import os
import pty
import subprocess
import sys
from contextlib import contextmanager, suppress


@contextmanager
def on_a_terminal(*arguments, **env):
    """Yields the process, a function that returns all that it has shown so far, and one that types."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    shown = bytearray()

    def screen():
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown.extend(chunk)
        return shown.decode(errors="replace")

    command, env = [sys.executable, "-m", "ports_cli", *arguments], os.environ | {"TERM": "xterm"} | env
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        try:
            yield process, screen, lambda text: os.write(ours, text.encode())
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
