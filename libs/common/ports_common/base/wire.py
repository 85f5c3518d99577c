"""Copies fields into and out of gRPC messages, by name.

A message's `NAME_json` is the JSON text of `NAME`, and empty for null. Ids and dollars travel as strings.
"""

from collections.abc import Callable, Mapping
from datetime import UTC
from decimal import Decimal
from functools import cache, partial
from typing import Any, Self, TypeVar

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from ports_common.base.errors import Refusal
from ports_common.base.paging import Page
from ports_common.base.shapes import Shape
from ports_common.base.text import dump_json, load_json

Wanted = TypeVar("Wanted", bound=Message)
Convert = Callable[[Any], object]


class FromMessage(Shape):
    """A shape whose fields are those of a gRPC message."""

    @classmethod
    def of(cls, message: Message, **more: object) -> Self:
        return cls.model_validate(all_fields(message) | more)

    @classmethod
    def page_of(cls, page: Any) -> "Page[Self]":
        """From any message with `items` and `next_cursor`."""
        return Page(items=[cls.of(item) for item in page.items], next_cursor=page.next_cursor or None)


def usd(amount: Decimal) -> str:
    return format(amount.normalize(), "f")


def to_message(kind: type[Wanted], source: object, **more: object) -> Wanted:
    """From a shape, a row or another message. What `kind` has no field for is left out, and so is None."""
    return kind(**_written(kind.DESCRIPTOR, {**fields_of(source), **more}))


def fields_of(source: Any) -> Mapping[str, Any]:
    if isinstance(source, Message):
        return {field.name: value for field, value in source.ListFields()}
    fields: Mapping[str, Any] = getattr(source, "__dict__", source)
    return fields


def all_fields(message: Message) -> dict[str, Any]:
    return {
        name: read(getattr(message, field)) if not optional or message.HasField(field) else None
        for field, (name, optional, read) in _readers(message.DESCRIPTOR).items()
    }


def given_fields(request: Message, *without: str) -> dict[str, Any]:
    """The fields that a caller has set, for an InputShape to parse."""
    readers, given = _readers(request.DESCRIPTOR), {}
    for field, value in fields_of(request).items():
        name, _, read = readers[field]
        try:
            given[name] = read(value)
        except ValueError as error:
            raise Refusal("invalid_request", f"{field}: {error}") from None
    return {name: value for name, value in given.items() if name not in without}


def _written(descriptor: Any, source: object) -> Any:
    if isinstance(source, Message):
        return source
    given = fields_of(source)
    return {
        field: write(value) for field, name, write in _writers(descriptor) if (value := given.get(name)) is not None
    }


@cache
def _writers(descriptor: Descriptor) -> list[tuple[str, str, Convert]]:
    parsed = [(f.name, f.name.removesuffix("_json"), dump_json) for f in descriptor.fields if f.name.endswith("_json")]
    return [*parsed, *((field.name, field.name, _writer(field)) for field in descriptor.fields)]


def _writer(field: FieldDescriptor) -> Convert:
    inner = field.message_type
    if field.type == field.TYPE_STRING and not field.is_repeated:
        return lambda value: usd(value) if isinstance(value, Decimal) else str(value)
    if field.type == field.TYPE_STRING:
        return lambda values: list(map(str, values))
    if inner is None or inner.name == "Timestamp" or inner.GetOptions().map_entry:
        return lambda value: value
    return (lambda items: [_written(inner, item) for item in items]) if field.is_repeated else partial(_written, inner)


@cache
def _readers(descriptor: Descriptor) -> dict[str, tuple[str, bool, Convert]]:
    return {f.name: (f.name.removesuffix("_json"), f.has_presence, _reader(f)) for f in descriptor.fields}


def _reader(field: FieldDescriptor) -> Convert:
    if field.name.endswith("_json"):
        return lambda text: load_json(text) if text else None
    if field.message_type is None:
        return list if field.is_repeated else lambda value: value
    if field.message_type.GetOptions().map_entry:
        return dict
    if field.message_type.name == "Timestamp":
        return lambda timestamp: timestamp.ToDatetime(UTC)
    return (lambda messages: list(map(all_fields, messages))) if field.is_repeated else all_fields
