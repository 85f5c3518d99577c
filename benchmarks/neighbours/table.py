"""The floods' results, as the table in docs/performance.md."""

import importlib
from collections.abc import Mapping

from benchmarks.markdown import Cell, table, verdict
from benchmarks.neighbours import floods
from benchmarks.results import Figures

COLUMNS = {"lost": "Runs lost", "p95 s alone": "p95 alone, s", "p95 s beside": "p95 beside it, s"}
UNSHOWN = {"quiet runs", "% of time on full cores"}


def floods_table(measured: Mapping[str, Figures]) -> str:
    rows: list[list[Cell]] = []
    for name, figures in sorted(measured.items()):
        values = {target["name"]: target["value"] for target in figures["targets"]}
        own = (f"{what}: {round(value, 2):g}" for what, value in values.items() if what not in {*COLUMNS, *UNSHOWN})
        flood = importlib.import_module(f"{floods.__name__}.{name}").__doc__
        rows.append([flood, *(values[column] for column in COLUMNS), "; ".join(own), verdict(figures["met"])])
    return table(["Flood", *COLUMNS.values(), "Also", "Targets"], rows)
