"""Documents and their revisions. Whoever changes one holds the lock of `search_index.lock`."""

from datetime import datetime
from uuid import UUID, uuid4

from ports_common.base.errors import Refusal
from ports_common.database.pool import Connection
from ports_knowledge.documents import Document, DocumentDetails, DocumentLabels, Revision
from ports_knowledge.parsing.parsed import Format, ParsedDocument
from ports_knowledge.reach import Reach
from ports_knowledge.store.search_index import INDEXING_SECONDS


def no_such_document(doc_id: UUID) -> Refusal:
    return Refusal("not_found", f"There is no document {doc_id}.")


async def get_document(connection: Connection, doc_id: UUID, reach: Reach | None = None) -> Document:
    """Without a reach, whoever's it is: that is for a key which manages the workspace's documents."""
    row = await connection.fetchrow(
        "SELECT * FROM current_documents WHERE id = $1 AND ($2::text[] IS NULL OR in_reach(path, owner, $2, $3))",
        doc_id,
        *((reach.prefixes, reach.subject) if reach else (None, None)),
    )
    if row is None:
        raise no_such_document(doc_id)
    return Document.model_validate(dict(row))


async def find_document(connection: Connection, path: str, subject: str | None) -> Document | None:
    row = await connection.fetchrow(
        "SELECT * FROM current_documents WHERE owner = coalesce($2, '') AND path = $1", path, subject
    )
    return Document.model_validate(dict(row)) if row else None


def position_of(document: Document) -> str:
    """Sorts a private document straight after a shared one at its path, since no path holds a control character."""
    return document.path + ("\x01" if document.subject else "")


async def list_documents(
    connection: Connection, reach: Reach, under: str, after: str | None, limit: int, *, shared: bool = True
) -> list[Document]:
    """Those whose path starts with `under`, in order of `position_of`. Unless `shared`, only the subject's own."""
    rows = await connection.fetch(
        """
        SELECT d.* FROM unnest(owners_for($2)) each_owner, LATERAL (
            SELECT * FROM current_documents
            WHERE owner = each_owner AND path >= greatest($3, rtrim($4, chr(1)) COLLATE "C")
              AND path < $3 || chr(1114111) AND path || CASE owner WHEN '' THEN '' ELSE chr(1) END > $4
              AND in_reach(path, owner, $1, $2)
            ORDER BY path LIMIT $5
        ) d
        WHERE $6 OR each_owner <> '' ORDER BY d.path, d.owner LIMIT $5
        """,
        reach.prefixes,
        reach.subject,
        under,
        after or "",
        limit,
        shared,
    )
    return [Document.model_validate(dict(row)) for row in rows]


async def list_revisions(connection: Connection, doc_id: UUID, before: int | None, limit: int) -> list[Revision]:
    """Newest first."""
    rows = await connection.fetch(
        """
        SELECT * FROM document_revisions WHERE doc_id = $1 AND ($2::integer IS NULL OR revision < $2)
        ORDER BY revision DESC LIMIT $3
        """,
        doc_id,
        before,
        limit,
    )
    return [Revision.model_validate(dict(row)) for row in rows]


async def add_revision(
    connection: Connection,
    details: DocumentDetails,
    parsed: ParsedDocument,
    *,
    format: Format,
    sha256: str,
    title_words: str,
    author: str,
) -> UUID:
    """Store and index a revision of the document at `details.path`, creating the document if need be."""
    chunk_ids = [uuid4() for _ in parsed.chunks]
    [document] = await connection.fetch(
        """
        WITH document AS (
            INSERT INTO documents AS d (owner, path, language)
            SELECT coalesce($16, ''), $1, language FROM search_indexes
            ON CONFLICT (workspace_id, owner, path)
            DO UPDATE SET revision = d.revision + 1, language = excluded.language, words_outdated = false
            RETURNING id, key, owner, revision
        ), revision AS (
            INSERT INTO document_revisions
                (doc_id, revision, title, source, format, sha256, characters, chunk_count, created_by, reader, warnings)
            SELECT id, revision, $2, $3, $4, $5, $6, cardinality($8::uuid[]), $7, $14, $15 FROM document
        ), stored AS (
            INSERT INTO chunks (id, doc_id, revision, place, heading, text, page)
            SELECT c.id, d.id, d.revision, c.number - 1, c.heading, c.text, c.page
            FROM document d, unnest($8, $9::text[], $10::text[], $13::integer[])
                WITH ORDINALITY AS c (id, heading, text, page, number)
        )
        SELECT id, index_document(key, owner, $8, $11, $12) FROM document
        """,
        details.path,
        details.title,
        details.source,
        format,
        sha256,
        sum(len(chunk.text) for chunk in parsed.chunks),
        author,
        chunk_ids,
        [chunk.heading for chunk in parsed.chunks],
        [chunk.text for chunk in parsed.chunks],
        [chunk.words for chunk in parsed.chunks],
        [f"{chunk.search_words} {title_words}" for chunk in parsed.chunks],
        [chunk.page for chunk in parsed.chunks],
        parsed.reader,
        parsed.warnings,
        details.subject,
        timeout=INDEXING_SECONDS,
    )
    doc_id: UUID = document["id"]
    return doc_id


async def set_labels(connection: Connection, doc_id: UUID, labels: DocumentLabels) -> None:
    """Labels belong to the document, not to a revision, and this needs no lock."""
    if given := labels.model_fields_set & DocumentLabels.model_fields.keys():
        await connection.execute(
            """
            UPDATE documents SET authority = CASE WHEN 'authority' = ANY ($2) THEN $3 ELSE authority END,
                                 lifecycle = CASE WHEN 'lifecycle' = ANY ($2) THEN $4 ELSE lifecycle END
            WHERE id = $1
            """,
            doc_id,
            list(given),
            labels.authority,
            labels.lifecycle,
        )


async def delete_document(connection: Connection, doc_id: UUID) -> None:
    if not await connection.fetch(
        "DELETE FROM documents WHERE id = $1 RETURNING unindex_document(key, owner)", doc_id, timeout=INDEXING_SECONDS
    ):
        raise no_such_document(doc_id)


async def delete_one_of(connection: Connection, subject: str) -> bool:
    """Whether the subject had a private document left."""
    doc_id = await connection.fetchval("SELECT id FROM documents WHERE owner = nullif($1, '') LIMIT 1", subject)
    if doc_id:
        await delete_document(connection, doc_id)
    return doc_id is not None


async def list_citations(
    connection: Connection, doc_id: UUID, limit: int, shown_to: str | None
) -> list[tuple[UUID, datetime]]:
    """The runs that cited a document and when, newest first. With a subject, only those that are visible to it."""
    rows = await connection.fetch(
        """
        SELECT run_id, cited_at FROM run_citations
        WHERE doc_id = $1
          AND ($3::text IS NULL OR run_id IN (SELECT id FROM agent_runs WHERE subject = $3 AND visible_to_subject))
        ORDER BY cited_at DESC, run_id LIMIT $2
        """,
        doc_id,
        limit,
        shown_to,
    )
    return [(row["run_id"], row["cited_at"]) for row in rows]
