"""The `tool` decorator, and the registry that collects what plugins declare."""

import asyncio
import json
import threading
from importlib.metadata import EntryPoint
from typing import Any
from uuid import uuid4

import pytest
from pydantic import BaseModel

from ports_common.base.errors import Refusal, StartupError, StatementTimeout, Unavailable
from ports_common.base.text import MAX_JSON_DEPTH
from ports_tools import Effect, OutcomeUnknown, Passage, ToolContext, ToolError, tool
from ports_tools.registry import build_registry


class Payment(BaseModel):
    amount: int


class Receipt(BaseModel):
    text: str


def declared(behaviour, **options):
    @tool(**options)
    def pay(context: ToolContext, arguments: Payment) -> Receipt:
        """Pay."""
        return behaviour(arguments)

    return pay


def raising(error):
    def behaviour(_):
        raise error

    return behaviour


async def test_a_tool_is_assumed_to_have_side_effects_and_returns_clean_json():
    pay = declared(lambda payment: Receipt(text=f"paid\0{payment.amount}"))
    assert (pay.name, pay.description, pay.area, pay.effect) == ("pay", "Pay.", "plugins", Effect.SIDE_EFFECT)
    assert pay.input_schema == {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
    assert pay.problem_with({}) == "amount: Field required"
    assert await pay.call(None, {"amount": 5}) == {"text": "paid\ufffd5"}


@pytest.mark.parametrize(
    ("behaviour", "effect", "expected", "message"),
    [
        (raising(ToolError("No funds.")), Effect.SIDE_EFFECT, ToolError, "No funds."),
        (raising(Refusal("not_found", "No account.")), Effect.SIDE_EFFECT, ToolError, "No account."),
        (raising(Unavailable("Postgres")), Effect.READ_ONLY, Unavailable, "Postgres"),
        (raising(StatementTimeout()), Effect.READ_ONLY, ToolError, "took too long"),
        (raising(StatementTimeout()), Effect.SIDE_EFFECT, OutcomeUnknown, "took too long"),
        (raising(KeyError("hunter2")), Effect.READ_ONLY, ToolError, "pay failed"),
        (raising(KeyError("hunter2")), Effect.IDEMPOTENT, OutcomeUnknown, "pay failed"),
        (raising(KeyError("hunter2")), Effect.SIDE_EFFECT, OutcomeUnknown, "pay failed"),
        (raising(SystemExit("hunter2")), Effect.SIDE_EFFECT, OutcomeUnknown, "pay failed"),
        (lambda _: "hunter2", Effect.SIDE_EFFECT, OutcomeUnknown, "pay failed"),
    ],
)
async def test_failures_say_whether_the_outcome_is_known_and_leak_nothing(behaviour, effect, expected, message):
    with pytest.raises(expected, match=message) as raised:
        await declared(behaviour, effect=effect).call(None, {"amount": 1})
    assert "hunter2" not in str(raised.value)


async def test_awaiting_something_cancelled_is_a_failure_and_not_a_cancellation():
    @tool(effect=Effect.READ_ONLY)
    async def wait(context: ToolContext, arguments: Payment) -> Receipt:
        """Wait."""
        abandoned = asyncio.Future()
        abandoned.cancel()
        await abandoned

    with pytest.raises(ToolError, match="wait failed"):
        await wait.call(None, {"amount": 1})


async def test_tools_that_block_hold_up_neither_the_loop_nor_name_lookups_nor_a_deadline():
    release = threading.Event()
    pay = declared(lambda _: release.wait(60) and Receipt(text="paid"))
    calls = [asyncio.create_task(pay.call(None, {"amount": 1})) for _ in range(40)]
    try:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(pay.call(None, {"amount": 1}), 0.05)
        await asyncio.get_running_loop().getaddrinfo("localhost", 80)
        assert not any(call.done() for call in calls)
    finally:
        release.set()
    assert await asyncio.gather(*calls) == [{"text": "paid"}] * 40


def test_an_approval_rule_sees_parsed_arguments_and_gates_when_it_breaks():
    pay = declared(None, approval=lambda payment: 1000 / payment.amount < 10)
    assert [pay.needs_approval({"amount": amount}) for amount in (5, "500", 0)] == [False, True, True]


def test_a_tool_cites_when_its_output_holds_a_passage_at_any_depth():
    class Quoted(Passage):
        page: int

    class Tree(BaseModel):
        children: dict[str, list["Tree"]]
        quote: Quoted | None

    @tool()
    def browse(context: ToolContext, arguments: Payment) -> Tree:
        """Browse."""

    assert browse.cites
    assert browse.output_schema["type"] == "object"
    assert not declared(None).cites


PLUGIN = """
from pydantic import BaseModel
from ports_tools import task, tool
from ports_tools.knowledge.documents import kb_search

class Nothing(BaseModel):
    pass

@tool({options})
def greet(context, arguments: Nothing) -> Nothing:
    "Greet."

@task()
def send(context, payload: Nothing):
    pass
"""


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    def plugin(name, source):
        module = f"plugin_{uuid4().hex}"
        (tmp_path / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        return EntryPoint(name, module, "ports.plugins")

    return plugin


def test_each_plugins_queues_carry_its_name(plugin):
    registry = build_registry(
        [plugin("crm", PLUGIN.format(options="")), plugin("erp", PLUGIN.format(options="name='wave'"))]
    )
    assert {"greet", "wave", "kb_search"} <= registry.tools.keys()
    assert [(queue, task.queue) for queue, task in registry.tasks.items()] == [("crm.send",) * 2, ("erp.send",) * 2]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (PLUGIN.format(options=""), "the plugin erp and the plugin crm both have a tool named greet"),
        (PLUGIN.format(options="name='kb_doc_read'"), "erp and Ports both have a tool named kb_doc_read"),
        (PLUGIN.format(options="name='eli_query'"), "erp and Ports both have a tool named eli_query"),
        (PLUGIN.format(options="name='shop__refund'"), "cannot load the plugin erp .* hold no `__`"),
        (PLUGIN.format(options="name='wave', area='external'"), "which is for MCP servers"),
        (PLUGIN.format(options="name='wave', scopes=['kb:raed']"), "'kb:raed' is not a valid Scope"),
        (PLUGIN.format(options="").replace('"Greet."', "pass"), "greet needs a docstring"),
        (PLUGIN.format(options="").replace(" -> Nothing", ""), "returning a Pydantic model"),
        (PLUGIN.format(options="").replace("arguments: Nothing", "name: str"), "annotated with a Pydantic model"),
        ("import no_such_library", "cannot load the plugin erp .* No module named 'no_such_library'"),
        ("", "erp must name a module with a tool or a task"),
    ],
    ids=range(11),
)
def test_a_broken_plugin_stops_the_start_and_says_why(plugin, source, message):
    with pytest.raises(StartupError, match=message):
        build_registry([plugin("crm", PLUGIN.format(options="")), plugin("erp", source)])


class Anything(BaseModel):
    value: Any


@pytest.mark.parametrize(
    ("value", "returned"),
    [({"a\0": ["b\0"]}, {"a\ufffd": ["b\ufffd"]}), ("\\u0000 NaN [[[", "\\u0000 NaN [[["), ([[]] * 100, [[]] * 100)],
    ids=["nul", "only looks unclean", "wide"],
)
async def test_a_result_is_cleaned_only_where_it_needs_it(value, returned):
    @tool()
    async def echo(context, arguments: Payment) -> Anything:
        """Echo."""
        return Anything(value=value)

    assert await echo.call(None, {"amount": 1}) == {"value": returned}


async def test_a_result_that_nests_too_deep_is_an_error():
    @tool(effect=Effect.READ_ONLY)
    async def nest(context, arguments: Payment) -> Anything:
        """Nest."""
        return Anything(value=json.loads("[" * MAX_JSON_DEPTH + "]" * MAX_JSON_DEPTH))

    with pytest.raises(ToolError):
        await nest.call(None, {"amount": 1})
