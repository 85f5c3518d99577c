"""What the console shows of a run that waits for more than one approval, or for something else."""

import pytest
from playwright.async_api import expect

from tests.support.model_server import Call, Reply
from tests.support.runs import ok

pytestmark = pytest.mark.slow


async def test_a_question_and_two_approvals_are_settled_in_any_order(console, api, shop, model):
    await api.agent(tools=["shop__*", "ask_user"], requireApproval=["shop__refund"])
    refunds = [Call("shop__refund", {"orderId": order}) for order in ("A1", "B2")]
    question = Call("ask_user", {"question": "To which card?", "choices": ["Visa"]})
    file = await api.upload("receipt.txt", b"Two lamps.")
    run = await api.run(model.script(Reply(calls=[*refunds, question]), "One is refunded."), attachments=[file["id"]])
    first, second = (console.page.get_by_role("group").filter(has_text=order).first for order in ("A1", "B2"))

    await console.visit(f"/runs/{run['id']}")
    await console.shows("Waiting for an answer to To which card?")
    await expect(console.button("Allow")).to_have_count(2)
    async with console.page.expect_download() as download:
        await console.button("receipt.txt").click()
    assert (await (await download.value).path()).read_bytes() == b"Two lamps."

    await console.link("Watch live").click()
    await console.field("Your answer").fill("The blue one")
    await expect(console.button("Allow")).to_have_count(2)
    await console.audit()
    await console.button("Answer").click()
    await expect(console.button("Visa")).to_have_count(0)

    decision = {"approvalId": run["waits"][1]["id"], "decision": "deny"}
    ok(await api.http.post(f"/runs/{run['id']}/approve", json=decision))
    await expect(second).to_contain_text("was denied")
    await console.button("Allow", first).click()
    await console.shows("One is refunded.")
    assert [call.arguments for call in shop.calls] == [{"orderId": "A1"}]

    await console.link("Trace").click()
    await expect(console.page.locator(".eli-step", has_text="waitId")).to_contain_text("AnswerThe blue one")


async def test_the_editor_keeps_caller_tools_and_rules(console, api):
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    before = await api.agent(
        callerTools=[{"name": "refund", "inputSchema": schema, "runBy": "user"}],
        approvalRules=[{"tool": "refund", "when": "input.amount > 100 && subject != 'a: #b'"}],
        visibleTools=["refund"],
        allowRunTools=True,
        preloadMemory=True,
    )
    await console.visit("/agents/helper")
    await console.field("System prompt").fill("Help more.")
    async with console.page.expect_response(lambda response: response.request.method == "PUT"):
        await console.button("Publish").click()
    assert ok(await api.http.get("/agents/helper"))["config"] == before["config"] | {"systemPrompt": "Help more."}
