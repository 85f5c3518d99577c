"""What the tests of conversations share."""

import asyncpg
import pytest

from tests.support.runs import ok


@pytest.fixture
async def sql(stack):
    """Runs a statement as the superuser, to look behind the API or to move a deadline."""
    admin = await asyncpg.connect(stack.urls.admin)
    yield admin.fetch
    await admin.close()


@pytest.fixture
async def caps(stack, tenant):
    async def set_caps(**caps):
        operator = stack.client(await stack.operator_key())
        return ok(await operator.put(f"/workspaces/{tenant.external_id}", json=caps))

    return set_caps


@pytest.fixture(autouse=True)
def _providers_refuse_nothing(model):
    before = len(model.rejections)
    yield
    assert model.rejections[before:] == []
