"""Each budget is a ceiling, and a run that reaches one still gives the best answer it has."""

import asyncio
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.harness.runs import CITED, REFUNDS, SEARCH, SERVICES, cost, direct_slots, ending, purposes
from tests.support.cluster import Cluster
from tests.support.model_server import WRAP_UP_TEXT, Call, Reply
from tests.support.runs import Api, effects
from tests.support.waiting import eventually


def billed_tokens(script):
    return sum(request.usage.input + request.usage.output for request in script.requests)


@pytest.mark.parametrize(("budget", "limit"), [("maxSteps", 3), ("maxTokens", 6000), ("maxCostUsd", 0.0082)])
async def test_a_run_that_never_stops_is_wrapped_up_within_its_budget(api, model, budget, limit):
    await api.document("refunds.md", REFUNDS)
    await api.agent(tools=["kb_search"], budgets={budget: limit})
    script = model.script(lambda request: "30 days [1]." if request.tool_choice == "none" else SEARCH)
    run = await api.run(script)

    assert (*ending(run), run["answer"]) == ("budget_exceeded", budget, "30 days [1].")
    assert [citation["title"] for citation in run["citations"]] == ["Refunds"]
    *turns, last = script.requests
    assert purposes(run) == ["turn"] * len(turns) + ["wrap_up"]
    assert {turn.tool_choice for turn in turns} == {"auto"}
    assert (last.tool_choice, last.tools) == ("none", turns[0].tools)
    used = {"maxSteps": len(script.requests), "maxTokens": billed_tokens(script), "maxCostUsd": script.bill}
    assert limit / 2 < used[budget] <= limit
    assert cost(run) == script.bill
    final = (await api.frames(run))[-1]
    assert (final["type"], final["budgetExceeded"], final["answer"]) == ("final", budget, "30 days [1].")


@pytest.mark.parametrize(("budget", "limit"), [("maxTokens", 1000), ("maxCostUsd", 0.002)])
async def test_max_tokens_is_lowered_to_what_the_budget_can_pay_for(api, model, budget, limit):
    await api.agent(tools=[], budgets={budget: limit})
    script = model.script("word " * 5000)
    run = await api.run(script)

    assert ending(run) == ("budget_exceeded", budget)
    [request] = script.requests
    assert len(run["answer"]) == 4 * request.max_tokens
    assert limit / 2 < (script.bill if budget == "maxCostUsd" else billed_tokens(script)) <= limit


@pytest.mark.parametrize("limit", ["0.004", "0.02", "0.05"])
async def test_a_model_that_bills_all_it_may_stays_within_the_budget(api, model, limit):
    await api.agent(tools=["kb_search"], budgets={"maxCostUsd": float(limit)})
    script = model.script(Reply("Still looking.", [SEARCH], fill_max_tokens=True))
    run = await api.run(script)
    assert (*ending(run), run["answer"]) == ("budget_exceeded", "maxCostUsd", "Still looking.")
    assert 0 < cost(run) == script.bill <= Decimal(limit)


@pytest.mark.parametrize(
    ("config", "tool"),
    [({"budgets": {"maxSteps": 1}}, "refund"), ({"budgets": {"maxWallClockMs": 1500}}, "lookup")],
    ids=["a-wrap-up-that-calls-anyway", "out-of-time"],
)
async def test_words_beside_a_call_that_did_not_run_are_no_answer(api, model, shop, config, tool):
    await api.agent(tools=["shop__*"])
    await api.run(model.script(Call("shop__lookup"), "The worker has loaded its MCP client."))
    await api.agent(tools=["shop__*"], **config)
    shop.hold("lookup")
    calls = [Call(f"shop__{tool}"), Call("shop__refund", {"orderId": "Q"})]

    def reply(request):
        request.tool_choice = "auto"  # some servers ignore `none`
        return Reply("Refunding order Q now.", calls)

    run = await api.run(model.script(reply))
    assert (run["status"], run["answer"], shop.calls_to("refund")) == ("budget_exceeded", "", [])
    assert set(effects(run)) == {"not_run"}


