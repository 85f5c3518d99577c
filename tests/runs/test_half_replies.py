"""Half a reply is no run's answer, and its tool calls are not made."""

from tests.support.model_server import Call, Reply


async def test_a_reply_that_broke_is_asked_for_again_and_its_call_is_not_made(api, model, shop):
    await api.agent(tools=["shop__refund"])
    half = Reply("Refunding ord", [Call("shop__refund", {"orderId": "A1"})], reason="network_error")
    run = await api.run(model.script([half, "Nothing is owed."]))
    assert (run["status"], run["answer"], shop.calls) == ("succeeded", "Nothing is owed.", [])


async def test_replies_that_fill_the_context_window_make_no_call_and_no_answer(api, model, shop):
    await api.agent(tools=["shop__refund"])
    reason = "model_context_window_exceeded"
    call = Reply(calls=[Call("shop__refund", {"orderId": "A1"})], reason=reason)
    run = await api.run(model.script(call, Reply("The refund is", reason=reason)))
    assert (run["status"], run["answer"], shop.calls) == ("failed", None, [])
