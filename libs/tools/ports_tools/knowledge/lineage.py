"""Tracing where a document came from and what depends on it."""

from uuid import UUID

from pydantic import Field

from ports_common.agents.config import Area
from ports_common.auth.keys import Scope
from ports_common.base.shapes import InputShape
from ports_knowledge.lineage import Lineage, trace
from ports_tools.declared import tool
from ports_tools.tool import Effect, ToolContext


class TraceDocument(InputShape):
    doc_id: UUID
    limit: int = Field(default=20, ge=1, le=100)
    """The most revisions, entities and runs to return, each."""


@tool(area=Area.LINEAGE, scopes=[Scope.KB_READ], effect=Effect.READ_ONLY)
async def kb_document_lineage(context: ToolContext, arguments: TraceDocument) -> Lineage:
    """Trace a document: its source and revisions, the entities that it mentions, and the runs that cited it."""
    async with context.database.workspace(context.workspace_id, read_only=True) as connection:
        shown_to = context.subject if context.visible_to_subject else None
        return await trace(connection, context.reach, arguments.doc_id, arguments.limit, shown_to)
