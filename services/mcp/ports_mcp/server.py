"""The two MCP methods that Ports serves: listing tools and calling one."""

import asyncio
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from pydantic import JsonValue

from ports_common.agents.config import Area
from ports_common.base.errors import Unavailable
from ports_common.base.text import JsonObject, clean_json, dump_json, shorten
from ports_mcp.mounts import Mount
from ports_tools.declared import DeclaredTool
from ports_tools.passages import find_passages
from ports_tools.tool import OutcomeUnknown, ToolError

# Where a request's ASGI scope holds its mount.
MOUNT_KEY = "ports.mount"
INSTRUCTIONS = "Read-only access to the knowledge of one workspace. Each passage has a `ref`, by which to cite it."


def create_server() -> Server[Any]:
    return Server(
        "ports", version=version("ports"), instructions=INSTRUCTIONS, on_list_tools=_list_tools, on_call_tool=_call_tool
    )


async def _list_tools(context: ServerRequestContext[Any], _: object) -> types.ListToolsResult:
    mount = _mount_of(context)
    tools = [_describe(tool) for tool in mount.tools.values() if not mount.missing_scopes(tool)]
    # The list depends on the key and can change at any moment.
    return types.ListToolsResult(tools=tools, cache_scope="private", ttl_ms=0)


async def _call_tool(context: ServerRequestContext[Any], request: types.CallToolRequestParams) -> types.CallToolResult:
    mount = _mount_of(context)
    tool = mount.tools.get(request.name)
    if tool is None:
        raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {shorten(request.name, 128)}")
    try:
        output = await _run(mount, tool, request.arguments or {})
    except (ToolError, OutcomeUnknown, Unavailable) as error:
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=dump_json(output))], structured_content=output)


async def _run(mount: Mount, tool: DeclaredTool, given: JsonObject) -> JsonValue:
    if missing := mount.missing_scopes(tool):
        raise ToolError(f"missing_scope: {tool.name} needs a key with the scope {' and '.join(missing)}.")
    try:
        arguments = clean_json(given)
    except ValueError as error:
        raise ToolError(f"Invalid arguments: {error}") from None
    if problem := tool.problem_with(arguments):
        raise ToolError(f"Invalid arguments: {problem}")
    if tool.needs_approval(arguments):
        raise ToolError(f"With these arguments {tool.name} needs a person's approval, which only a run can wait for.")
    try:
        async with asyncio.timeout(tool.timeout_seconds):
            output = await tool.call(mount.context, arguments)
    except TimeoutError:
        raise ToolError(f"{tool.name} did not finish within {tool.timeout_seconds:g} s.") from None
    for ref, passage in enumerate(find_passages(output) if tool.cites else (), start=1):
        passage["ref"] = ref
    return output


def _describe(tool: DeclaredTool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        output_schema=tool.output_schema,
        annotations=types.ToolAnnotations(
            read_only_hint=True,
            destructive_hint=False,
            idempotent_hint=True,
            # Ports cannot know what a plugin talks to.
            open_world_hint=tool.area is Area.PLUGINS,
        ),
    )


def _mount_of(context: ServerRequestContext[Any]) -> Mount:
    assert context.request is not None, "the only transport is HTTP"
    mount: Mount = context.request.scope[MOUNT_KEY]
    return mount
