"""Samples the services' memory and the machine's cores, in a thread, so that a busy event loop hides no peak."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Self

import psutil

SAMPLE_SECONDS = 0.05
SAMPLES_IN_WINDOW = 10
FULL_PERCENT = 90


class Gauges:
    def __init__(self, pids: Mapping[str, Sequence[int]]) -> None:
        self._replicas = [(service, psutil.Process(pid)) for service in pids for pid in pids[service]]
        self._windows_full: list[bool] = []
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._sample)
        # Of a service's largest replica, with its child processes.
        self.peak_mb = {service: 0 for service, _ in self._replicas}

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    @property
    def cores_full(self) -> float:
        """The share of the time in which every core was busy."""
        return sum(self._windows_full) / max(len(self._windows_full), 1)

    def _sample(self) -> None:
        for number in count():
            if number % SAMPLES_IN_WINDOW == 0:
                families = [(service, _family(process)) for service, process in self._replicas]
                percent = psutil.cpu_percent()
                if number:
                    self._windows_full.append(percent >= FULL_PERCENT)
            for service, family in families:
                self.peak_mb[service] = max(self.peak_mb[service], sum(map(_resident_bytes, family)) // 10**6)
            if self._ended.wait(SAMPLE_SECONDS):
                return


def _family(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def _resident_bytes(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return int(process.memory_info().rss)
    return 0
