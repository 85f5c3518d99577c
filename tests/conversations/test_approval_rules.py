"""Rules in CEL that make some calls wait for a person."""

import asyncio

import pytest

from ports_common.agents.approval_rules import ApprovalRule, rule_on
from ports_common.validation.expressions import FUNCTIONS, evaluate
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, effects, end_user, ok, refused, waits_for

ONCE = [{"tool": "shop__refund", "oncePer": "input.orderId"}]


def refunding(model, order, **more):
    return model.script(Call("shop__refund", {"orderId": order, **more}), "Done.")


@pytest.mark.parametrize(
    ("when", "arguments", "asks"),
    [
        ("input.amount > 100", {"amount": 100}, False),
        ("input.amount > 100", {"amount": 99.5}, False),
        ("input.amount > 100", {"amount": 100.01}, True),
        ("input.amount > 100", {"amount": 10**30}, True),
        ("input.amount > 100", {"amount": "20"}, True),
        ("input.amount > 100", {"amount": None}, True),
        ("input.amount > 100", {}, True),
        ("input.amount", {"amount": 0}, True),
        ("double(input.amount) * 1.2 > 100", {"amount": 50}, False),
        ("has(input.note) && input.note.contains('fraud')", {}, False),
        ("metadata.plan != 'pro' || subject == 'bob'", {}, False),
        ("input.items.exists(item, item > 5)", {"items": [1] * 1000}, False),
        ("input.items.exists(a, input.items.exists(b, a > b))", {"items": [1] * 1000}, True),
    ],
)
def test_a_rule_asks_if_it_is_true_or_cannot_be_evaluated(when, arguments, asks):
    rule = ApprovalRule(tool="refund", when=when)
    rule.check()
    assert rule_on([rule], "refund", {"input": arguments, "subject": "ann", "metadata": {"plan": "pro"}}).asks is asks


def test_one_value_has_one_key_however_the_model_writes_it():
    rule = ApprovalRule(tool="*", once_per="input.order")

    def keys(*orders, tool="refund"):
        return {rule_on([rule], tool, {"input": {"order": order}}).once_keys for order in orders}

    assert (
        len(keys(1001, 1001.0, " 1001"))
        == len(keys("a-1", "A-1 "))
        == len(keys({"a": 1, "b": 2}, {"b": 2, "a": 1}))
        == 1
    )
    assert len(keys(1001, 1002, [1001]) | keys(1001, tool="ship")) == 4
    inputs = {}, {"order": None}, {"order": 0}
    assert [rule_on([rule], "refund", {"input": each}).asks for each in inputs] == [True, True, False]


def test_the_work_of_a_replys_rules_is_bounded_together():
    rule, variables = ApprovalRule(tool="*", when="input.all(n, n == 0) == false"), {"input": [0] * 500}
    rulings = [rule_on([rule] * rules, "refund", variables, place) for rules, place in ((2, 2), (50, 0), (1, 99))]
    assert [ruling.asks for ruling in rulings] == [False, True, True]


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_each_function_that_a_rule_may_name_exists(name):
    forms = [
        f"{name}('1')",
        f"{name}('1s')",
        f"{name}('2026-01-01T00:00:00Z')",
        f"'a'.{name}('a')",
        f"timestamp('2026-01-01T00:00:00Z').{name}()",
    ]

    def works(expression):
        try:
            evaluate(expression, {})
        except ValueError:
            return False
        return True

    assert any(map(works, forms))


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"when": "input.amount >"}, "approvalRules.0: when: it is not CEL: 1:15"),
        ({"when": "'open"}, "it is not CEL"),
        ({"when": "amount > 100"}, "'amount' is not known here"),
        ({"oncePer": "clientMetadata.order"}, "oncePer: 'clientMetadata' is not known"),
        ({"when": "input.a.lower() == 'x'"}, "no function 'lower'"),
        ({"when": "input.a.all(x, x.all(y, y.all(z, z)))"}, "2 times"),
        ({"when": "input.a.matches('a')"}, "no function 'matches'"),
        ({}, "give `when` or `oncePer`"),
        ({"tool": "refund", "when": "true"}, "'refund' matches nothing"),
        ({"tool": "shop__refnud", "when": "true"}, "Did you mean 'shop__refund'?"),
    ],
)
async def test_a_rule_with_a_mistake_is_refused_when_it_is_saved(api, shop, rule, cause):
    config = {"systemPrompt": "Help.", "tools": ["shop__*"], "approvalRules": [{"tool": "shop__refund", **rule}]}
    assert cause in refused(await api.http.put("/agents/a", json={"config": config}), 422, "invalid_request")


