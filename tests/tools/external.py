"""Registers an MCP server without a gateway, and binds its tools."""

from ports_common.agents.config import AgentConfig
from ports_common.base.text import dump_json
from ports_tools.store import mcp_servers


def config(*tools, **fields):
    return AgentConfig(system_prompt="Help.", tools=tools, **fields)


async def register(context, url, name="shop", *, headers=None, read_only=(), idempotent=(), timeout_seconds=60):
    async with context.database.workspace(context.workspace_id) as connection:
        await mcp_servers.put_server(
            connection,
            name,
            url=url,
            header_names=list(headers or ()),
            sealed_headers=context.secrets.seal(context.workspace_id, dump_json(headers)) if headers else None,
            read_only_tools=read_only,
            idempotent_tools=idempotent,
            timeout_seconds=timeout_seconds,
        )


async def tools_of(toolbox, context, url, **fields):
    await register(context, url, **fields)
    return await toolbox.bind(context.workspace_id, await toolbox.offer(context.workspace_id, config("shop__*"), None))
