"""A provider that fails is retried, stood in for, or given up on. Once it has answered, the run keeps it."""

from datetime import datetime, timedelta

import pytest
import yaml

from tests.harness.runs import ATTEMPTS, SEARCH, cost, ending, resume, retries
from tests.support.model_server import Fail, Reply
from tests.support.runs import ok, steps_of


def models_called(script):
    return [request.model for request in script.requests]


async def test_retries_back_off_respect_retry_after_and_are_free_when_refused(api, model):
    await api.agent(tools=[], budgets={"maxSteps": 1})
    script = model.script([Fail(429, retry_after=0.7), Fail(503), "Done."])
    run = await api.run(script)

    assert (run["status"], cost(run), run["costEstimated"]) == ("succeeded", script.bill, False)
    assert retries(run) == ["rate_limited", "unavailable"]
    first, second = (step["output"] for step in steps_of(run, "retry"))
    assert (first["attempt"], first["delayMs"], second["attempt"]) == (1, 700, 2)
    assert 500 <= second["delayMs"] <= 1000
    times = [datetime.fromisoformat(step["createdAt"]) for step in run["steps"]]
    assert times[1] - times[0] >= timedelta(milliseconds=690)


async def test_a_run_gives_up_and_can_be_resumed_without_repeating_a_step(api, model):
    await api.agent()
    script = model.script(SEARCH, [*[Fail(500)] * ATTEMPTS, "Done."])
    run = await api.run(script)
    assert (*ending(run), len(retries(run))) == ("failed", "model_unavailable", ATTEMPTS - 1)
    assert (cost(run), run["costEstimated"]) == (script.bill, False)

    run = await resume(api, run)
    assert (run["status"], run["error"], len(steps_of(run, "tool_call"))) == ("succeeded", None, 1)
    assert [request.turn for request in script.requests] == [0] + [1] * (ATTEMPTS + 1)


@pytest.mark.parametrize(
    ("failure", "code"), [(Fail(401), "model_rejected"), (Fail(429, retry_after=3600), "model_unavailable")]
)
async def test_a_failure_that_no_wait_within_the_hour_can_cure_ends_it_at_once(api, model, failure, code):
    await api.agent()
    run = await api.run(script := model.script(failure))
    assert (*ending(run), len(script.requests), cost(run)) == ("failed", code, 1, 0)
    assert str(failure.status) in run["error"]["message"]


async def test_attempts_that_may_have_been_billed_use_up_the_budget(api, model):
    await api.agent(tools=[], budgets={"maxCostUsd": 0.02})
    script = model.script(Reply("one two", break_after_chunks=1, fill_max_tokens=True))
    run = await api.run(script)
    assert (*ending(run), len(script.requests)) == ("failed", "model_unavailable", 2)
    assert "used up this run's budget" in run["error"]["message"]
    assert script.bill <= cost(run) <= 0.02


async def test_a_fallback_takes_over_at_the_first_call_and_keeps_the_run(api, model):
    await api.agent(modelSlot="flaky", requireApproval=["kb_search"])
    script = model.script([Fail(503), SEARCH], [Fail(503), "Done."])
    run = await api.approve(await api.run(script))
    assert (run["status"], run["model"], cost(run)) == ("succeeded", "spare", script.bill)
    assert models_called(script) == ["flaky", "spare", "spare", "spare"]


async def test_no_fallback_is_tried_after_the_first_reply_or_for_a_rejected_request(api, model):
    await api.agent(modelSlot="flaky")
    later, rejected = model.script(SEARCH, [Fail(503), "Done."]), model.script(Fail(400))
    assert [(await api.run(script))["status"] for script in (later, rejected)] == ["succeeded", "failed"]
    assert models_called(later) + models_called(rejected) == ["flaky"] * 4


@pytest.mark.slow
async def test_a_run_keeps_its_model_prompt_and_tools_whatever_changes(api, model, shop, cluster):
    scripts, runs = {}, {}
    for slot in ("moved", "retired"):
        await api.agent(slot, modelSlot=slot, tools=["kb_search", "shop__*"], requireApproval=["kb_search"])
        scripts[slot] = model.script(SEARCH, "Done.")
        runs[slot] = await api.run(scripts[slot], slot)
    await api.agent("moved", modelSlot="moved", systemPrompt="Be different.", tools=[])
    ok(await api.http.patch("/agents/moved", json={"capabilityLock": ["external"]}))
    shop.add_tool("added")
    path, worker = cluster.folder / "models.yaml", cluster.process("worker")
    usual = path.read_text()
    slots = yaml.safe_load(usual)
    slots |= {"old": slots["moved"], "moved": slots["default"], "retired": slots["default"]}
    try:
        path.write_text(yaml.safe_dump(slots))
        await worker.restart()
        moved, retired = [await api.approve(run) for run in runs.values()]
    finally:
        path.write_text(usual)
        await worker.restart()

    before, after = scripts["moved"].requests
    assert (moved["status"], moved["agentVersion"]) == ("succeeded", 1)
    assert (after.model, after.system, after.tools) == ("before", before.system, before.tools)
    assert "capability lock" in after.tool_results[0]
    assert ending(retired) == ("failed", "model_unavailable")
    assert (await resume(api, retired))["status"] == "succeeded"
    assert models_called(scripts["retired"]) == ["retired"] * 2
