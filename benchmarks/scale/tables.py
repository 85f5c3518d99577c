"""The scenarios' results as tables, beside their targets. Any scenario may be absent."""

from collections.abc import Iterator, Mapping

from benchmarks.markdown import Cell, number, table, verdict
from benchmarks.results import Figures

Row = tuple[str, str, str, bool]

# Polling goes by the clock, so the counts of two equal passes differ by a few.
FLAT_WITHIN = 1.5
# As for a million stored runs.
SLOWER_AT_MOST = 1.5


def _waiting(figures: Figures) -> Iterator[Row]:
    what, kb, lost = f"{figures['runs']:,} runs waiting in one worker", figures["kb_each"], figures["leases_lost"]
    yield f"{what}: memory each", f"{number(kb)} KB", "under 200 KB", kb < 200
    yield f"{what}: leases lost", f"{lost:,}", "none", lost == 0


def _streams(figures: Figures) -> Iterator[Row]:
    what, kb = f"{figures['streams']:,} streams on {figures['runs']} runs", sum(figures["kb_each"].values())
    yield f"{what}: memory each", f"{number(kb)} KB", "under 100 KB", kb < 100
    if refused := sum(figures["refusals"].values()):
        yield f"{what}: refused at first", f"{refused:,}", "none", False
    delays = f"p99 {number(figures['p99_ms'])} ms (p50 {number(figures['p50_ms'])})"
    rate = f"{figures['frames_per_second']:,.0f} frames/s"
    yield f"{what}: commit to client at {rate}", delays, "p99 under 250 ms", figures["p99_ms"] < 250


def _readers(figures: Figures) -> Iterator[Row]:
    totals = {int(readers): sum(counts.values()) for readers, counts in figures["statements"].items()}
    what = f"Statements for {' / '.join(map(number, totals))} readers of one run"
    yield what, " / ".join(map(number, totals.values())), "flat", max(totals.values()) <= FLAT_WITHIN * totals[1]


def _stored(figures: Figures) -> Iterator[Row]:
    for operation, median in figures["median_ms"].items():
        ratio = median["full"] / median["empty"]
        measured = f"{number(median['full'])} ms, {number(ratio)} times empty"
        yield f"{figures['runs']:,} stored runs: {operation}", measured, "at most 1.5 times", ratio <= 1.5


def _idle(figures: Figures) -> Iterator[Row]:
    percent = sum(figures["cpu_percent"].values())
    yield "The idle stack", f"{percent:.1f}% of a core", "under 3%", percent < 3


def suspended_table(figures: Figures) -> str:
    before, after = figures["before"], figures["after"]
    rows: list[list[Cell]] = []
    for what, name in (("Slots in use, by the worker's metrics", "slots"), ("Leases, by the database", "leases")):
        rows.append([what, before[name], after[name], None, "none", verdict(after[name] == 0)])
    for what, name in (("A plain run, ms", "plain_ms"), ("A token's turn in a thread, ms", "turn_ms")):
        ratio = after[name] / before[name]
        rows.append(
            [what, before[name], after[name], ratio, f"at most {SLOWER_AT_MOST}", verdict(ratio <= SLOWER_AT_MOST)]
        )
    rates, least = (before["runs_per_second"], after["runs_per_second"]), 1 / SLOWER_AT_MOST
    ratio = rates[1] / rates[0]
    rows.append(["Runs a second", *rates, ratio, f"at least {least:.2f}", verdict(ratio >= least)])
    for what, name in (("Postgres's CPU ms for each", "postgres_ms_per_run"), ("Idle, % of a core", "idle_percent")):
        rows.append([what, before[name], after[name], after[name] / before[name], None, None])
    return table(["Measure", "None waiting", f"{figures['runs']:,} waiting", "Ratio", "Target", "Result"], rows)


def targets_table(results: Mapping[str, Figures]) -> str:
    scenarios = {"waiting": _waiting, "streams": _streams, "readers": _readers, "stored": _stored, "idle": _idle}
    rows = [row for name, rows_of in scenarios.items() if name in results for row in rows_of(results[name])]
    return table(["Measure", "Measured", "Target", "Result"], [[*cells, verdict(met)] for *cells, met in rows])
