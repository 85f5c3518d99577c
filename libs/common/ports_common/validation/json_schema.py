"""Validation against JSON Schemas that tenants write. None of them can fetch a URL or run for long."""

from collections.abc import Iterator
from functools import cache, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from jsonschema import ValidationError
from jsonschema_specifications import REGISTRY as SPECIFICATIONS  # type: ignore[import-untyped]
from pydantic import JsonValue
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from ports_common.base.text import JsonObject, dump_json, load_json, shorten
from ports_common.validation.bounded_validator import BoundedValidator, allow_seconds, seconds_left
from ports_common.validation.patterns import check_pattern

MAX_SCHEMA_BYTES = 100_000
MAX_CHECK_SECONDS = 2.0
MAX_VALIDATION_SECONDS = 1.0
QUICK_CHECK_SECONDS = 0.25
QUICK_SECONDS = 0.05
MAX_PROBLEMS = 5
MAX_PROBLEM_CHARACTERS = 300
REMEMBERED_SCHEMAS = 128

# The library applies these in ways that no deadline can stop.
_UNSUPPORTED = {
    "patternProperties": "propertyNames with additionalProperties",
    "unevaluatedProperties": "additionalProperties",
    "unevaluatedItems": "items",
    "$dynamicRef": "$ref",
}


def check_schema(schema: JsonObject) -> None:
    """Raise ValueError, naming the cause, for a schema that `problems_with` cannot apply."""
    allow_seconds(MAX_CHECK_SECONDS)
    try:
        _validator_for(dump_json(schema))
    except TimeoutError:
        raise ValueError(f"it could not be checked within {MAX_CHECK_SECONDS:g} s; simplify it") from None


def problems_with(value: JsonValue, schema: JsonObject) -> list[str]:
    """What is wrong with `value`, each with its place. Raises ValueError for a schema that `check_schema` refuses."""
    allow_seconds(3 * MAX_CHECK_SECONDS)  # this machine may be slower than the one that accepted the schema
    try:
        return _problems(value, _validator_for(dump_json(schema)), MAX_VALIDATION_SECONDS)
    except (TimeoutError, RecursionError):
        return [f"$: the schema could not be checked within {MAX_VALIDATION_SECONDS:g} s; simplify it"]


def quick_problems_with(value: JsonValue, schema: JsonObject) -> list[str]:
    """For an event loop, when someone else will check again: what would take more than a moment is let through."""
    validator = _quick_validator_for(dump_json(schema))
    try:
        return _problems(value, validator, QUICK_SECONDS) if validator else []
    except (TimeoutError, RecursionError):
        return []


@lru_cache(maxsize=REMEMBERED_SCHEMAS)
def _quick_validator_for(text: str) -> Any:
    """A failure is remembered too, so that a schema holds the loop only once."""
    allow_seconds(QUICK_CHECK_SECONDS)
    try:
        return _validator_for(text)
    except (ValueError, TimeoutError, RecursionError):
        return None


def _problems(value: JsonValue, validator: Any, seconds: float) -> list[str]:
    allow_seconds(seconds)
    return [_describe(error) for error in islice(validator.iter_errors(value), MAX_PROBLEMS)]


@lru_cache(maxsize=REMEMBERED_SCHEMAS)
def _validator_for(text: str) -> Any:
    if len(text.encode()) > MAX_SCHEMA_BYTES:
        raise ValueError(f"a JSON Schema may be at most {MAX_SCHEMA_BYTES} bytes")
    schema = _without_dialects(load_json(text))
    _check_form(schema)
    # For each part, those that apply to the same value and not to something inside it.
    beside: dict[int, list[int]] = {}
    parts = list(_parts(schema))
    # Under some keywords the library overlooks `$id`, and a `$ref` would then lead to a part that was never checked.
    if any("$ref" in part for part, _ in parts) and any("$id" in part for part, _ in parts if part is not schema):
        raise ValueError("a schema with $ref may have $id only at its top; refer to parts as #/$defs/NAME")
    for part, target in parts:
        for keyword in _UNSUPPORTED.keys() & part.keys():
            raise ValueError(f"{keyword} is not supported; use {_UNSUPPORTED[keyword]}")
        beside[id(part)] = [id(other) for other in (target, *_applied_in_place(part)) if isinstance(other, dict)]
        if "pattern" in part:
            _check_pattern(part["pattern"])
    try:
        TopologicalSorter(beside).prepare()
    except CycleError:
        raise ValueError("a $ref leads back to itself without going into a property or an item") from None
    return BoundedValidator(schema, registry=Registry())


def _check_form(schema: Any) -> None:
    for error in _metaschema().iter_errors(schema):
        raise ValueError(f"not a JSON Schema: at {_describe(error)}")


def _parts(schema: Any) -> Iterator[tuple[Any, Any]]:
    """Each schema that validating could reach, with the one that its `$ref` points to."""
    waiting, seen = [(schema, Registry().resolver_with_root(DRAFT202012.create_resource(schema)), True)], set()
    while waiting:
        part, resolver, checked = waiting.pop()
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seconds_left()
        seen.add(id(part))
        if not checked:
            _check_form(part)
        target = None
        if "$ref" in part:
            target = _follow(resolver, part["$ref"])
            # It can point anywhere, as into a `const`. Last, so that what has a place of its own is seen there first.
            waiting.insert(0, (target.contents, target.resolver, False))
        for inner in DRAFT202012.create_resource(part).subresources():
            waiting.append((inner.contents, resolver.in_subresource(inner), True))
        yield part, target and target.contents


def _follow(resolver: Any, reference: str) -> Any:
    try:
        target = resolver.lookup(reference)
    except (Unresolvable, AttributeError, TypeError, ValueError):
        target = None
    if target is None or not isinstance(target.contents, dict | bool):
        raise ValueError(f"$ref {shorten(reference, 80)!r} does not point to a part of this schema")
    return target


def _applied_in_place(part: Any) -> Iterator[Any]:
    yield from (part.get(keyword) for keyword in ("not", "if", "then", "else"))
    yield from (option for keyword in ("allOf", "anyOf", "oneOf") for option in part.get(keyword, ()))
    yield from part.get("dependentSchemas", {}).values()


def _check_pattern(pattern: str) -> None:
    try:
        check_pattern(pattern)
    except ValueError as error:
        raise ValueError(f"the pattern {shorten(pattern, 80)!r}: {error}") from None


@cache
def _metaschema() -> Any:
    """Its vocabularies as one schema, which is many times quicker to apply, and has a deadline like any other."""
    base = "https://json-schema.org/draft/2020-12/"
    merged: Any = {"type": ["object", "boolean"], "properties": {}, "$defs": {}}
    for vocabulary in SPECIFICATIONS.contents(f"{base}schema")["allOf"]:
        for section in ("properties", "$defs"):
            merged[section] |= SPECIFICATIONS.contents(base + vocabulary["$ref"]).get(section, {})
    merged["properties"]["definitions"] = merged["properties"]["$defs"]
    return BoundedValidator(load_json(dump_json(merged).replace('"$dynamicRef":"#meta"', '"$ref":"#"')))


def _describe(error: ValidationError) -> str:
    return shorten(f"{error.json_path}: {error.message}", MAX_PROBLEM_CHARACTERS)


def _without_dialects(value: Any) -> Any:
    """On meeting `$schema` the library switches to that dialect's own validator, which has no deadline."""
    if isinstance(value, dict):
        return {k: _without_dialects(v) for k, v in value.items() if not (k == "$schema" and isinstance(v, str))}
    return [_without_dialects(item) for item in value] if isinstance(value, list) else value
