"""Approvals: a person allows, denies or edits a call, and the run goes on."""

import json

from tests.support.model_server import Call, Reply
from tests.support.runs import Api, kinds, ok, refused, steps_of
from tests.support.waiting import eventually

REFUND = Call("shop__refund", {"orderId": "A1", "amount": 20})
GATED = {"tools": ["shop__*"], "requireApproval": ["shop__refund"]}


async def test_a_gated_call_waits_and_runs_once_when_allowed(api, model, shop):
    await api.agent(**GATED)
    run = await api.run(model.script(REFUND, "Refunded."))
    approval = run["pendingApproval"]
    assert run["status"] == "suspended"
    assert (approval["callId"], approval["toolName"], approval["input"]) == ("0-0", "shop__refund", REFUND.arguments)
    assert (approval["reason"], approval["canDecide"]) == ("review", True)
    assert shop.calls == []

    done = await api.approve(run, actor="Dana", note="Fine.")
    assert (done["status"], done["pendingApproval"]) == ("succeeded", None)
    assert kinds(done) == ["model_call", "approval", "mcp_call", "model_call"]
    [call] = shop.calls
    assert (call.arguments, call.context["approval"]["actor"]) == (REFUND.arguments, "Dana")
    detail = refused(await api.decide(run, "deny"), 404, "not_found")
    assert "already allowed by Dana (key:" in detail


async def test_a_denial_and_its_note_become_the_result(api, model, shop):
    await api.agent(**GATED)
    script = model.script(REFUND, "I could not refund.")
    run = await api.approve(await api.run(script), "deny", note="Over the limit.")
    assert run["status"] == "succeeded"
    assert [step["status"] for step in steps_of(run, "approval", "mcp_call")] == ["denied", "denied"]
    assert "Over the limit." in script.requests[1].tool_results[0]
    assert shop.calls == []


async def test_an_edit_replaces_the_arguments_only_if_it_is_valid(api, model, shop):
    await api.agent(**GATED)
    run = await api.run(model.script(REFUND, "Refunded."))
    assert "$.amount" in refused(await api.decide(run, "allow", input={"amount": "ten"}), 422, "invalid_request")
    assert "allow" in refused(await api.decide(run, "deny", input={"amount": 1}), 422, "invalid_request")
    assert (await api.get(run))["pendingApproval"] == run["pendingApproval"]

    done = await api.approve(run, input={"orderId": "A1", "amount": 10})
    assert [call.arguments["amount"] for call in shop.calls] == [10]
    assert steps_of(done, "mcp_call")[0]["input"]["amount"] == 10


async def test_resolve_records_a_result_without_running_the_tool(api, model, shop):
    await api.agent(**GATED)
    script = model.script(REFUND, "Refunded.")
    run = await api.run(script)
    assert "output" in refused(await api.decide(run, "resolve"), 422, "invalid_request")
    await api.approve(run, "resolve", output={"refundId": 7})
    assert json.loads(script.requests[1].tool_results[0]) == {"refundId": 7}
    assert shop.calls == []


async def test_the_approvals_of_one_turn_open_one_at_a_time_in_order(api, model, shop):
    await api.agent(**GATED)
    calls = [Call("shop__refund", {"orderId": "a"}), Call("shop__lookup"), Call("shop__refund", {"orderId": "b"})]
    first = await api.run(model.script(Reply(calls=calls), "Done."))
    assert (first["pendingApproval"]["callId"], shop.calls) == ("0-0", [])
    second = await api.approve(first, "deny")
    assert second["pendingApproval"]["callId"] == "0-2"
    refused(await api.decide(first, "allow"), 404, "not_found")
    assert (await api.approve(second))["status"] == "succeeded"
    assert [(call.name, call.arguments) for call in shop.calls] == [("lookup", {}), ("refund", {"orderId": "b"})]


async def test_cancelling_a_suspended_run_closes_its_approval(api, model, shop):
    await api.agent(**GATED)
    run = await api.run(model.script(REFUND))
    cancelled = await api.cancel(run)
    assert (cancelled["status"], cancelled["pendingApproval"]) == ("cancelled", None)
    assert "cancelled" in refused(await api.decide(run, "allow"), 404, "not_found")
    assert await api.cancel(run) == cancelled


