"""A document's lineage: back to its source and revisions, forward to its entities and the runs that cited it."""

from datetime import datetime
from uuid import UUID

from ports_common.base.shapes import Shape
from ports_common.database.pool import Connection
from ports_knowledge.documents import Revision
from ports_knowledge.entities import EntitySummary
from ports_knowledge.lookup import mentioned_in
from ports_knowledge.reach import Reach
from ports_knowledge.store import documents


class CitingRun(Shape):
    run_id: UUID
    cited_at: datetime


class Lineage(Shape):
    doc_id: UUID
    path: str
    title: str
    source: str | None
    authority: str | None
    lifecycle: str | None
    revisions: list[Revision]
    """Newest first."""
    entities: list[EntitySummary]
    """Those that the current revision mentions."""
    cited_by: list[CitingRun]
    """Newest first."""
    truncated: bool
    """One of the three lists has more than `limit` items."""


async def trace(connection: Connection, reach: Reach, doc_id: UUID, limit: int, shown_to: str | None = None) -> Lineage:
    document = await documents.get_document(connection, doc_id, reach)
    revisions = await documents.list_revisions(connection, doc_id, None, limit + 1)
    entities = await mentioned_in(connection, reach, doc_id)
    citations = await documents.list_citations(connection, doc_id, limit + 1, shown_to)
    return Lineage(
        doc_id=doc_id,
        **document.model_dump(include={"path", "title", "source", "authority", "lifecycle"}),
        revisions=revisions[:limit],
        entities=[entity.summary() for entity in entities[:limit]],
        cited_by=[CitingRun(run_id=run_id, cited_at=cited_at) for run_id, cited_at in citations[:limit]],
        truncated=max(len(revisions), len(entities), len(citations)) > limit,
    )
