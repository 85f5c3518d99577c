"""`serve_tools` against the real stack."""

import asyncio
import signal
import sys
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import httpx
import pytest
from pydantic import BaseModel, field_validator

from ports_client import AsyncPorts, Ports, PortsError, ToolContext, ToolError, caller_tool
from ports_client.stop_signals import on_stop_signal
from tests.client.faulty_network import FaultyNetwork
from tests.support.model_server import Call, Reply
from tests.support.runs import Api, effects, ok, steps_of, waits_for
from tests.support.waiting import eventually

PAY = Call("pay")


@pytest.fixture(autouse=True)
def _quick_stops(monkeypatch):
    monkeypatch.setattr("ports_client.tool_server.CLAIM_SECONDS", 0.1)


@pytest.fixture
async def key(tenant):
    return await tenant.new_key("tools:serve")


@pytest.fixture
def serving(stack, key):
    @asynccontextmanager
    async def serving(*functions, blocking=False, url=stack.url, key=key, concurrency=10, **options):
        stop = threading.Event()

        async def serve():
            if blocking:
                with Ports(url, key, **options) as ports:
                    await asyncio.to_thread(ports.serve_tools, "helper", functions, concurrency=concurrency, stop=stop)
            else:
                async with AsyncPorts(url, key, **options) as ports:
                    await ports.serve_tools("helper", functions, concurrency=concurrency, stop=stop)

        task = asyncio.create_task(serve())
        try:
            yield task
        finally:
            stop.set()
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    return serving


def results(run):
    """In call order, whichever was answered first."""
    return [step["output"] for step in sorted(steps_of(run, "tool_call"), key=lambda step: step["callId"])]


class Address(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def _on_earth(cls, city):
        if city == "Atlantis":
            raise ValueError("nobody delivers there")
        return city


@dataclass
class Receipt:
    amount: Decimal
    due: date
    to: Address


@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "async"])
async def test_functions_get_typed_arguments_and_their_context(api, model, serving, blocking):
    seen = []

    def refund(amount: Decimal, due: date, to: Address, context: ToolContext) -> Receipt:
        seen.append((amount, due, to, context, threading.current_thread().name))
        return Receipt(amount, due, to)

    async def lookup(context: ToolContext) -> None:
        seen.append(context)

    tools = [caller_tool(refund), caller_tool(lookup, effect="read_only")]
    await api.agent(callerTools=tools, requireApproval=["refund"])
    arguments = {"amount": "19.90", "due": "2026-03-01", "to": {"city": "Oslo"}}
    script = model.script(Call("refund", arguments), Call("lookup"), "Done.")
    async with serving(refund, lookup, blocking=blocking):
        run = await api.approve(await api.run(script, subject="ada", metadata={"plan": "pro"}), actor="carol")

    assert (results(run), effects(run)) == ([arguments, None], ["done"])
    (*values, context, thread), later = seen
    assert values == [Decimal("19.90"), date(2026, 3, 1), Address(city="Oslo")] and thread.startswith("ports-tool")
    assert (context.run_id, context.subject, context.metadata) == (run["id"], "ada", {"plan": "pro"})
    assert (context.approval.actor, later.approval) == ("carol", None)
    assert context.idempotency_key != later.idempotency_key


async def test_each_way_to_fail_says_whether_the_call_took_effect(api, model, serving, caplog):
    shipped = []

    def ship(to: Address):
        shipped.append(to)

    def refuse():
        raise ToolError("That order is closed.")

    def crash():
        raise KeyError("ledger")

    def leave():
        sys.exit(3)

    def run_dry():
        next(iter(()))

    async def give_up():
        raise asyncio.CancelledError

    def opaque():
        return object()

    def huge():
        return "ü" * 2_000_000

    def many():
        return [0] * 60_000

    def not_a_number():
        return [float("nan")]

    functions = [ship, refuse, crash, leave, run_dry, give_up, opaque, huge, many, not_a_number]
    await api.agent(callerTools=[caller_tool(function) for function in functions])
    calls = [Call("ship", {"to": {"city": "Atlantis"}}), *(Call(function.__name__) for function in functions[1:])]
    async with serving(*functions):
        run = await api.run(model.script(Reply(calls=calls), "Done."))

    assert effects(run) == ["failed"] * 2 + ["unknown"] * 4 + ["done"] * 4
    invalid, refused, crashed, *_, unsendable, too_large, too_many, nan = results(run)
    assert "to.city: Value error, nobody delivers there" in invalid["error"] and shipped == []
    assert refused == {"error": "That order is closed."}
    assert "KeyError: 'ledger'" in crashed["error"] and "KeyError: 'ledger'" in caplog.text
    assert all(told.startswith("The call was carried out") for told in (unsendable, too_large, too_many))
    assert "üüü" in too_large and nan == ["NaN"]