async def test_a_rule_reads_what_was_minted_and_not_what_the_browser_sent(api, stack, model, shop):
    rules = [{"tool": "shop__refund", "when": "input.orderId != 'small' && metadata.tier != 'gold'"}]
    await api.agent(tools=["shop__refund"], approvalRules=rules)
    ann, gold = await end_user(api, stack, "ann"), await end_user(api, stack, "bob", metadata={"tier": "gold"})

    assert (await ann.run(refunding(model, "small")))["status"] == "succeeded"
    assert (await gold.run(refunding(model, "large")))["status"] == "succeeded"
    assert waits_for(await ann.run(refunding(model, "large"), metadata={"tier": "gold"})) == ("review", None)
    assert len(shop.calls) == 2


async def test_fifty_runs_that_refund_one_order_at_once_pay_once_and_ask_for_the_rest(api, stack, model, shop):
    for slug in "helper", "other":
        await api.agent(slug, tools=["shop__refund"], approvalRules=ONCE)
    together = asyncio.Event()
    script = model.script(Reply(calls=[Call("shop__refund", {"orderId": "A1"})], hold=together), "Done.")
    runs = [await api.start(script, "helper" if n % 2 else "other", subject=f"user-{n}") for n in range(50)]
    await script.wait_for_request(50)
    together.set()

    runs = await asyncio.gather(*map(api.wait, runs))

    [paid] = [run for run in runs if run["status"] == "succeeded"]
    assert len(shop.calls) == 1
    assert {waits_for(await api.get(run)) for run in runs if run is not paid} == {("repeat", (paid["id"], "done"))}
    assert (await api.run(refunding(model, "B2")))["status"] == "succeeded"
    neighbour = Api((await stack.tenant()).http)
    ok(await neighbour.http.put("/mcp-servers/shop", json=shop.registration()))
    await neighbour.agent(tools=["shop__refund"], approvalRules=ONCE)
    assert (await neighbour.run(refunding(model, "A1")))["status"] == "succeeded"


async def test_a_value_is_taken_by_a_call_that_may_have_run_and_stays_taken_after_its_run_is_erased(api, model):
    await api.agent(
        tools=[], callerTools=[{"name": "refund"}], approvalRules=[{"tool": "refund", "oncePer": "input.order"}]
    )

    async def served(order, **answer):
        await api.start(model.script(Call("refund", {"order": order}), "Done."), subject="ann")
        return await api.wait(ok(await api.answer((await api.claim())[0], **answer)))

    assert effects(await served("A1", error="The bank said no.")) == ["failed"]
    paid, unknown = await served("A1", output="Paid."), await served("B2", error="Timed out.", outcomeUnknown=True)
    ok(await api.http.delete("/subjects/ann"))

    for order, earlier, status in ("a1", paid, "done"), ("B2", unknown, "unknown"):
        run = await api.run(model.script(Call("refund", {"order": order})))
        assert waits_for(run) == ("repeat", (earlier["id"], status))


async def test_a_reviewer_is_shown_the_repeat_and_their_edit_takes_its_own_value(api, model, shop):
    await api.agent(tools=["shop__refund"], approvalRules=ONCE)
    await api.agent("careful", tools=["shop__refund"], approvalRules=ONCE, requireApproval=["shop__refund"])
    paid = await api.run(refunding(model, "A1"))
    reviewed = await api.run(refunding(model, "A1"), "careful")
    assert waits_for(reviewed) == ("review", (paid["id"], "done"))

    await api.approve(reviewed, input={"orderId": "B2"})

    assert waits_for(await api.run(refunding(model, "B2"))) == ("repeat", (reviewed["id"], "done"))


async def test_a_tool_under_a_rule_is_not_served_over_its_agents_mcp_mount(api, stack):
    await api.agent(
        tools=["kb_search", "kb_list_docs"], approvalRules=[{"tool": "kb_search", "when": "subject == 'x'"}]
    )
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    listed = ok(
        await api.http.post(
            f"{stack.url}/api/mcp/agents/helper",
            json=request,
            headers={"Accept": "application/json, text/event-stream"},
        )
    )
    assert [tool["name"] for tool in listed["result"]["tools"]] == ["kb_list_docs"]


async def test_an_approval_does_not_cover_a_repeat_that_it_did_not_show(api, model, shop):
    await api.agent(tools=["shop__refund"], approvalRules=ONCE, requireApproval=["shop__refund"])
    earlier, later, mistyped = [await api.run(refunding(model, order)) for order in ("A1", "A1", "A-1")]
    assert (await api.approve(later))["status"] == "succeeded"

    again = [await api.approve(earlier), await api.approve(mistyped, input={"orderId": "A1"})]

    assert ([waits_for(run) for run in again], len(shop.calls)) == ([("repeat", (later["id"], "done"))] * 2, 1)
    assert (effects(await api.approve(again[0])), len(shop.calls)) == (["done"], 2)
    assert waits_for(await api.run(refunding(model, "A-1"))) == ("review", None)
