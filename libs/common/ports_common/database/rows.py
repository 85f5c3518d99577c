"""Copies a row's columns into a typed record, by name. Only a store sees a row."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic import BaseModel, JsonValue, TypeAdapter

from ports_common.base.text import load_json
from ports_common.database.pool import Row

Record = TypeVar("Record")
Columns = Row | Mapping[str, Any]


def from_row(kind: type[Record], row: Columns, **more: object) -> Record:
    """`kind` is a shape or a dataclass."""
    record: Record = _adapter(cast(type, kind)).validate_python(parsed_for(kind, {**row, **more}))
    return record


def parsed_for(kind: type, row: Columns) -> dict[str, Any]:
    """A column is JSON text if the field with its name has a structure. A list that is NULL is empty."""
    fields = {**row}
    for name, is_list in _structured(kind).items():
        if isinstance(value := fields.get(name), str):
            fields[name] = load_json(value)
        elif value is None and is_list:
            fields[name] = []
    return fields


def error_of(row: Columns) -> dict[str, str] | None:
    return {"code": row["error_code"], "message": row["error_message"]} if row["error_code"] else None


_adapter = cache(TypeAdapter[Any])


@cache
def _structured(kind: type) -> dict[str, bool]:
    return {name: get_origin(hint) is list for name, hint in get_type_hints(kind).items() if _has_structure(hint)}


def _has_structure(hint: Any) -> bool:
    if get_origin(hint) in (Union, UnionType):
        return any(map(_has_structure, get_args(hint)))
    return (
        hint is JsonValue
        or get_origin(hint) in (dict, list)
        or (isinstance(hint, type) and issubclass(hint, BaseModel))
    )