async def test_it_claims_only_its_own_tools_and_no_more_than_it_can_start(api, model, serving, tenant):
    started, release = [], asyncio.Event()

    async def pay(number: int):
        started.append(number)
        await release.wait()

    await api.agent(callerTools=[caller_tool(pay), {"name": "other"}])
    calls = [Call("other"), *(Call("pay", {"number": number}) for number in range(3))]
    run = await api.start(model.script(Reply(calls=calls), "Done."))
    async with serving(pay, concurrency=2):
        await eventually(lambda: len(started) == 2)
        left = ok(await tenant.http.post("/waits/claim", json={"agent": "helper", "limit": 10}))["items"]
        release.set()
        assert sorted(wait["toolName"] for wait in left) == ["other", "pay"]
        for wait in left:
            ok(await tenant.http.post(f"/runs/{run['id']}/waits/{wait['id']}", json={"output": "by hand"}))
        assert effects(await api.wait(run)) == ["done"] * 4 and len(started) == 2


async def test_a_cancelled_server_answers_the_call_in_hand_and_claims_no_other(api, model, serving, tenant):
    started, release = asyncio.Event(), asyncio.Event()

    async def pay():
        started.set()
        await release.wait()
        return "paid"

    await api.agent(callerTools=[caller_tool(pay)])
    run = await api.start(model.script(PAY, "Done."))
    async with serving(pay, concurrency=1) as server:
        await started.wait()
        server.cancel()
        later = await api.start(model.script(PAY, "Done."))
        await eventually(lambda: open_waits(api, later))
        assert not server.done()
        release.set()
        await asyncio.wait([server])
    assert server.cancelled() and results(await api.wait(run)) == ["paid"]
    [unclaimed] = ok(await tenant.http.post("/waits/claim", json={"agent": "helper"}))["items"]
    assert unclaimed["runId"] == later["id"]


async def open_waits(api, run):
    return (await api.get(run))["waits"]


async def test_a_stop_lets_the_claim_in_flight_finish_and_carries_out_what_it_brings(api, model, stack, key):
    stop = asyncio.Event()

    async def stop_before_the_reply_is_read(response):
        if b'"pay"' in await response.aread():
            stop.set()

    def pay():
        return "paid"

    await api.agent(callerTools=[caller_tool(pay)])
    run = await api.start(model.script(PAY, "Done."))
    async with AsyncPorts(stack.url, key, event_hooks={"response": [stop_before_the_reply_is_read]}) as ports:
        await ports.serve_tools("helper", [pay], stop=stop)
    assert results(await api.wait(run)) == ["paid"]


async def test_another_workspaces_server_gets_nothing(api, model, serving, stack):
    served_by, claims = [], []

    def pay(context: ToolContext):
        served_by.append(context.workspace_id)

    async def count(response):
        claims.append(response.request.url.path)

    stranger = await stack.tenant()
    for each in (api, Api(stranger.http)):
        await each.agent(callerTools=[caller_tool(pay)])
    run = await api.start(model.script(PAY, "Done."))
    await eventually(lambda: open_waits(api, run))
    async with serving(pay, key=stranger.key, event_hooks={"response": [count]}):
        await eventually(lambda: claims.count("/api/v1/waits/claim") >= 2)
        assert served_by == []
        async with serving(pay):
            assert effects(await api.wait(run)) == ["done"]
    assert len(served_by) == 1 and served_by != [str(stranger.id)]


class Outages(httpx.AsyncHTTPTransport):
    """Fails the first requests of each kind, each in another way."""

    def __init__(self, **faults):
        super().__init__(verify=False)
        self.faults = faults

    async def handle_async_request(self, request):
        left = self.faults["answer" if "/runs/" in request.url.path else request.url.path.rpartition("/")[2]]
        if not left:
            return await super().handle_async_request(request)
        if isinstance(fault := left.pop(0), int):
            return httpx.Response(fault, text="from a proxy")
        raise fault("down")


async def test_it_goes_on_through_outages_and_repeats_an_answer_but_never_a_call(
    api, model, serving, stack, tenant, monkeypatch
):
    monkeypatch.setattr("ports_client.calls.FIRST_DELAY_SECONDS", 0.001)
    paid = []

    def pay():
        paid.append(1)
        network.cut_before = b"configHash"  # in the reply to an answer that was accepted
        return "paid"

    await api.agent(callerTools=[caller_tool(pay)])
    faults = [httpx.ConnectError, 503, 429, 500, httpx.ReadTimeout]
    outages = Outages(versions=[*faults], claim=[*faults, 404], answer=[*faults, 404])
    async with (
        FaultyNetwork(stack.process("gateway").port) as network,
        serving(pay, url=network.url, key=tenant.key, transport=outages),
    ):
        run = await api.run(model.script(PAY, "Done."))
    assert (results(run), paid) == (["paid"], [1]) and not any(outages.faults.values())
    assert network.sent.count(b'{"output": "paid"}') == 2


