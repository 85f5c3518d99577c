from uuid import uuid4

import pytest

from ports_common.base.settings import OutboundSettings
from ports_tools import ToolContext
from ports_tools.registry import load_registry
from ports_tools.toolbox import open_toolbox
from tests.support.tool_server import ToolServer


@pytest.fixture(scope="session")
def outbound():
    return OutboundSettings(secret_key="k" * 32, egress_allow="127.0.0.0/8")


@pytest.fixture
async def toolbox(database, outbound):
    async with open_toolbox(database, load_registry(), outbound) as toolbox:
        yield toolbox


@pytest.fixture
def context(database, toolbox, workspace_id):
    return ToolContext(
        database,
        toolbox.secrets,
        toolbox.egress,
        workspace_id,
        agent="helper",
        run_id=uuid4(),
        subject="ann",
        idempotency_key=str(uuid4()),
    )


@pytest.fixture
async def server():
    async with ToolServer() as server:
        yield server
