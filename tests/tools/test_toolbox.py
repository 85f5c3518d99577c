"""What a run's model is offered, and which tool stands behind each offer."""

import asyncio
import re

import pytest

from ports_common.base.errors import Refusal
from ports_tools import Effect, ToolError
from ports_tools.lock import check_tools
from ports_tools.registry import load_registry
from ports_tools.store import mcp_servers
from ports_tools.toolbox import ToolOffer, open_toolbox
from tests.support.servers import new_workspace
from tests.support.tool_server import ToolServer
from tests.tools.external import config, register, tools_of


async def names(toolbox, context, *tools, lock=None):
    return [offer.name for offer in await toolbox.offer(context.workspace_id, config(*tools), lock)]


async def test_registry_tools_need_no_database(workspace_id, outbound):
    async with open_toolbox(None, load_registry(), outbound) as toolbox:
        offers = await toolbox.offer(workspace_id, config("memory_save", "uninstalled", "kb_search"), None)
        stored = [ToolOffer.model_validate_json(offer.model_dump_json()) for offer in offers]
        assert list(await toolbox.bind(workspace_id, stored)) == ["memory_save", "kb_search"]


async def test_the_lock_filters_offers_before_any_server_is_asked(toolbox, context, server):
    await register(context, server.url)
    tools = ("kb_search", "kb_graph_query", "shop__refund")
    assert await names(toolbox, context, *tools, lock=["graph"]) == ["kb_graph_query"]
    assert await names(toolbox, context, *tools, lock=[]) == []
    assert server.methods == []
    assert await names(toolbox, context, *tools, lock=["external"]) == ["shop__refund"]


async def test_every_page_is_listed_once_for_a_burst_of_runs(toolbox, context, monkeypatch):
    monkeypatch.setattr("ports_tools.external.listings.CACHE_SECONDS", 600)
    async with ToolServer(page_size=2) as server:
        await register(context, server.url)
        offered = await asyncio.gather(*(names(toolbox, context, "shop__*") for _ in range(5)))
        assert offered == [["shop__lookup", "shop__refund", "shop__upsert"]] * 5
        assert server.methods.count("tools/list") == 2


async def test_saving_a_server_again_shows_its_new_tools_at_once(toolbox, context, server):
    await register(context, server.url)
    assert await names(toolbox, context, "shop__*") == ["shop__lookup", "shop__refund", "shop__upsert"]
    assert await names(toolbox, context, "shop__upsert", "shop__cancel") == ["shop__upsert"]
    server.add_tool("cancel")
    await register(context, server.url)
    assert await names(toolbox, context, "shop__upsert", "shop__cancel") == ["shop__upsert", "shop__cancel"]


async def test_names_are_made_legal_and_unique_and_still_reach_their_tool(toolbox, context, server):
    awkward = ["orders.get", "orders_get", "orders/get", "x" * 127 + "a", "x" * 127 + "b", "a__b"]
    for name in awkward:
        server.add_tool(name)
    await register(context, server.url, "3pl.eu")
    offers = await toolbox.offer(context.workspace_id, config("3pl.eu__*"), None)
    tools = await toolbox.bind(context.workspace_id, offers)

    assert len(tools) == len(offers) == len(server.tools)
    for offer in offers:
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", offer.name)
        assert "3pl.eu__" + (await tools[offer.name].call(context, {}))["tool"] == offer.config_name


async def test_effects_come_from_the_workspace_as_it_is_now_and_never_from_annotations(toolbox, context, server):
    server.add_tool("refund", annotations={"readOnlyHint": True, "idempotentHint": True})
    await register(context, server.url, read_only=["look*", "upsert"], idempotent=["shop__upsert"])
    offers = await toolbox.offer(context.workspace_id, config("shop__*"), None)

    async def effects():
        return [tool.effect for tool in (await toolbox.bind(context.workspace_id, offers)).values()]

    assert await effects() == [Effect.READ_ONLY, Effect.SIDE_EFFECT, Effect.IDEMPOTENT]
    await register(context, server.url)
    assert await effects() == [Effect.SIDE_EFFECT] * 3
    async with context.database.workspace(context.workspace_id) as connection:
        await mcp_servers.delete_server(connection, "shop")
    assert await effects() == []


