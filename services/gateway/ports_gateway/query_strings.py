"""Refuses what FastAPI would ignore in a query string. An ignored filter makes a request cover more than was meant."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params, get_validation_alias
from fastapi.routing import APIRoute

from ports_common.base.errors import Refusal

# By route: the start of those names whose rest the caller chooses.
_OPEN_NAMES = {"list_runs": "metadata."}
# The first page, a search for nothing, and the path of an entity that has none.
_MAY_BE_EMPTY = ("cursor", "q", "path")

# By operation: its parameters, each with whether it may be repeated.
_declared: dict[str, Mapping[str, bool]] = {}


def check_query(request: Request) -> None:
    if not request.scope["query_string"]:
        return
    route: APIRoute = request.scope["route"]
    known, prefix, seen = _parameters_of(route), _OPEN_NAMES.get(route.name), set()
    for name, value in request.query_params.multi_items():
        if name in known:
            if name not in _MAY_BE_EMPTY and not (value.replace(",", "").strip() if known[name] else value):
                raise Refusal("invalid_request", f"{name}: must not be empty; give it a value, or leave it out")
        elif not (prefix and name.startswith(prefix)):
            raise unknown("filter or option", name, [*known, f"{prefix}KEY"] if prefix else known)
        if name in seen and not known.get(name):
            raise repeated(name)
        seen.add(name)


def unknown(what: str, name: str, known: Iterable[str]) -> Refusal:
    return Refusal("invalid_request", f"{name[:80]}: unknown {what}; this route takes {', '.join(known) or 'none'}")


def repeated(name: str) -> Refusal:
    return Refusal("invalid_request", f"{name[:80]}: given more than once, but it takes one value")


def _parameters_of(route: APIRoute) -> Mapping[str, bool]:
    if route.name not in _declared:
        _declared[route.name] = {
            get_validation_alias(field): _is_list(field.field_info.annotation)
            for field in get_flat_params(route.dependant)
            # The fields of a model that stands for the query are not marked as Query.
            if not isinstance(field.field_info, params.Path | params.Header | params.Cookie)
        }
    return _declared[route.name]


def _is_list(annotation: Any) -> bool:
    return get_origin(annotation) in (list, tuple, set) or any(map(_is_list, get_args(annotation)))
