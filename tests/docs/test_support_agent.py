"""examples/support-agent, from its README, with its own shop and script. tests/browser/test_chat.py uses its page."""

import pytest

from tests.browser.support_agent import Example, payments, scripted_slots
from tests.docs.reader import follow
from tests.support.cluster import Cluster
from tests.support.runs import Api, effects, steps_of, waits_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
async def stack(servers):
    async with Cluster(servers, ("gateway", "admission", "streamer", "worker"), slots=scripted_slots()) as cluster:
        yield cluster


@pytest.fixture
async def shop(tenant, tmp_path):
    example = Example(tenant, tmp_path)
    await example.make("agent")
    async with example.running("shop") as shop:
        yield shop


async def ask_for_refund(api: Api, order, subject="customer-17"):
    return await api.run(f"Order {order} arrived broken.", "support", subject=subject)


async def test_every_golden_case_passes_and_nothing_is_paid(tenant, shop, tmp_path):
    env = {"PORTS_URL": tenant.cluster.url, "PORTS_API_KEY": tenant.key}
    output = (await follow("examples/support-agent/README.md", tmp_path, env)).succeeded()
    assert "is at version 1." in output and "passed 5 of 5 cases" in output
    assert payments(shop) == []


async def test_an_order_is_paid_back_only_to_its_customer_and_only_once(api, shop):
    stranger = await ask_for_refund(api, 1001, subject="customer-42")
    assert steps_of(stranger, "tool_call")[-1]["output"] == {"error": "This customer has no order 1001."}

    first, second = [await ask_for_refund(api, 1001) for _ in range(2)]
    assert waits_for(second) == ("repeat", (first["id"], "done"))
    assert effects(await api.approve(second)) == ["failed"]

    denied = await api.approve(await ask_for_refund(api, 1002), "deny")
    assert denied["answer"] == "That refund was not made."
    assert payments(shop) == ["Refunded $20 for order 1001"]
