"""A thread carries earlier turns, with their tool calls, into the next run."""

import asyncio

import pytest

from ports_worker.loop import history
from tests.harness.runs import REFUNDS, SEARCH, ending, fork, is_compaction, purposes
from tests.support.model_server import Call, Fail, Reply
from tests.support.runs import ok, refused
from tests.support.tool_server import DROP

REFUND = Call("shop__refund", {"orderId": "A1"})


def heard(script):
    return [message.text for message in script.requests[0].messages]


async def test_a_run_hears_every_earlier_turn_with_its_calls_but_without_its_refs(api, model):
    await api.document("refunds.md", REFUNDS)
    await api.agent()
    scripts = [model.script(SEARCH, "30 days [1]."), model.script(Fail(400)), model.script("Yes [1].")]
    runs = [await api.run(script, threadId="t") for script in scripts]

    first, failed, third = scripts
    task, asked, result, *rest = third.requests[0].messages
    assert (task.text, asked.calls[0].name, asked.calls[0].arguments_object) == (
        first.task,
        SEARCH.name,
        SEARCH.arguments,
    )
    assert "within 30 days" in result.text and '"ref"' not in result.text
    assert [message.text for message in rest] == ["30 days.", failed.task, history._FAILED, third.task]
    assert runs[2]["citations"] == []
    assert len(ok(await api.http.get("/runs", params={"threadId": "t"}))["items"]) == 3


@pytest.mark.parametrize(
    ("fate", "told"),
    [
        ("paid", '"ok":true'),
        ("paid and cancelled", '"ok":true'),
        ("waiting", "waits for a person"),
        ("denied", "denied it"),
        ("withdrawn", "no result: not run."),
        ("unknown", "may have taken effect"),
        ("unknown and cancelled", "unknown"),
    ],
)
async def test_the_next_turn_is_told_what_became_of_a_refund(api, model, shop, fate, told):
    await api.agent(tools=["shop__*"], requireApproval=["shop__refund"])
    script = model.script(REFUND, Reply("Done.", hold=asyncio.Event() if fate == "paid and cancelled" else None))
    run = await api.run(script, threadId="t")
    if "unknown" in fate:
        shop.answer_next("refund", DROP)
    if fate not in ("waiting", "withdrawn"):
        ok(await api.decide(run, "deny" if fate == "denied" else "allow"))
        await (script.wait_for_request(2) if fate == "paid and cancelled" else api.wait(run))
    if fate.endswith(("cancelled", "withdrawn")):
        await api.wait(await api.cancel(run))

    await api.run(later := model.script(), threadId="t")
    _, asked, result, closing, _ = later.requests[0].messages
    assert (asked.calls[0].arguments_object, closing.role) == (REFUND.arguments, "assistant")
    assert told in result.text


async def test_a_turn_keeps_the_history_that_it_began_with_while_an_earlier_one_goes_on(api, model, shop):
    await api.agent(tools=["shop__*"], requireApproval=["shop__*"])
    first = await api.run(model.script(REFUND, "Refunded."), threadId="t")
    second = await api.run(script := model.script(Call("shop__lookup"), "Done."), threadId="t")
    await api.approve(first)
    await api.approve(second)
    assert script.requests[1].messages[:-2] == script.requests[0].messages


async def test_old_results_go_first_then_old_turns_and_a_refund_stays(api, model, shop):
    shop.add_tool("lookup", lambda call: call.arguments["orderId"] * 25_000)
    await api.agent(tools=["shop__*"])

    async def say(*turns):
        await api.run(script := model.script(*turns), threadId="t")
        return script

    refund = await say(REFUND, "Refunded.")
    for letter in "abc":
        await say(Call("shop__lookup", {"orderId": letter}), "Found.")
    request = (await say()).requests[0]
    assert [text[:3] for text in request.tool_results] == ['{"t', history.LEFT_OUT[:3], "bbb", "ccc"]

    for _ in range(history.MAX_TURNS):
        last = await say()
    record, *others = heard(last)
    assert '- shop__refund {"orderId":"A1"}: done' in record
    assert (refund.task not in others, len(others)) == (True, 2 * history.MAX_TURNS + 2)


