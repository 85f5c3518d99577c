"""What a model gets wrong goes back to it, and what a tool overdoes is cut."""

import json

import pytest

from tests.harness.runs import cost, ending, resume, retries
from tests.support.model_server import Call, Reply
from tests.support.runs import steps_of


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (Call("shop__refunds"), "no such tool. The tools are: shop__refund"),
        (Call("not a/name"), "no such tool"),
        (Call("shop__refund", '{"amount": '), "not a valid JSON object"),
        (Call("shop__refund", "[5]"), "not a valid JSON object"),
        (Call("shop__refund", {"amount": "five"}), "amount"),
        (Reply(calls=[Call("shop__refund", {"amount": 5})], finish="length"), "cut off"),
    ],
)
async def test_a_bad_call_is_answered_with_an_error_and_neither_gated_nor_run(api, model, shop, mistake, told):
    await api.agent(tools=["shop__refund"], requireApproval=["shop__refund"])
    run = await api.run(script := model.script(mistake, "Sorry."))
    assert (run["answer"], run["steps"][1]["status"], shop.calls) == ("Sorry.", "error", [])
    assert told in script.requests[1].tool_results[0]


@pytest.mark.parametrize(("reply", "told"), [(Reply(" \n"), "empty"), (Reply("It is", finish="length"), "cut off")])
async def test_an_incomplete_answer_is_asked_for_again_but_not_for_ever(api, model, reply, told):
    await api.agent()
    run = await api.run(script := model.script(reply, "Whole."))
    assert (run["answer"], retries(run)) == ("Whole.", ["answer_incomplete"])
    assert told in script.requests[1].last.text

    run = await api.run(script := model.script(reply))
    assert (*ending(run), len(script.requests)) == ("failed", "answer_incomplete", 3)


@pytest.mark.parametrize(("finish", "code"), [("refusal", "model_refused"), ("content_filter", "content_filtered")])
async def test_a_declined_reply_is_charged_runs_no_tool_and_is_never_the_answer(api, model, shop, finish, code):
    await api.agent(tools=["shop__refund"], budgets={"maxSteps": 2})
    script = model.script([Reply("I won't.", [Call("shop__refund")], finish=finish), ""])
    run = await api.run(script)
    assert (*ending(run), cost(run), shop.calls) == ("failed", code, script.bill, [])
    assert (await api.frames(run))[-1]["code"] == code

    run = await resume(api, run)
    assert (*ending(run), run["answer"]) == ("budget_exceeded", "maxSteps", "")


@pytest.mark.parametrize(
    ("slot", "result", "shown_bytes"),
    [("default", "x" * 400_000, 96_000), ("small", "x" * 50_000, 6000), ("small", "語" * 5000, 6000)],
    ids=["huge", "small-window", "wide-characters"],
)
async def test_a_huge_result_is_cut_with_a_note(api, model, shop, slot, result, shown_bytes):
    shop.answer_next("lookup", result)
    await api.agent(tools=["shop__lookup"], modelSlot=slot)
    run = await api.run(script := model.script(Call("shop__lookup"), "Done."))

    text, _, note = script.requests[1].tool_results[0].rpartition("\n")
    assert (run["status"], len(json.dumps(text, ensure_ascii=False)[1:-1].encode())) == ("succeeded", shown_bytes)
    assert f"cut at character {len(text)} of" in note
    assert str(steps_of(run, "mcp_call")[0]["output"]).count(result[0]) in range(min(len(result), 249_000), 250_010)


async def test_the_model_is_told_when_a_reviewer_changed_its_arguments(api, model, shop):
    shop.add_tool("refund", lambda call: "Refunded.")
    await api.agent(tools=["shop__refund"], requireApproval=["shop__refund"])
    script = model.script(Reply(calls=[Call("shop__refund", {"amount": amount}) for amount in (100, 7)]), "Done.")
    await api.approve(await api.approve(await api.run(script), input={"amount": 50}))

    edited, allowed = script.requests[1].tool_results
    assert edited == allowed + '\n[A reviewer changed the arguments of this call to {"amount":50}]'
