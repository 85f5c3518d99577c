"""A run's wall clock, which leaves out the time that it loses to outages and to other runs."""

import time


class RunClock:
    def __init__(self, running_ms: int) -> None:
        self._zero = time.monotonic() - running_ms / 1000

    @property
    def running_ms(self) -> int:
        return round((time.monotonic() - self._zero) * 1000)

    def turn_back_to(self, running_ms: int) -> None:
        """The time since that reading was not the run's own."""
        self._zero = time.monotonic() - running_ms / 1000
