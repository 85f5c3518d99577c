import pytest

from tests.harness.runs import ATTEMPTS, SERVICES, direct_slots
from tests.support.cluster import Cluster


@pytest.fixture(scope="package")
async def cluster(servers, model):
    """A test may restart its processes, as long as it leaves them as it found them."""
    env = {"PORTS_LEASE_SECONDS": 3, "PORTS_MODEL_ATTEMPTS": ATTEMPTS}
    async with Cluster(servers, SERVICES, slots=direct_slots(model), env=env) as cluster:
        yield cluster


@pytest.fixture
async def tenant(cluster, model):
    """Fails the test if it sent anything that a real provider would refuse, such as an unpaired tool call."""
    tenant, before = await cluster.tenant(), len(model.rejections)
    yield tenant
    await tenant.http.aclose()
    assert model.rejections[before:] == []
