"""CI runs no benchmark, so nothing else would notice that one imports a name that has moved."""

import importlib

import pytest

from benchmarks.neighbours import floods

COMMANDS = ["page", "recovery", "search_quality", "search_scale", "peers.__main__", "scale.__main__", "soak.__main__"]
NEIGHBOURS = ["neighbours.__main__", *(f"neighbours.floods.{name}" for name in floods.NAMES)]


@pytest.mark.parametrize(
    "module", [*COMMANDS, *NEIGHBOURS, "peers.driver", "peers.engines.ports", "peers.engines.floor"]
)
def test_a_benchmark_can_be_imported(module):
    assert importlib.import_module(f"benchmarks.{module}").__doc__
