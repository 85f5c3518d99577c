"""No slip at the command line pays twice, and a decision that was not recorded says so."""

import asyncio

import pytest

from ports_cli.client import approval_prompt
from tests.support.model_server import Call, Reply
from tests.support.tool_server import DROP

REFUND = Call("shop__refund", {"amount": 500})
ASK = ("--on-approval", "ask")


@pytest.fixture
def waiting(ports, api, model, shop):
    async def waiting(**config):
        await api.agent("payer", tools=["shop__refund"], **config)
        run = (await ports("run", "payer", model.script(REFUND, "Done.").task, "--json", code=7)).json
        return run["id"], run["pendingApproval"]["id"]

    return waiting


async def test_arguments_that_are_no_object_run_nothing_and_empty_ones_are_shown_as_they_ran(ports, waiting, shop):
    run_id, _ = await waiting(requireApproval=["shop__refund"])
    for text in ("null", "[]", "20", '"x"'):
        assert "JSON object" in (await ports("approvals", "allow", run_id, "--input", text, code=1)).cause
        assert "JSON object" in (await ports("runs", "watch", run_id, *ASK, typed=f"e\n{text}\n", code=7)).err
    assert shop.calls == []

    allowed = await ports("approvals", "allow", run_id, "--input", "{}")
    await ports("runs", "watch", run_id)
    assert allowed.out.startswith("allow: shop__refund {}\n")
    assert [call.arguments for call in shop.calls] == [{}]


async def test_a_call_that_may_have_run_is_made_again_only_on_a_word_that_can_mean_nothing_else(ports, waiting, shop):
    shop.answer_next("refund", DROP)
    run_id, approval_id = await waiting()
    await ports("runs", "watch", run_id, *ASK, typed="\ny\nyes\n", code=7)
    cause = (await ports("approvals", "allow", run_id, code=1)).cause
    assert "may already have run" in cause and f"--approval {approval_id}" in cause
    assert len(shop.calls) == 1

    await ports("approvals", "allow", run_id, "--approval", approval_id)
    await ports("runs", "watch", run_id)
    assert len(shop.calls) == 2


async def test_a_denial_that_lost_the_race_says_so(ports, waiting, tenant, monkeypatch):
    run_id, approval_id = await waiting(requireApproval=["shop__refund"])
    loop, decision = asyncio.get_running_loop(), {"approvalId": approval_id, "decision": "allow", "actor": "Bo"}

    def type_after_a_colleague(_):
        asyncio.run_coroutine_threadsafe(tenant.http.post(f"/runs/{run_id}/approve", json=decision), loop).result()
        return "d"

    monkeypatch.setattr(approval_prompt, "ask", type_after_a_colleague)
    assert "not recorded. This approval was already allowed by Bo" in (await ports("runs", "watch", run_id, *ASK)).err
    assert "already allowed" in (await ports("approvals", "deny", run_id, "--approval", approval_id, code=1)).cause


async def test_of_several_open_approvals_only_the_one_that_is_named_is_decided(ports, api, model, shop):
    await api.agent("payer", tools=["shop__refund"], requireApproval=["shop__refund"])
    script = model.script(Reply(calls=[REFUND, Call("shop__refund", {"amount": 5})]), "Done.")
    stopped = await ports("run", "payer", script.task, "--json", code=7)
    run_id, (large, small) = stopped.json["id"], (wait["id"] for wait in stopped.json["waits"])
    cause = (await ports("approvals", "allow", run_id, code=1)).cause
    assert f'--approval {small} for shop__refund {{"amount": 5}}' in cause
    for text in (stopped.err, cause, (await ports("approvals", "--run", run_id)).out):
        assert large in text and small in text

    left = await ports("runs", "watch", run_id, *ASK, typed="later\nallow\n", code=7)
    assert f"--approval {large}" in left.err and small not in left.err
    assert "has had other approvals" in (await ports("approvals", "deny", run_id, code=1)).cause
    await ports("approvals", "deny", run_id, "--approval", large)
    await ports("runs", "watch", run_id)
    assert [call.arguments for call in shop.calls] == [{"amount": 5}]
