"""A tool says when Ports' own configuration keeps it from being called."""

from ports_common.base.settings import OutboundSettings
from ports_tools.registry import load_registry
from ports_tools.toolbox import open_toolbox
from tests.tools.external import config, register


async def test_only_the_tools_whose_headers_no_key_opens_are_unusable(database, toolbox, context, server, outbound):
    await register(context, server.url, headers={"Authorization": "Bearer the-shop-key"})
    await register(context, server.url, "open")
    offers = await toolbox.offer(context.workspace_id, config("shop__refund", "open__refund", "kb_search"), None)

    async def faults(**keys):
        async with open_toolbox(database, load_registry(), OutboundSettings(**keys)) as other:
            tools = await other.bind(context.workspace_id, offers)
        assert len(tools) == 3
        return {name: tool.unusable for name, tool in tools.items() if tool.unusable}

    for keys in ({"secret_key": "n" * 32}, {}):
        [(name, reason)] = (await faults(**keys)).items()
        assert name == "shop__refund"
        assert "MCP server shop" in reason
        assert "PORTS_SECRET_KEY" in reason
    assert await faults(secret_key="n" * 32, previous_secret_keys=[outbound.secret_key]) == {}
