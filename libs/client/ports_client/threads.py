"""The operations on threads, and on the files that are attached to their turns."""

from typing import Unpack

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.knowledge import UPLOAD_PATIENCE_SECONDS
from ports_client.models import File, Thread, ThreadWithTurns, Turn
from ports_client.options import GetThreadQuery, ListThreadsQuery
from ports_client.shapes import Id, Page


class ThreadOperations:
    @listing
    def list_threads(self, *, page_size: int | None = None, **filters: Unpack[ListThreadsQuery]) -> Call[Page[Thread]]:
        """The most recently updated first."""
        return Call("GET", "/threads", as_(Page[Thread]), given(limit=page_size, **filters))

    @operation
    def get_thread(
        self, agent: str, thread_id: str, *, page_size: int | None = None, **options: Unpack[GetThreadQuery]
    ) -> Call[ThreadWithTurns]:
        """With the first page of its turns as `items`. `list_turns` gives them all."""
        return Call("GET", _route(agent, thread_id), as_(ThreadWithTurns), given(limit=page_size, **options))

    @listing
    def list_turns(
        self, agent: str, thread_id: str, *, page_size: int | None = None, **options: Unpack[GetThreadQuery]
    ) -> Call[Page[Turn]]:
        """Oldest first, unless `order="newest"`."""
        return Call("GET", _route(agent, thread_id), as_(Page[Turn]), given(limit=page_size, **options))

    @operation
    def title_thread(
        self, agent: str, thread_id: str, title: str | None, *, subject: str | None = None
    ) -> Call[Thread]:
        """With None, the title is the start of the first turn again."""
        route = _route(agent, thread_id)
        return Call("PATCH", route, as_(Thread), given(subject=subject), {"title": title}, repeatable=True)

    @operation
    def delete_thread(self, agent: str, thread_id: str, *, subject: str | None = None) -> Call[None]:
        """Cancel and erase its runs, with their files."""
        return Call("DELETE", _route(agent, thread_id), nothing, given(subject=subject))

    @operation
    def upload_file(self, name: str, content: bytes, *, subject: str | None = None) -> Call[File]:
        """Store a file whose kind `name` tells, for a run's `attachments`."""
        return Call(
            "POST",
            "/files",
            as_(File),
            form=given(subject=subject),
            file=(name, content),
            repeatable=True,  # a copy that no run has is deleted after a day
            patience_seconds=UPLOAD_PATIENCE_SECONDS,
        )

    @operation
    def download_file(self, file_id: Id) -> Call[bytes]:
        return Call("GET", path("files", file_id), lambda response: response.content)


def _route(agent: str, thread_id: str) -> str:
    return path("agents", agent, "threads", thread_id)
