"""A watched run whose model is down."""

import asyncio

from ports_cli.client import outages
from tests.support.model_server import Fail
from tests.support.unattended import items
from tests.support.waiting import eventually


async def test_it_says_why_nothing_happens(ports, api, model, monkeypatch):
    noted = []
    monkeypatch.setattr(outages, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(outages, "note", noted.append)
    await api.agent()
    script = model.script(Fail(503, retry_after=600, message="The model is still loading."))

    watching = asyncio.create_task(ports("run", "helper", script.task, code=5))
    await eventually(lambda: noted)
    await api.cancel(*await items(api.http, "/runs"))
    await watching

    [(text, _)] = noted
    assert "keep trying" in text and "The model is still loading." in text
