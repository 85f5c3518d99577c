"""The demo's question, after which `ports up` prints the URL and the key."""

import asyncio

import pytest

from ports_cli.stack import demo
from ports_client import Ports
from tests.support.model_server import Fail, Reply


@pytest.fixture
def ask(stack, tenant, model, monkeypatch, capsys):
    """Returns what the demo printed, and its run as it was then."""

    def ask_and_cancel():
        with Ports(stack.url, api_key=tenant.key) as ports:
            ports.put_agent(demo.AGENT, demo.CONFIG)
            demo.ask(ports)
            [run] = ports.list_runs()
            if not run.finished_at:
                ports.cancel_run(run.id)
        return run

    async def ask(*turns):
        monkeypatch.setattr(demo, "QUESTION", model.script(*turns).task)
        run = await asyncio.to_thread(ask_and_cancel)
        return capsys.readouterr().out, run

    return ask


async def test_an_answer_is_shown_with_its_steps(ask):
    output, _ = await ask("Another worker goes on.")
    assert "  0  model " in output and "\nAnother worker goes on.\n" in output and "succeeded" in output


async def test_a_model_that_is_down_is_reported_and_not_waited_for(ask):
    output, run = await ask(Fail(503, retry_after=60, message="The model is still loading."))
    assert "The model did not answer: " in output and "The model is still loading." in output
    assert f"`ports runs watch {run.id}`" in output and run.finished_at is None


async def test_a_slow_model_is_left_to_finish(ask, monkeypatch):
    monkeypatch.setattr(demo, "ANSWER_SECONDS", 0.5)
    output, run = await ask(Reply("Late.", hold=(released := asyncio.Event())))
    released.set()
    assert "There is no answer after 0.5 s." in output
    assert f"`ports runs watch {run.id}`" in output and run.finished_at is None
