"""The evaluation overlay, from new secrets to a cited answer."""

import json

import pytest

from ports_cli.loopback import Reservations
from ports_cli.stack import binaries
from ports_cli.stack.postgres import prepare_postgres
from tests.deploy.first_run import client, first_run
from tests.deploy.manifests import new_secrets, render
from tests.deploy.node import Node
from tests.support.cluster import SERVICES
from tests.support.processes import Process
from tests.support.waiting import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.fixture
async def secrets():
    return await new_secrets()


@pytest.fixture
async def postgres(secrets, tmp_path):
    """In place of the image `postgres`: a new server whose superuser has POSTGRES_PASSWORD."""
    with Reservations() as reservations:
        programs, port = await binaries.postgres_programs(), reservations.reserve()
        options = {"port": port, "password": secrets["POSTGRES_PASSWORD"], "fsync": False}
        process = Process(
            await prepare_postgres(programs, tmp_path / "data", tmp_path / "postgres.log", **options), port
        )
        await process.start()
        yield process
        await process.close()


async def test_the_overlay_as_rendered_completes_a_run_and_outlives_postgres(secrets, postgres, tmp_path):
    outside = {"ports-postgres": ("127.0.0.1", postgres.port)}
    async with Node(await render("evaluation"), tmp_path, {"ports": secrets}, outside) as node:
        logs = await node.run_job("ports-migrate")
        assert "Applied 0001" in logs
        assert "up to date" in await node.run_job("ports-migrate")
        await node.start_pod("ports-nats")
        await node.start_all()
        pods = [pod for service in SERVICES for pod in node.serving(f"ports-{service}")]
        assert len(pods) == len(SERVICES)

        [worker] = node.serving("ports-worker")
        assert "with JetStream" in (await worker.exec("ports", "doctor"))[0]
        created, _ = await worker.exec("ports", "workspace", "create", "acme", "--json")
        async with client(node.address_of("ports-gateway"), json.loads(created)["apiKey"]) as http:
            await first_run(http)

        async def readiness_is(wanted):
            return {await pod.probe("readinessProbe") for pod in pods} == {wanted}

        await postgres.stop()
        await eventually(lambda: readiness_is(False))
        assert {await pod.probe("livenessProbe") for pod in pods} == {True}
        await postgres.start()
        await eventually(lambda: readiness_is(True))

        logs += "".join(pod.log() for pod in node.pods)
        assert [name for name, secret in secrets.items() if secret in logs] == []