async def test_an_answer_that_comes_too_late_is_logged_and_the_server_goes_on(api, model, serving, caplog):
    started, release = asyncio.Event(), asyncio.Event()

    async def look():
        started.set()
        await release.wait()
        return "seen"

    await api.agent(callerTools=[caller_tool(look, effect="read_only")])
    async with serving(look, concurrency=1):
        run = await api.start(model.script(Call("look"), "Done."))
        await started.wait()
        await api.wait(await api.cancel(run))
        release.set()
        assert results(await api.run(model.script(Call("look"), "Done."))) == ["seen"]
    assert f"The answer of look in run {run['id']} was not recorded" in caplog.text


async def test_a_wrong_setup_fails_at_the_start_and_names_the_cause(api, stack, tenant, key):
    def pay(): ...

    def locate(): ...

    async def cause(key, agent, *functions):
        async with AsyncPorts(stack.url, key) as ports:
            with pytest.raises(PortsError) as raised:
                await ports.serve_tools(agent, functions)
        return str(raised.value)

    await api.agent(callerTools=[{"name": "locate", "runBy": "user"}])
    await api.agent(callerTools=[caller_tool(pay)], details={"activate": False})
    assert "has no served tool named locate." in await cause(tenant.key, "helper", pay, locate)
    assert "tools:serve" in await cause(await tenant.new_key("agents:run"), "helper", pay)
    assert "(unauthenticated)" in await cause("eli_sk_wrong", "helper", pay)
    for each in (key, tenant.key):
        assert "(not_found)" in await cause(each, "nobody", pay)


PROGRAM = """
import asyncio, sys
from ports_client import AsyncPorts, Ports

def pay():
    print("paying", flush=True)
    return sys.stdin.readline().strip()

if sys.argv[1] == "blocking":
    Ports(*sys.argv[2:]).serve_tools("helper", [pay])
else:
    asyncio.run(AsyncPorts(*sys.argv[2:]).serve_tools("helper", [pay]))
"""


@pytest.fixture
def paying(api, model, stack, key):
    """A process that is in the middle of a call, and goes on when it is sent a line."""

    @asynccontextmanager
    async def paying(kind, **fields):
        await api.agent(callerTools=[{"name": "pay", **fields}])
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", PROGRAM, kind, stack.url, key, stdin=pipe, stdout=pipe
        )
        try:
            run = await api.start(model.script(PAY, "Done."))
            assert await process.stdout.readline() == b"paying\n"
            yield process, run
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate(b"")

    return paying


@pytest.mark.parametrize(
    ("kind", "number"),
    [
        ("blocking", signal.SIGTERM),
        pytest.param("blocking", signal.SIGINT, marks=pytest.mark.slow),
        pytest.param("async", signal.SIGTERM, marks=pytest.mark.slow),
    ],
)
async def test_a_signal_in_the_middle_of_a_call_lets_it_finish(api, paying, kind, number):
    async with paying(kind) as (process, run):
        process.send_signal(number)
        await process.communicate(b"paid\n")
    assert process.returncode == 0 and results(await api.wait(run)) == ["paid"]


def test_a_signal_reaches_every_server_and_the_programs_own_handler_which_then_has_it_back():
    heard = []
    before = signal.signal(signal.SIGTERM, lambda *_: heard.append("own"))
    try:
        with on_stop_signal(lambda: heard.append("first")), on_stop_signal(lambda: heard.append("second")):
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard == ["first", "second", "own", "own"]


@pytest.mark.slow
async def test_ctrl_c_under_asyncio_is_raised_once_the_call_is_answered(api, paying):
    async with paying("async") as (process, run):
        process.send_signal(signal.SIGINT)
        await process.communicate(b"paid\n")
    assert process.returncode == -signal.SIGINT and results(await api.wait(run)) == ["paid"]


@pytest.mark.slow
async def test_a_process_killed_in_a_side_effect_sends_the_call_to_a_person(api, paying, serving):
    repeated = []

    def pay():
        repeated.append(1)

    async with paying("blocking", timeoutSeconds=6) as (process, run):
        process.kill()
        await process.wait()
    async with serving(pay):
        run = await api.wait(run)
        assert (waits_for(run)[0], effects(run)) == ("outcome_unknown", ["unknown"])
        run = await api.approve(run, "resolve", output="It went through.")
    assert (run["status"], repeated) == ("succeeded", [])
