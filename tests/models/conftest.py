import json
import warnings
from contextlib import AsyncExitStack

import pytest

from ports_common.base.settings import ModelSettings
from ports_models.catalog import open_models
from tests.models.conversation import PROVIDERS, Provider
from tests.support.model_server import ModelServer


@pytest.fixture(autouse=True)
def litellms_own_warning_filters():
    """litellm sets these for its own code when it is imported, but pytest resets the filters for each test."""
    warnings.filterwarnings("ignore", message=".*`ReadOnly` qualifier")
    warnings.filterwarnings("ignore", message="Accessing the .* attribute on the instance is deprecated")


@pytest.fixture(scope="package")
async def shared_server():
    async with ModelServer() as server:
        yield server


@pytest.fixture
def server(shared_server):
    """Fails the test if it sent anything that a real provider would refuse."""
    shared_server.rejections.clear()
    yield shared_server
    assert shared_server.rejections == []


@pytest.fixture
async def open_slot(tmp_path):
    """Opens one slot, through a models file, until the test ends."""
    async with AsyncExitStack() as stack:

        async def open_slot(slot):
            path = tmp_path / "models.yaml"
            path.write_text(json.dumps({"default": slot}))
            return (await stack.enter_async_context(open_models(ModelSettings(models_file=path))))["default"]

        yield open_slot


@pytest.fixture(scope="package")
async def models(shared_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "models.yaml"
    path.write_text(json.dumps({name: shared_server.slot(*kind) for name, kind in PROVIDERS.items()}))
    async with open_models(ModelSettings(models_file=path)) as models:
        yield models


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture(params=PROVIDERS)
def provider(request, models, server, streamed):
    """Each wire through each driver that speaks it, plain and streamed."""
    return Provider(*PROVIDERS[request.param], models[request.param], server, streamed)