async def test_a_server_that_cannot_be_listed_is_named_and_asked_again_next_time(toolbox, context, server):
    await register(context, server.url)
    await server.stop()
    with pytest.raises(ToolError, match="MCP server shop cannot be listed: connecting failed"):
        await names(toolbox, context, "shop__*")
    await server.start()
    assert await names(toolbox, context, "shop__refund") == ["shop__refund"]


async def test_a_wrong_path_is_reported_by_its_status(toolbox, context, server):
    await register(context, server.url + "-typo")
    with pytest.raises(ToolError, match="it answered with HTTP 404"):
        await names(toolbox, context, "shop__*")


async def test_another_workspaces_server_is_not_there(toolbox, context, server):
    await register(context, server.url)
    offers = await toolbox.offer(context.workspace_id, config("shop__*"), None)
    other = await new_workspace(context.database)
    assert await toolbox.bind(other.id, offers) == {}
    with pytest.raises(ToolError, match="shop is no longer registered"):
        await toolbox.offer(other.id, config("shop__*"), None)


async def test_a_list_of_tools_with_too_many_values_is_not_read(toolbox, context, server):
    server.add_tool("huge", properties={"a": {"examples": [[]] * 150_000}})
    await register(context, server.url)
    with pytest.raises(ToolError, match="more than 200,000 values"):
        await names(toolbox, context, "shop__*")


async def test_a_server_with_more_tools_than_are_listed_is_refused(toolbox, context, server):
    for number in range(1001):
        server.add_tool(f"tool{number}")
    await register(context, server.url)
    with pytest.raises(ToolError, match="more than 1000 tools"):
        await names(toolbox, context, "shop__tool1")


async def test_more_tools_than_a_provider_takes_are_refused_but_can_be_picked_from(toolbox, context, server):
    for number in range(126):
        server.add_tool(f"tool{number}")
    await register(context, server.url)
    with pytest.raises(ToolError, match="129 tools, and a run takes at most 128"):
        await names(toolbox, context, "shop__*")
    assert await names(toolbox, context, "shop__tool125") == ["shop__tool125"]


async def test_arguments_are_checked_here_unless_the_schema_cannot_be_applied(toolbox, context, server):
    server.add_tool("odd", properties={"a": {"$ref": f"{server.url}/schema.json"}})
    tools = await tools_of(toolbox, context, server.url)
    assert tools["shop__refund"].problem_with({"amount": 5}) is None
    assert "$.amount" in tools["shop__refund"].problem_with({"amount": "five"})
    assert tools["shop__odd"].problem_with({"a": 1}) is None


@pytest.mark.parametrize(
    ("tools", "lock", "code", "detail"),
    [
        (["KB_Serach"], None, "invalid_request", "Did you mean 'kb_search'?"),
        (["zzz"], None, "invalid_request", "The tools are kb_search"),
        (["shopp__*"], None, "invalid_request", "no MCP server 'shopp'. Did you mean 'shop'?"),
        (["kb_*"], None, "invalid_request", "The only wildcard"),
        (["shop__re*"], None, "invalid_request", "The only wildcard"),
        (["shop__"], None, "invalid_request", "no tool 'shop__'"),
        (["eli_query"], None, "invalid_request", "over MCP only"),
        (["kb_search", "shop__*"], ["knowledge"], "capability_lock_violation", "shop__* (area external)"),
        (["kb_search"], [], "capability_lock_violation", "kb_search (area knowledge)"),
    ],
)
async def test_a_version_is_checked_when_it_is_saved(context, server, tools, lock, code, detail):
    await register(context, server.url)
    async with context.database.workspace(context.workspace_id) as connection:
        await check_tools(connection, load_registry(), config("kb_search", "shop__*"), ["knowledge", "external"])
        with pytest.raises(Refusal, match=re.escape(detail)) as refused:
            await check_tools(connection, load_registry(), config(*tools), lock)
    assert refused.value.code == code
