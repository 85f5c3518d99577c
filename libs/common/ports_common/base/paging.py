"""Keyset pagination. A cursor is the sort key of the last item on a page, made opaque."""

import base64
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.base.text import clean_json, dump_json, load_json

DEFAULT_PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000

Item = TypeVar("Item")
Key = TypeVar("Key")


class Page(Shape, Generic[Item]):
    # Pydantic looks for docstrings in the source line that names `Page[X]`, and can fail there.
    model_config = ConfigDict(use_attribute_docstrings=False)

    items: list[Item]
    next_cursor: str | None = Field(description="Pass as `cursor` to get the next page. Null on the last one.")


def split_page(found: Sequence[Item], limit: int, key: Callable[[Item], object]) -> tuple[list[Item], str | None]:
    """Split the result of a query for `limit + 1` rows into a page and the cursor that follows it."""
    items = list(found[:limit])
    return items, encode_cursor(key(items[-1])) if len(found) > limit else None


def page_of(found: Sequence[Item], limit: int, key: Callable[[Item], object]) -> Page[Item]:
    items, next_cursor = split_page(found, limit, key)
    return Page(items=items, next_cursor=next_cursor)


def encode_cursor(key: object) -> str:
    return base64.urlsafe_b64encode(dump_json(key).encode()).decode().rstrip("=")


def decode_cursor(cursor: str | None, key_type: type[Key]) -> Key | None:
    """The sort key inside `cursor`, or None for the first page."""
    if not cursor:
        return None
    try:
        key: Key = _adapter(key_type).validate_python(clean_json(load_json(base64.urlsafe_b64decode(cursor + "=="))))
    except ValueError:
        raise Refusal("invalid_request", "cursor: pass the nextCursor of the previous page, unchanged") from None
    return key


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
