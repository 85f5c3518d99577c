"""Runs that wait for something other than the model: what they hold, and what they cost their workspace's new runs."""

import asyncio
import json
import os
import statistics
import time
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import uuid4

import aiohttp

from benchmarks.meter import Meter
from benchmarks.metrics import read_metric
from benchmarks.peers.workload import AGENT, CONCURRENCY, Job
from benchmarks.results import Figures
from benchmarks.scale.slow_runs import DOCUMENTS, PATIENCE_SECONDS, POLL_SECONDS
from benchmarks.testbed import Testbed, connected
from tests.support.cluster import Cluster

RUNS = 10_000
DAY_SECONDS = 86_400
WAITING_AGENT = "desk"
WAITING_CONFIG = {
    "systemPrompt": "Help.",
    "tools": ["ask_user", "wait_for_event", "sleep"],
    "callerTools": [
        {"name": "refund"},
        {"name": "ship", "timeoutSeconds": DAY_SECONDS},
        {"name": "locate", "runBy": "user"},
    ],
    "requireApproval": ["refund"],
}
# One for each kind of wait, with a served tool and a user's.
CALLS = [
    ("refund", {}),
    ("ask_user", {"question": "Which order?"}),
    ("ship", {}),
    ("locate", {}),
    ("wait_for_event", {"name": "paid", "timeoutSeconds": DAY_SECONDS}),
    ("sleep", {"seconds": DAY_SECONDS}),
]
RUNS_PER_SUBJECT = 2
# Each has a thread of this many turns. A plain run goes between every two.
END_USERS, TURNS = 30, 5
PASSES, RUNS_PER_PASS = 3, 300
# Autovacuum comes once a minute, and so falls into one of these at most.
IDLE_SPELLS, IDLE_SECONDS = 3, 10


class Workspace:
    def __init__(self, http: aiohttp.ClientSession, key: str) -> None:
        self._http, self._key = http, key

    async def post(self, path: str, body: object, key: str | None = None) -> Any:
        async with self._http.post(path, json=body, headers={"Authorization": f"Bearer {key or self._key}"}) as reply:
            return await reply.json()

    async def seconds_to_answer(self, job: Job, key: str | None = None, **fields: object) -> float:
        started = time.perf_counter()
        run = await self.post(f"agents/{AGENT}/runs?wait=60", {"input": job.task, **fields}, key)
        assert run["answer"] == f"done after {job.tool_calls} documents", run
        return time.perf_counter() - started

    async def start_waiting_run(self, number: int) -> None:
        task = json.dumps({"run": str(uuid4()), "tools": 1, "call": CALLS[number % len(CALLS)]})
        body = {"input": task, "subject": f"user-{number // RUNS_PER_SUBJECT}", "threadId": f"thread-{number}"}
        await self.post(f"agents/{WAITING_AGENT}/runs", body | {"visibleToSubject": True})


async def side_by_side(count: int, work: Callable[[int], Awaitable[object]]) -> None:
    numbers = iter(range(count))

    async def take_turns() -> None:
        for number in numbers:
            await work(number)

    await asyncio.gather(*(take_turns() for _ in range(CONCURRENCY)))


async def idle_percent(pids: dict[str, int]) -> float:
    meter = Meter(pids)
    await asyncio.sleep(IDLE_SECONDS)
    spent = meter.spent()
    return 100 * sum(cpu for name, cpu in spent.cpu_seconds.items() if name not in ("model", "driver")) / spent.seconds


async def time_new_runs(workspace: Workspace, pids: dict[str, int]) -> Figures:
    """The end users are the first subjects of the waiting runs."""
    plain, turns, rates, whole = [], [], [], Meter(pids)
    for number in range(END_USERS):
        token = (await workspace.post("tokens", {"subject": f"user-{number}", "agents": [AGENT]}))["token"]
        thread = uuid4().hex
        for _ in range(TURNS):
            plain.append(await workspace.seconds_to_answer(Job(0)))
            turns.append(await workspace.seconds_to_answer(Job(0), token, threadId=thread))
    loaded = Meter(pids)
    for _ in range(PASSES):
        started = time.perf_counter()
        await side_by_side(RUNS_PER_PASS, lambda _: workspace.seconds_to_answer(Job()))
        rates.append(RUNS_PER_PASS / (time.perf_counter() - started))
    postgres_seconds = loaded.spent().cpu_seconds["postgres"]
    return {
        "plain_ms": 1000 * statistics.median(plain),
        "turn_ms": 1000 * statistics.median(turns),
        "runs_per_second": statistics.median(rates),
        "postgres_ms_per_run": 1000 * postgres_seconds / (PASSES * RUNS_PER_PASS),
        "idle_percent": statistics.median([await idle_percent(pids) for _ in range(IDLE_SPELLS)]),
        "other_cores": whole.spent().other_cores,
    }


async def read_holdings(cluster: Cluster) -> Figures:
    async with connected(cluster.urls.admin) as admin:
        waiting, leases = await admin.fetchrow(
            "SELECT count(*) FILTER (WHERE status = 'suspended'), count(lease_expires_at) FROM agent_runs"
        )
        kinds = await admin.fetch("SELECT kind, count(*) FROM run_waits WHERE status = 'pending' GROUP BY kind")
    slots = await read_metric(cluster.process("worker").ops_url, "ports_worker_runs")
    return {"waiting": waiting, "leases": leases, "slots": int(slots), "waits": dict(map(tuple, kinds))}


async def fill(workspace: Workspace, cluster: Cluster, runs: int) -> int:
    """Returns the most slots that the worker said it had in use meanwhile."""
    starting = asyncio.ensure_future(side_by_side(runs, workspace.start_waiting_run))
    most_slots, waiting, deadline = 0, 0, time.monotonic() + PATIENCE_SECONDS
    while waiting < runs:
        await asyncio.sleep(POLL_SECONDS)
        if starting.done():
            starting.result()
        now = await read_holdings(cluster)
        deadline = time.monotonic() + PATIENCE_SECONDS if now["waiting"] > waiting else deadline
        most_slots, waiting = max(most_slots, now["slots"]), now["waiting"]
        assert time.monotonic() < deadline, f"only {waiting} runs came to wait"
    await starting
    return most_slots


async def measure(testbed: Testbed, runs: int = RUNS) -> Figures:
    async with (
        testbed.ports() as cluster,
        aiohttp.ClientSession(f"{cluster.url}/api/v1/", raise_for_status=True) as http,
    ):
        [tenant] = await testbed.tenants(cluster, 1, DOCUMENTS, max_active_runs=runs + 2 * CONCURRENCY)
        (await tenant.http.put(f"/agents/{WAITING_AGENT}", json={"config": WAITING_CONFIG})).raise_for_status()
        workspace, pids = Workspace(http, tenant.key), {**testbed.pids_of(cluster), "driver": os.getpid()}
        await side_by_side(RUNS_PER_PASS, lambda _: workspace.seconds_to_answer(Job()))  # to warm up
        before = await time_new_runs(workspace, pids) | await read_holdings(cluster)
        most_slots = await fill(workspace, cluster, runs)
        after = await time_new_runs(workspace, pids) | await read_holdings(cluster)
    assert after["waiting"] == sum(after["waits"].values()) == runs, after
    return {
        "runs": runs,
        "before": before,
        "after": after,
        "most_slots_while_starting": most_slots,
        "other_cores": max(before["other_cores"], after["other_cores"]),
    }
