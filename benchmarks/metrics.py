"""Reads what a service says of itself at `/metrics`."""

import aiohttp
from prometheus_client.parser import text_string_to_metric_families


async def read_metric(ops_url: str, name: str) -> float:
    """Of a metric that has no labels."""
    async with aiohttp.request("GET", f"{ops_url}/metrics", raise_for_status=True) as response:
        families = text_string_to_metric_families(await response.text())
    [value] = [family.samples[0].value for family in families if family.name == name]
    return value
