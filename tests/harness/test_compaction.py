"""A run outlives its model's window."""

from itertools import count

import pytest

from ports_common.agents.config import DEFAULT_TOOLS
from ports_common.runs.steps import EffectState
from ports_worker.loop.effects import PastCall, record_of
from tests.harness.runs import CITED, REFUNDS, SEARCH, cost, ending, is_compaction, purposes, retries
from tests.support.model_server import Call, Overflow, Reply
from tests.support.runs import steps_of

NOTES = "Refunds take 30 days [1]."


def long_task(model, calls, notes=NOTES):
    """Searches, then looks up orders until it has made `calls` calls, then answers."""
    numbers = count(1)

    def reply(request):
        if is_compaction(request):
            return notes
        number = next(numbers)
        if number > calls:
            return "30 days [1]."
        return SEARCH if number == 1 else Call("shop__lookup", {"orderId": str(number)})

    return model.script(reply)


@pytest.fixture(autouse=True)
async def handbook(api):
    await api.document("refunds.md", REFUNDS)


@pytest.mark.parametrize(
    ("tools", "result_bytes"),
    [(DEFAULT_TOOLS, 2000), pytest.param(["kb_search"], 5000, marks=pytest.mark.slow)],
    ids=["default-tools", "large-results"],
)
async def test_150_calls_fit_an_8000_token_window_and_the_default_ceiling(api, model, shop, tools, result_bytes):
    shop.add_tool("lookup", lambda call: f"Order {call.arguments['orderId']}: " + "On its way" * (result_bytes // 10))
    budgets = {"maxSteps": 1000, "maxTokens": 2_000_000, "maxCostUsd": 5}
    await api.agent(modelSlot="small", tools=[*tools, "shop__lookup"], guardrails=CITED, budgets=budgets)
    run = await api.run(script := long_task(model, 150))

    assert (run["status"], run["budgets"]["maxSteps"], retries(run)) == ("succeeded", 200, [])
    assert [call.arguments["orderId"] for call in shop.calls] == [str(number) for number in range(2, 151)]
    assert [citation["title"] for citation in run["citations"]] == ["Refunds"]
    assert cost(run) == script.bill
    compactions = [place for place, request in enumerate(script.requests) if is_compaction(request)]
    assert len(compactions) == purposes(run).count("compaction") >= 10
    for place in compactions:
        [fresh] = script.requests[place + 1].messages
        assert fresh.text.startswith(script.task)
        assert NOTES in fresh.text and "[1] Refunds" in fresh.text
    assert all(NOTES in script.requests[place].last.text for place in compactions[1:])


@pytest.mark.parametrize("characters", [7000, 90_000])
async def test_a_window_far_smaller_than_its_slot_says_is_found_by_its_errors(api, model, shop, characters):
    shop.add_tool("lookup", lambda call: "x" * characters)
    await api.agent(modelSlot="overstated", tools=["kb_search", "shop__lookup"], guardrails=CITED)
    run = await api.run(script := long_task(model, 6))

    assert (run["status"], set(retries(run)), len(shop.calls)) == ("succeeded", {"context_window"}, 5)
    assert "compaction" in purposes(run)
    assert (cost(run), run["costEstimated"]) == (script.bill, False)


async def test_a_summary_is_on_record_but_is_neither_streamed_nor_the_answer(api, model):
    script = model.script([SEARCH, NOTES, ""], Overflow())
    await api.agent(budgets={"maxSteps": 3})
    run = await api.run(script, deltas=True)

    assert (purposes(run), run["answer"]) == (["turn", "compaction", "wrap_up"], "")
    step = steps_of(run, "model_call")[1]
    assert (step["output"]["note"], step["output"]["text"], step["costUsd"] > 0) == (NOTES, "", True)
    assert [request.stream for request in script.requests] == [True, True, False, True]


async def test_a_model_that_writes_no_summary_goes_on_from_the_record(api, model):
    await api.agent()
    script = model.script([SEARCH, Reply(), "Done."], Overflow())
    assert (await api.run(script))["status"] == "succeeded"
    assert "within 30 days of purchase" in script.requests[-1].last.text


async def test_the_last_step_is_not_spent_on_a_summary_that_nothing_could_read(api, model):
    await api.agent(budgets={"maxSteps": 2})
    run = await api.run(model.script(SEARCH, Overflow()))
    assert (*ending(run), purposes(run)) == ("budget_exceeded", "maxSteps", ["turn"])


async def test_a_task_that_cannot_fit_fails_with_its_own_code(api, model):
    await api.agent(modelSlot="overstated")
    run = await api.run(model.script(task="long " * 10_000))
    assert (*ending(run), cost(run)) == ("failed", "context_window_exceeded", 0)


@pytest.mark.parametrize("second_notes", [Reply("Refunded A1."), Reply("So far I ha", finish="length")])
async def test_notes_that_were_cut_off_are_not_accepted_and_no_notes_can_hide_a_refund(api, model, shop, second_notes):
    await api.agent(tools=["shop__*"])
    replies = iter([Call("shop__refund", {"orderId": "A1"}), Overflow(), "Done."])
    notes = iter([Reply("So far I ha", finish="length"), second_notes])
    script = model.script(lambda request: next(notes if is_compaction(request) else replies))
    run = await api.run(script)

    assert (run["answer"], purposes(run)) == ("Done.", ["turn", "compaction", "compaction", "turn"])
    assert "cut off" in script.requests[-2].last.text
    [fresh] = script.requests[-1].messages
    assert '- shop__refund {"orderId":"A1"}: done' in fresh.text and "So far I ha" not in fresh.text


def test_many_calls_of_one_tool_do_not_push_another_out_of_the_record():
    polls = [PastCall(f"{n}-0", "poll", {"n": n}, "pending", EffectState.DONE) for n in range(1, 500)]
    record = record_of([PastCall("0-0", "refund", {"orderId": "A1"}, None, EffectState.UNKNOWN), *polls], 1000)

    _, counted, refund, *shown = record.splitlines()
    assert (refund.startswith('- refund {"orderId":"A1"}: outcome unknown'), '{"n":499}' in shown[-1]) == (True, True)
    assert (counted, len(record) < 1500) == (f"- poll, {499 - len(shown)} earlier calls: done", True)
