"""The memory tools. Each agent keeps its own notes on each subject, and the model chooses neither."""

from datetime import datetime
from typing import Annotated
from uuid import UUID, uuid4, uuid5

from pydantic import Field, StringConstraints

from ports_common.agents.config import Area
from ports_common.base.errors import StatementTimeout
from ports_common.base.shapes import InputShape, Shape
from ports_tools.declared import tool
from ports_tools.store import memories
from ports_tools.tool import Effect, ToolContext, ToolError

# For one agent and one subject.
MAX_MEMORIES = 1000
MAX_MEMORY_CHARACTERS = 4000


class SaveArguments(InputShape):
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_MEMORY_CHARACTERS)]
    """One fact, written so that it makes sense on its own."""
    replaces: UUID | None = None
    """The id of an earlier memory that this one corrects. That one is erased."""


class Saved(Shape):
    id: UUID


class SearchArguments(InputShape):
    query: str = Field(default="", max_length=MAX_MEMORY_CHARACTERS)
    """Words that the memory would contain. Leave it out to get the newest memories."""
    limit: int = Field(default=10, ge=1, le=50)


class Recalled(Shape):
    id: UUID
    text: str
    created_at: datetime


class SearchResults(Shape):
    results: list[Recalled]


@tool(area=Area.MEMORY, effect=Effect.IDEMPOTENT)
async def memory_save(context: ToolContext, arguments: SaveArguments) -> Saved:
    """Remember a fact about the person you are working for, for later conversations with them."""
    agent, subject = _owner(context)
    memory_id = uuid5(context.workspace_id, context.idempotency_key) if context.idempotency_key else uuid4()
    try:
        async with context.database.workspace(context.workspace_id) as connection:
            if await memories.insert_memory(
                connection, memory_id, agent, subject, arguments.text, visible=context.visible_to_subject
            ):
                if arguments.replaces:
                    await memories.delete_memory(connection, arguments.replaces, agent, subject)
                elif await memories.count_memories(connection, agent, subject) > MAX_MEMORIES:
                    raise ToolError(
                        f"Memory is full at {MAX_MEMORIES} entries. Give `replaces` the id of an outdated one."
                    )
    except StatementTimeout:
        raise ToolError("The database took too long, and nothing was saved.") from None
    return Saved(id=memory_id)


@tool(area=Area.MEMORY, effect=Effect.READ_ONLY)
async def memory_search(context: ToolContext, arguments: SearchArguments) -> SearchResults:
    """Recall what you saved about the person you are working for in earlier conversations."""
    agent, subject = _owner(context)
    if context.in_eval:  # a case may name a real subject, and whoever reads the eval would read their notes
        return SearchResults(results=[])
    async with context.database.workspace(context.workspace_id, read_only=True) as connection:
        found = await memories.search_memories(
            connection, agent, subject, arguments.query, arguments.limit, only_visible=context.visible_to_subject
        )
    return SearchResults(results=[Recalled(id=one.id, text=one.text, created_at=one.created_at) for one in found])


def _owner(context: ToolContext) -> tuple[str, str]:
    if not context.agent or not context.subject:
        raise ToolError("Memory is kept for each subject, and this run was started without a `subject`.")
    return context.agent, context.subject


TOOLS = (memory_save, memory_search)
