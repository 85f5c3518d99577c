"""The operations on documents, search and the graph."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Unpack

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.models import Document, Entity, Imported, Relation, SearchResult, SearchResults
from ports_client.options import ImportEntitiesQuery, ImportRelationsQuery, ListEntitiesQuery, ListRelationsQuery
from ports_client.shapes import Id, Page

# Parsing a large file takes the server up to a minute, and it may have to wait its turn.
UPLOAD_PATIENCE_SECONDS = 180


class KnowledgeOperations:
    @operation
    def add_document(
        self,
        path: str,
        content: str | bytes,
        *,
        subject: str | None = None,
        title: str | None = None,
        source: str | None = None,
        authority: str | None = None,
        lifecycle: str | None = None,
    ) -> Call[Document]:
        """Add Markdown text, or the bytes of a file whose kind `path` tells. The same path again makes a revision.

        With a `subject`, only that end user's runs find it.
        """
        details = given(
            path=path, subject=subject, title=title, source=source, authority=authority, lifecycle=lifecycle
        )
        call = Call("POST", "/documents", as_(Document), repeatable=True, patience_seconds=UPLOAD_PATIENCE_SECONDS)
        if isinstance(content, str):
            return replace(call, body=details | {"text": content})
        return replace(call, form=details, file=(path, content))

    @listing
    def list_documents(
        self, *, path_prefix: str | None = None, subject: str | None = None, page_size: int | None = None
    ) -> Call[Page[Document]]:
        """The shared ones or a subject's own, in order of path. Every path starts with the empty prefix."""
        parameters = given(path_prefix=path_prefix or None, subject=subject, limit=page_size)
        return Call("GET", "/documents", as_(Page[Document]), parameters)

    @operation
    def get_document(self, document_id: Id) -> Call[Document]:
        return Call("GET", path("documents", document_id), as_(Document))

    @operation
    def delete_document(self, document_id: Id) -> Call[None]:
        return Call("DELETE", path("documents", document_id), nothing)

    @operation
    def search(
        self,
        query: str,
        *,
        limit: int | None = None,
        path_prefixes: Sequence[str] = (),
        subject: str | None = None,
        mode: Literal["hybrid", "lexical"] | None = None,
    ) -> Call[list[SearchResult]]:
        """The passages that `kb_search` would give an agent, best first. A `lexical` search calls no model."""
        parameters = given(q=query, limit=limit, path_prefix=path_prefixes, subject=subject, mode=mode)
        return Call("GET", "/search", lambda response: as_(SearchResults)(response).results, parameters)

    @operation
    def import_entities(self, content: bytes, **options: Unpack[ImportEntitiesQuery]) -> Call[Imported]:
        """From the bytes of a CSV or JSON file, all or nothing. `type` and `path` are for rows that have none."""
        return _import("/entities/import", content, given(**options))

    @operation
    def import_relations(self, content: bytes, **options: Unpack[ImportRelationsQuery]) -> Call[Imported]:
        """From the bytes of a CSV or JSON file, all or nothing. `type` is for rows that have none."""
        return _import("/relations/import", content, given(**options))

    @listing
    def list_entities(self, **filters: Unpack[ListEntitiesQuery]) -> Call[Page[Entity]]:
        """With `name`, those that `kb_entity_lookup` would find."""
        return Call("GET", "/entities", as_(Page[Entity]), given(**filters))

    @listing
    def list_relations(self, **filters: Unpack[ListRelationsQuery]) -> Call[Page[Relation]]:
        return Call("GET", "/relations", as_(Page[Relation]), given(**filters))


def _import(route: str, content: bytes, options: Mapping[str, str]) -> Call[Imported]:
    return Call(
        "POST",
        route,
        as_(Imported),
        query=options,
        file=("table", content),
        repeatable=True,
        patience_seconds=UPLOAD_PATIENCE_SECONDS,
    )