async def test_nor_are_words_beside_a_call_that_a_reviewer_changed(api, model, shop):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"], budgets={"maxSteps": 2})
    run = await api.run(model.script(Reply("Refunding $500 now.", [Call("shop__refund", {"amount": 500})]), ""))
    run = await api.approve(run, input={"amount": 20})
    assert (run["status"], run["answer"], effects(run)) == ("budget_exceeded", "", ["done"])


async def test_a_budget_too_small_for_any_call_makes_none(api, model):
    await api.agent(budgets={"maxTokens": 10})
    run = await api.run(script := model.script())
    assert (*ending(run), run["answer"], script.requests) == ("budget_exceeded", "maxTokens", "", [])


async def test_an_answer_on_the_last_step_of_an_agent_without_tools_succeeds(api, model):
    await api.agent(tools=[], budgets={"maxSteps": 1})
    assert ending(await api.run(model.script())) == ("succeeded", None)


async def test_a_reply_without_usage_is_charged_its_worst_case(api, model):
    await api.agent()
    script = model.script(Reply("Done.", usage=None, fill_max_tokens=True))
    run = await api.run(script)
    assert (run["status"], run["costEstimated"], run["steps"][0]["costEstimated"]) == ("succeeded", True, True)
    assert cost(run) >= script.bill > 0
    assert run["tokensIn"] + run["tokensOut"] >= billed_tokens(script)


async def test_time_runs_out_in_a_model_call_which_is_aborted_and_charged(api, model):
    await api.agent(budgets={"maxWallClockMs": 1500})
    script = model.script(Reply("So far: nothing.", [SEARCH]), Reply("Late.", hold=asyncio.Event()))
    run = await api.run(script)

    assert (*ending(run), run["answer"]) == ("budget_exceeded", "maxWallClockMs", "So far: nothing.")
    assert [step["status"] for step in run["steps"]] == ["ok", "ok", "cancelled"]
    await script.requests[1].wait_for_hang_up()
    assert cost(run) >= script.bill


async def test_time_suspended_does_not_count(api, model):
    await api.agent(requireApproval=["kb_search"], budgets={"maxWallClockMs": 1500})
    run = await api.run(model.script(SEARCH, "Done."))
    overdue = datetime.fromisoformat(run["startedAt"]) + timedelta(milliseconds=1600)
    await eventually(lambda: datetime.now(UTC) > overdue)
    assert ending(await api.approve(run)) == ("succeeded", None)


async def test_a_rejected_answer_is_better_than_a_remark_on_the_way(api, model):
    await api.agent(guardrails=CITED, budgets={"maxSteps": 3})
    run = await api.run(model.script("It is 30 days.", Reply("Let me check.", [SEARCH]), ""))
    assert (*ending(run), run["answer"]) == ("budget_exceeded", "maxSteps", "It is 30 days.")


async def test_the_default_ceilings_clamp_a_stored_config(api, model):
    await api.agent(budgets={"maxSteps": 1000, "maxCostUsd": 100})
    budgets = (await api.run(model.script()))["budgets"]
    assert (budgets["maxSteps"], budgets["maxCostUsd"]) == (200, 25)


@pytest.mark.slow
async def test_the_operator_can_set_other_ceilings(servers, model):
    env = {"MAX_AGENT_STEPS": 2, "MAX_AGENT_COST_USD": 0.5}
    async with Cluster(servers, SERVICES, slots=direct_slots(model), env=env) as cluster:
        api = Api((await cluster.tenant()).http)
        await api.agent()
        run = await api.run(script := model.script(Call("kb_list_docs")))
    assert (run["budgets"]["maxSteps"], run["budgets"]["maxCostUsd"]) == (2, 0.5)
    assert (*ending(run), run["answer"], len(script.requests)) == ("budget_exceeded", "maxSteps", WRAP_UP_TEXT, 2)