async def test_a_long_history_leaves_a_turn_most_of_its_budget(api, model, shop):
    shop.add_tool("refund", lambda _: "x" * 3000)
    await api.agent(tools=["shop__*"], budgets={"maxCostUsd": 0.04})
    for number in range(14):
        run = await api.run(script := model.script(Call("shop__refund", {"n": number}), "y" * 2000), threadId="t")
        assert run["status"] == "succeeded"
    assert '{"n":11}: done' in heard(script)[0] and '"n": 12' not in heard(script)[0]


async def test_a_version_without_tools_and_a_compacted_history_still_hear_of_the_refund(api, model, shop):
    await api.agent(tools=["shop__*"])
    await api.run(model.script(REFUND, "word " * 3000), threadId="t")
    for config in ({"tools": []}, {"modelSlot": "small"}):
        await api.agent(**config)
        script = model.script(lambda request: "Nothing happened." if is_compaction(request) else "word " * 1500)
        run = await api.run(script, threadId="t")
        assert '{"orderId":"A1"}: done' in script.requests[-1].messages[0].text
    assert purposes(run) == ["compaction", "turn"]


async def test_a_task_that_was_refused_and_a_forks_inherited_calls_are_not_shown_again(api, model, shop):
    await api.agent(tools=["shop__*"], guardrails={"input": {"maxCharacters": 100}})
    source = await api.run(model.script(REFUND, "Done."), threadId="t")
    await fork(api, source, source["stepCount"] - 1)
    assert ending(await api.run("LONG " * 100, threadId="t")) == ("failed", "input_invalid")
    await api.run(script := model.script(), threadId="t")
    assert ("LONG" in str(heard(script)), len(script.requests[0].tool_results)) == (False, 1)


async def test_the_extractive_model_searches_afresh_in_each_turn(api):
    await api.document("refunds.md", REFUNDS)
    await api.document("leave.md", "# Leave\n\nEveryone gets 25 days of leave.")
    await api.agent(modelSlot="extractive")
    runs = [await api.run(task, threadId="t") for task in ("Can customers get a refund?", "Who gets leave?")]
    assert [run["citations"][0]["title"] for run in runs] == ["Refunds", "Leave"]


async def test_a_thread_is_busy_while_a_run_is_under_way_and_is_scoped_by_agent_and_subject(api, model):
    await api.agent()
    await api.agent("other")
    await api.run(model.script("Private."), threadId="t", subject="ann")
    held = model.script(Reply("Done.", hold=(release := asyncio.Event())))
    run = await api.start(held, threadId="t", subject="ann")
    refused(await api.post("Hello?", threadId="t", subject="ann"), 409, "thread_busy")

    for slug, fields in [("other", {"subject": "ann"}), ("helper", {"subject": "bob"}), ("helper", {})]:
        await api.run(script := model.script(), slug, threadId="t", **fields)
        assert heard(script) == [script.task]
    release.set()
    await api.wait(run)
    assert "Private." in heard(held)
    assert (await api.run(model.script(), threadId="t", subject="ann"))["status"] == "succeeded"


async def test_a_thread_takes_a_new_run_while_one_waits_and_the_waiting_one_keeps_its_history(api, model):
    await api.agent(requireApproval=["kb_search"])
    first, gated, meanwhile, last = [model.script(*turns) for turns in (["A."], [SEARCH, "B."], ["C."], ["D."])]
    await api.run(first, threadId="t")
    waiting = await api.run(gated, threadId="t")
    assert (await api.run(meanwhile, threadId="t"))["answer"] == "C."
    assert (await api.approve(waiting))["answer"] == "B."
    await api.run(last, threadId="t")

    waiting = ["", history.UNANSWERED, history._NO_ANSWER["suspended"]]
    assert heard(meanwhile) == [first.task, "A.", gated.task, *waiting, meanwhile.task]
    assert gated.requests[1].messages[:-2] == gated.requests[0].messages
    assert [text for text in heard(last) if len(text) == 2] == ["A.", "B.", "C."]


async def test_a_history_too_long_for_the_window_is_summarised_first(api, model):
    await api.agent(modelSlot="small", tools=[])
    model_says = "word " * 1500

    def reply(request):
        return "They spoke of words." if is_compaction(request) else model_says

    runs = [await api.run(script := model.script(reply), threadId="t") for _ in range(4)]
    assert (purposes(runs[-1]), runs[-1]["answer"]) == (["compaction", "turn"], model_says)
    assert "They spoke of words." in script.requests[-1].last.text
