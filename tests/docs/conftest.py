import pytest

from tests.support.cluster import Cluster


@pytest.fixture(scope="module")
async def keyless_stack(servers):
    """What a reader with no model key has: the default model is `extractive`."""
    async with Cluster(servers) as cluster:
        yield cluster
