"""The tools that an agent's config can name."""

from typing import Annotated

from fastapi import APIRouter, Security

from ports_common.agents.config import Area
from ports_common.auth.keys import Scope
from ports_common.base.paging import DEFAULT_PAGE_SIZE, Page, decode_cursor, split_page
from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject
from ports_gateway.access import Access, workspace_key
from ports_gateway.parameters import Cursor, Limit
from ports_tools.tool import Effect

router = APIRouter(prefix="/tools", tags=["tools"])

KnowsAgents = Annotated[Access, Security(workspace_key, scopes=[Scope.AGENTS_RUN, Scope.AGENTS_WRITE])]


class ToolDescription(Shape):
    name: str
    description: str
    area: Area
    effect: Effect
    scopes: tuple[str, ...]
    """What a key needs in order to call it over MCP."""
    input_schema: JsonObject
    output_schema: JsonObject


@router.get("")
async def list_tools(
    access: KnowsAgents, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[ToolDescription]:
    """The built-in tools and those of plugins, by name."""
    access.caller.refuse_end_user("list tools")
    tools, after = access.backend.registry.for_runs, decode_cursor(cursor, str) or ""
    names, next_cursor = split_page(sorted(name for name in tools if name > after), limit, str)
    items = [ToolDescription.model_validate(tools[name], from_attributes=True) for name in names]
    return Page(items=items, next_cursor=next_cursor)