async def test_approvals_are_listed_pending_by_default_and_decided_ones_say_who(api, model, shop):
    await api.agent(**GATED)
    runs = [await api.run(model.script(REFUND, "Done.")) for _ in range(3)]
    await api.approve(runs[0], "deny", actor="Dana")

    first = ok(await api.http.get("/approvals", params={"limit": 1}))
    second = ok(await api.http.get("/approvals", params={"limit": 1, "cursor": first["nextCursor"]}))
    assert [approval["runId"] for approval in first["items"] + second["items"]] == [run["id"] for run in runs[1:]]
    assert second["nextCursor"] is None
    [decided] = ok(await api.http.get("/approvals", params={"status": "decided"}))["items"]
    assert (decided["status"], decided["actor"], decided["canDecide"]) == ("denied", "Dana", False)
    assert decided["decidedBy"].startswith("key:")
    assert decided["decidedAt"] > decided["createdAt"]

    first = ok(await api.http.get("/approvals", params={"status": "all", "limit": 2}))
    second = ok(await api.http.get("/approvals", params={"status": "all", "cursor": first["nextCursor"]}))
    assert [approval["runId"] for approval in first["items"] + second["items"]] == [run["id"] for run in reversed(runs)]


async def test_a_separate_approver_scope_keeps_the_starting_key_from_deciding(api, tenant, stack, model, shop):
    await api.agent(**GATED, approverScope="approvals:decide")
    starter = Api(stack.client(await tenant.new_key("agents:run", "runs:read")))
    reviewer = Api(stack.client(await tenant.new_key("approvals:decide", "runs:read")))
    run = await starter.run(model.script(REFUND, "Done."))
    assert run["pendingApproval"]["canDecide"] is False
    assert (await reviewer.frames(run))[-1]["canDecide"] is True
    assert "approvals:decide" in refused(await starter.decide(run, "allow"), 403, "missing_scope")
    assert (await reviewer.approve(run))["status"] == "succeeded"


async def test_a_misspelt_approval_is_refused(api, shop):
    for tools, approval in (
        (["kb_search"], "kb_serch"),
        *((["shop__*"], approval) for approval in ("refund", "shop__refnd*", "*_Refund", "shop__refnud")),
    ):
        config = {"systemPrompt": "Help.", "tools": tools, "requireApproval": [approval]}
        detail = refused(await api.http.put("/agents/a", json={"config": config}), 422, "invalid_request")
        assert "requireApproval" in detail and approval in detail
    assert "Did you mean 'shop__refund'" in detail
    assert ok(await api.http.get("/agents"))["items"] == []


async def test_a_gated_tool_that_its_server_renames_is_still_gated(api, tenant, model, shop):
    await api.agent(**GATED)
    del shop.tools["refund"]
    shop.add_tool("refund_order")
    ok(await tenant.http.put("/mcp-servers/shop", json=shop.registration()))
    run = await api.run(model.script(Call("shop__refund_order"), "Done."))
    assert (run["status"], shop.calls) == ("suspended", [])


async def test_a_new_tool_under_a_gated_wildcard_is_gated(api, tenant, model, shop):
    await api.agent(tools=["shop__*"], requireApproval=["shop__*"])
    shop.add_tool("close_account")
    run = await api.run(model.script(Call("shop__close_account"), "Done."))
    assert (run["pendingApproval"]["toolName"], shop.calls) == ("shop__close_account", [])


async def test_an_expired_approval_denies_the_call(api, model, shop):
    await api.agent(**GATED, approvalTtlMs=1)
    script = model.script(REFUND, "Nobody answered.")
    run = await api.start(script)

    async def succeeded():
        return (await api.get(run))["status"] == "succeeded"

    await eventually(succeeded)
    [approval] = ok(await api.http.get("/approvals", params={"status": "expired"}))["items"]
    assert "expired" in refused(await api.decide({**run, "pendingApproval": approval}, "allow"), 404, "not_found")
    assert shop.calls == []
