"""Whether each gauge has levelled off: its level in the last quarter of the readings, against that in the second."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.markdown import number, table, verdict
from benchmarks.results import Figures

# How far a level may rise. Pools fill to their busiest moment, and the work in hand varies.
ALLOWED_RISE = {"MB": 3, "files and sockets": 6, "threads": 2, "tasks": 10, "connections": 6, "subscriptions": 6}


@dataclass(frozen=True)
class Level:
    process: str
    gauge: str
    # The median of each quarter. The first is the warm-up.
    quarters: list[float]

    @property
    def rise(self) -> float:
        return self.quarters[3] - self.quarters[1]

    @property
    def steady(self) -> bool:
        return self.rise <= ALLOWED_RISE[self.gauge]


def levels(readings: Sequence[dict[str, float]]) -> list[Level]:
    quarters = [readings[len(readings) * part // 4 : len(readings) * (part + 1) // 4] for part in range(4)]
    return [
        Level(*name.split(": "), [statistics.median(reading[name] for reading in quarter) for quarter in quarters])
        for name in readings[0]
    ]


def passed(soak: Figures) -> bool:
    return not soak["failures"] and all(level.steady for level in levels(soak["readings"]))


def summary(soak: Figures) -> str:
    return (
        f"In {soak['minutes']:g} minutes there were {sum(soak['visits'].values()):,} visits, of which"
        f" {len(soak['failures']):,} failed. They made {soak['model_calls']:,} model calls,"
        f" {soak['tool_calls']:,} calls to an MCP server and {soak['deliveries']:,} webhook deliveries."
        f" That took {soak['cores']:.2f} cores."
    )


def levels_table(soak: Figures) -> str:
    def shown(level: Level, value: float) -> str:
        return f"{value:.1f}" if level.gauge == "MB" else number(round(value))

    rows = [
        [
            f"{level.process}: {level.gauge}",
            *(shown(level, value) for value in (*level.quarters, level.rise)),
            ALLOWED_RISE[level.gauge],
            verdict(level.steady),
        ]
        for level in levels(soak["readings"])
    ]
    return table(["Median by quarter", "1st", "2nd", "3rd", "4th", "4th less 2nd", "Allowed", "Result"], rows)
