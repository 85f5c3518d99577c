"""One reading of everything that could leak, as {"process: gauge": value}."""

import aiohttp
import psutil

from benchmarks.metrics import read_metric
from benchmarks.testbed import connected
from ports_cli.loopback import HOST
from ports_common.database.schema import SERVICE_ROLE
from tests.support.cluster import SERVICES, Cluster

Reading = dict[str, float]


async def monitor_nats(cluster: Cluster, port: int) -> str:
    """Restart NATS with its monitoring endpoint, and return the URL of its counts."""
    cluster.nats.child.command = [*cluster.nats.child.command, "--http_port", str(port)]
    await cluster.nats.restart()
    return f"http://{HOST}:{port}/varz"


async def read_gauges(cluster: Cluster, nats_counts_url: str) -> Reading:
    reading = {}
    for service in SERVICES:
        process = psutil.Process(cluster.process(service).pid)
        memory = process.memory_info()
        reading |= {
            # Less the pages of files, which the kernel may drop at any time and so hide a leak.
            f"{service}: MB": (memory.rss - memory.shared) / 2**20,
            f"{service}: files and sockets": process.num_fds(),
            f"{service}: threads": process.num_threads(),
            f"{service}: tasks": await read_metric(cluster.process(service).ops_url, "ports_asyncio_tasks"),
        }
    async with connected(cluster.urls.admin) as admin:
        count = "SELECT count(*) FROM pg_stat_activity WHERE usename = $1"
        reading["postgres: connections"] = await admin.fetchval(count, SERVICE_ROLE)
    async with aiohttp.request("GET", nats_counts_url, raise_for_status=True) as response:
        counts = await response.json()
    return reading | {f"nats: {name}": counts[name] for name in ("connections", "subscriptions")}
