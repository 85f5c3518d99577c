"""examples/support-agent, from its README, with its own shop and a real stack."""

import asyncio
import sys
from contextlib import suppress

import httpx
import pytest

from ports_cli.client.agent_file import read_agent_file
from ports_cli.loopback import Reservations
from ports_cli.stack.child import Child
from tests.docs.blocks import ROOT, blocks_of
from tests.docs.reader import as_script, follow
from tests.support.model_server import Call
from tests.support.processes import Process

pytestmark = pytest.mark.slow

PAGE = "examples/support-agent/README.md"
EXAMPLE = (ROOT / PAGE).parent
TOKEN = "change-me"


@pytest.fixture
async def shop(tmp_path):
    with Reservations() as reservations:
        port = reservations.reserve()

        async def listens():
            with suppress(OSError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return True
            return False

        command, env = [sys.executable, EXAMPLE / "shop.py"], {"SHOP_TOKEN": TOKEN}
        shop = Process(Child("shop", command, tmp_path / "shop.log", env | {"SHOP_PORT": str(port)}, listens), port)
        try:
            await shop.start()
            yield shop
        finally:
            await shop.close()


async def follow_the_readme(tenant, shop, folder, edit=lambda script: script):
    script = edit(as_script(blocks_of(PAGE)).replace("127.0.0.1:8765", shop.address))
    env = {"PORTS_URL": tenant.cluster.url, "PORTS_API_KEY": tenant.key}
    return (await follow(PAGE, folder, env, script=script)).succeeded()


def payments(shop):
    return [line for line in shop.log().splitlines() if line.startswith("Paid back")]


def as_a_model_would(request):
    task = request.messages[0].text
    search = Call("kb_search", {"query": task})
    if "1001" in task:
        order = {"order_id": 1001}
        turns = [search, Call("shop__get_order", order), Call("shop__refund", order), "It is refunded in full [1]."]
    elif "1002" in task:
        turns = [Call("shop__get_order", {"order_id": 1002}), "It is on its way."]
    else:
        turns = [search, "You have 30 days [1]." if "refund" in task else "From 50 dollars [1]."]
    return turns[request.turn]


async def test_with_a_model_every_case_passes_and_only_the_approved_refund_is_paid(
    tenant, shop, model, monkeypatch, tmp_path
):
    monkeypatch.setattr(model, "unscripted", model.script(as_a_model_would))
    output = await follow_the_readme(tenant, shop, tmp_path)
    assert "passed 4 of 4 cases" in output
    assert "Allow shop__refund {'order_id': 1001}?" in output
    assert "It is refunded in full [1].\n\n[1] Refunds: " in output
    assert payments(shop) == ["Paid back 4900 cents for order 1001, approved by support-desk"]


@pytest.mark.parametrize(("typed", "decided_elsewhere"), [(b"\n", False), (b"y\n", True)])
async def test_a_refund_that_is_denied_here_or_first_elsewhere_is_not_paid(
    tenant, shop, model, typed, decided_elsewhere
):
    server = {"url": f"{shop.url}/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}}
    (await tenant.http.put("/mcp-servers/shop", json=server)).raise_for_status()
    (await tenant.http.put("/agents/support", json=read_agent_file(EXAMPLE / "support.yaml").body)).raise_for_status()
    task = model.script(Call("shop__refund", {"order_id": 1001}), "It was denied.").task
    env, pipe = {"PORTS_URL": tenant.cluster.url, "PORTS_API_KEY": tenant.key}, asyncio.subprocess.PIPE
    ask = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE / "ask.py", task, env=env, stdin=pipe, stdout=pipe
    )
    await ask.stdout.readuntil(b"[y/N]")
    if decided_elsewhere:
        [gate] = (await tenant.http.get("/approvals")).json()["items"]
        decision = {"approvalId": gate["id"], "decision": "deny"}
        (await tenant.http.post(f"/runs/{gate['runId']}/approve", json=decision)).raise_for_status()
    output, _ = await ask.communicate(typed)
    assert (ask.returncode, payments(shop)) == (0, [])
    assert b"It was denied." in output


async def test_with_no_model_it_quotes_the_handbook_and_two_cases_fail(keyless_stack, shop, tmp_path):
    def go_past_failed_cases(script):
        return script.replace("--agent support", "--agent support || test $? = 8")

    output = await follow_the_readme(await keyless_stack.tenant(), shop, tmp_path, go_past_failed_cases)
    assert "passed 2 of 4 cases" in output and "If an item arrives broken, we refund it in full." in output
    assert payments(shop) == []


async def test_the_shop_pays_once_for_a_key_and_only_an_approved_call_for_the_orders_own_customer(shop):
    async def refund(order_id, token=TOKEN, **context):
        usual = {"subject": "customer-17", "idempotencyKey": "first", "approval": {"actor": "carol"}}
        call = {"name": "refund", "arguments": {"order_id": order_id}, "_meta": {"ports/context": usual | context}}
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            return await http.post(f"{shop.url}/mcp", json=body)

    assert (await refund(1001, token="wrong")).status_code == 401
    assert "needs approval" in (await refund(1001, approval=None)).text
    assert "has no order 1003" in (await refund(1003)).text
    assert payments(shop) == []

    first, repeated = [(await refund(1001)).json()["result"] for _ in range(2)]
    assert first == repeated and first["structuredContent"]["cents"] == 4900
    assert "refunded already" in (await refund(1001, idempotencyKey="second")).text
    assert len(payments(shop)) == 1
