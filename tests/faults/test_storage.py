"""What Ports asks of Postgres: a role that policies bind, and space in proportion to a run's length."""

import random
import secrets
from urllib.parse import urlsplit

import pytest

from ports_common.base.errors import StartupError
from tests.support.cluster import SERVICES
from tests.support.model_server import Call, Reply, Tokens

MAX_GROWTH = 2.3


@pytest.fixture
async def no_autovacuum(rig):
    """It writes to the same WAL, whenever it likes."""
    await rig.sql("ALTER SYSTEM SET autovacuum = off")
    await rig.postgres.restart()
    yield
    await rig.sql("ALTER SYSTEM RESET autovacuum")
    await rig.sql("SELECT pg_reload_conf()")


@pytest.mark.slow
async def test_a_run_twice_as_long_writes_about_twice_the_bytes(rig, api, model, shop, no_autovacuum):
    await rig.worker.restart(env={"PORTS_LEASE_SECONDS": "3600"})  # renewals would make it depend on speed
    chance = random.Random(5)
    shop.add_tool("lookup", lambda _: chance.randbytes(2500).hex())
    await api.agent(modelSlot="roomy", tools=["shop__*"], budgets={"maxSteps": 200})
    sizes = """
        SELECT (SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables), pg_current_wal_insert_lsn()
    """

    async def bytes_for(steps):
        turns = [Reply(calls=[Call("shop__lookup")], usage=Tokens(10, 10))] * (steps // 2)
        await rig.sql("TRUNCATE agent_runs CASCADE")
        await rig.sql("CHECKPOINT")
        [before] = await rig.sql(sizes)
        run = await api.run(model.script(*turns, "Done."))
        [after] = await rig.sql(sizes)
        assert (run["status"], len(run["steps"])) == ("succeeded", steps + 1)
        return float(after[0] - before[0]), after[1] - before[1]

    await bytes_for(2)
    for short, long in zip(await bytes_for(100), await bytes_for(200), strict=True):
        print(f"{short:.0f} bytes, then {long:.0f}")
        assert 50 * 5000 < short < long <= MAX_GROWTH * short


@pytest.mark.parametrize(
    ("service", "attribute", "reason"),
    [
        ("admission", "SUPERUSER", "is a superuser"),
        *(
            pytest.param(service, "BYPASSRLS", "has BYPASSRLS", marks=pytest.mark.slow)
            for service in SERVICES
            if service != "admission"
        ),
    ],
)
async def test_a_service_refuses_a_role_that_policies_do_not_bind(rig, service, attribute, reason):
    role, password = f"mighty_{service}", secrets.token_hex(16)
    await rig.sql(f"CREATE ROLE {role} LOGIN {attribute} IN ROLE ports_service PASSWORD '{password}'")
    url = urlsplit(rig.cluster.urls.service)
    url = url._replace(netloc=f"{role}:{password}@{url.hostname}:{url.port}").geturl()

    with pytest.raises(StartupError, match=f"{role} {reason}, so row-level security would not keep workspaces apart"):
        await rig.cluster.add(service, env={"PORTS_DATABASE_URL": url})

    assert password not in rig.cluster.processes[service].pop().log()
