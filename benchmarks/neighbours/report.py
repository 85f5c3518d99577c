"""What was measured beside one flood, and whether it is good enough."""

from dataclasses import asdict, dataclass

from benchmarks.neighbours.quiet import Timings
from benchmarks.results import Figures

TIMES_ALONE = 3
SECONDS_ON_FULL_CORES = 2
# Cores that are full for longer than this share of the time decide a p95.
FILLED_FROM = 0.05


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self) -> bool:
        too_high = self.at_most is not None and self.value > self.at_most
        return not too_high and (self.at_least is None or self.value >= self.at_least)

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        wanted = ", ".join(f"{words} {round(bound, 3):g}" for words, bound in bounds.items() if bound is not None)
        shown = f"{self.name} {round(self.value, 3):g}"
        return f"{shown} ({'' if self.met else 'MISSED: '}{wanted})" if wanted else shown


@dataclass(frozen=True)
class Report:
    alone: Timings
    beside: Timings
    cores_full: float
    peak_mb: dict[str, int]
    own_targets: list[Target]

    @property
    def lost(self) -> list[str]:
        return self.alone.lost + self.beside.lost

    @property
    def targets(self) -> list[Target]:
        allowed = max(TIMES_ALONE * self.alone.p95, SECONDS_ON_FULL_CORES if self.cores_full > FILLED_FROM else 0)
        return [
            Target("quiet runs", len(self.beside.seconds)),
            Target("lost", len(self.lost), at_most=0),
            Target("p95 s alone", self.alone.p95),
            Target("p95 s beside", self.beside.p95, at_most=allowed),
            Target("% of time on full cores", round(100 * self.cores_full)),
            *self.own_targets,
        ]

    @property
    def met(self) -> bool:
        return all(target.met for target in self.targets)

    def figures(self) -> Figures:
        return {"met": self.met, "targets": list(map(asdict, self.targets)), "peak_mb": self.peak_mb, "lost": self.lost}

    def __str__(self) -> str:
        memory = ", ".join(f"{service} {megabytes}" for service, megabytes in self.peak_mb.items())
        first_lost = [f"first lost run: {reason}" for reason in self.lost[:1]]
        return "; ".join([*map(str, self.targets), f"peak MB: {memory}", *first_lost])
