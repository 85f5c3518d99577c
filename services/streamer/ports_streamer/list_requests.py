"""Reads the fields that the streamer's listings have in common, or refuses them by name."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from ports_common.base.errors import Refusal
from ports_common.base.paging import DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE, decode_cursor, encode_cursor
from ports_common.runs.shapes import Approval, Run, Wait
from ports_common.service.rpc import parse_id


def page_limit(request: Any) -> int:
    limit: int = request.limit
    if not 0 <= limit <= MAX_PAGE_SIZE:
        raise Refusal("invalid_request", f"limit: must be from 1 to {MAX_PAGE_SIZE}")
    return limit or DEFAULT_PAGE_SIZE


def time_cursor(request: Any) -> tuple[datetime, UUID] | None:
    return decode_cursor(request.cursor, tuple[datetime, UUID])


def cursor_after(page: Sequence[Run | Approval | Wait], more: bool) -> str:
    return encode_cursor((page[-1].created_at, page[-1].id)) if more else ""


def text_filter(request: Any, field: str) -> str | None:
    """An empty value is usually a caller's unset variable. Ignoring it would list everybody's runs."""
    value: str | None = getattr(request, field) if request.HasField(field) else None
    if value == "":
        raise Refusal("invalid_request", f"{field}: must not be empty; leave it out to list all")
    return value


def id_filter(request: Any, field: str) -> UUID | None:
    return parse_id(getattr(request, field), field) if request.HasField(field) else None


def time_filter(request: Any, field: str) -> datetime | None:
    try:
        return getattr(request, field).ToDatetime(UTC) if request.HasField(field) else None
    except ValueError:
        raise Refusal("invalid_request", f"{field}: is not a valid time") from None


def require_known(field: str, values: Sequence[str], known: Collection[str]) -> None:
    if any(value not in known for value in values):
        raise Refusal("invalid_request", f"{field}: must be among {', '.join(known)}")
