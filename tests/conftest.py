"""The fixtures that every area of the tests shares."""

import signal

import pytest

from tests.support.cluster import Cluster
from tests.support.processes import WATCHED
from tests.support.runs import Api, ok
from tests.support.servers import Servers, new_workspace, open_database

LOG_LINES_SHOWN = 40


@pytest.fixture(scope="session", autouse=True)
def _children_hear_ctrl_c():
    """A shell makes what it starts in the background ignore SIGINT, and children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
async def servers():
    async with Servers() as servers:
        yield servers


@pytest.fixture(scope="session")
async def database_urls(servers):
    """The owner's, the service's and the superuser's URL of `database`."""
    return await servers.new_database()


@pytest.fixture(scope="session")
async def database(database_urls):
    """A migrated database that no service is running on."""
    async with open_database(database_urls.service) as database:
        yield database


@pytest.fixture
async def workspace_id(database):
    return (await new_workspace(database)).id


@pytest.fixture(scope="session")
async def model():
    from tests.support.model_server import ModelServer

    async with ModelServer() as model:
        yield model


@pytest.fixture(scope="session")
async def stack(servers, model):
    """All five services. Tests share it, each in a workspace of its own, so none may stop its processes."""
    async with Cluster(servers, slots={"default": model.slot(), "extractive": {"model": "extractive"}}) as cluster:
        yield cluster


@pytest.fixture
async def tenant(stack):
    tenant = await stack.tenant()
    yield tenant
    await tenant.http.aclose()


@pytest.fixture
def api(tenant):
    return Api(tenant.http)


@pytest.fixture
async def shop(tenant):
    """The workspace's MCP server `shop`, with `lookup` (read-only), `upsert` (idempotent) and `refund`."""
    from tests.support.tool_server import ToolServer

    async with ToolServer() as server:
        ok(await tenant.http.put("/mcp-servers/shop", json=server.registration()))
        yield server


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        for process in WATCHED:
            if lines := process.child.log_tail()[-LOG_LINES_SHOWN:]:
                report.sections.append((f"log of {process.child.log_file.stem}", "\n".join(lines)))
    return report
