"""Token buckets, one for each key on each replica."""

import time
from collections.abc import Hashable

from ports_common.base.errors import Refusal

BURST_SECONDS = 2
MAX_BUCKETS = 100_000


class RateLimit:
    def __init__(self, per_second: float, whose: str) -> None:
        self._per_second = per_second
        self._burst = max(per_second * BURST_SECONDS, 1)
        self._whose = whose
        self._buckets: dict[Hashable, tuple[float, float]] = {}

    def take(self, key: Hashable) -> None:
        now = time.monotonic()
        tokens, counted_at = self._buckets.pop(key, (self._burst, now))
        tokens = min(tokens + (now - counted_at) * self._per_second, self._burst)
        if len(self._buckets) >= MAX_BUCKETS:
            del self._buckets[next(iter(self._buckets))]  # the one that has been idle longest
        self._buckets[key] = (tokens - 1 if tokens >= 1 else tokens, now)
        if tokens < 1:
            raise Refusal("rate_limited", f"{self._whose} may make {self._per_second:g} requests a second. Slow down.")
