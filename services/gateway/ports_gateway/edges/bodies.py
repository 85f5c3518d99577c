"""Reads another protocol's request. Its clients send fields that mean nothing here, so unknown ones are ignored."""

import base64
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import unquote_to_bytes

from fastapi import Request
from pydantic import BaseModel, JsonValue, ValidationError
from pydantic_core import ErrorDetails

from ports_common.base.errors import Refusal, describe_problems
from ports_common.base.text import (
    MAX_JSON_DEPTH,
    MAX_JSON_VALUES,
    check_value_count,
    clean_json,
    dump_json,
    load_json,
)
from ports_gateway.json_bodies import refuse_many_values
from ports_gateway.uploads import Upload

Parsed = TypeVar("Parsed", bound=BaseModel)

# A run's files in base64, beside a chat's history. It must fit the part of REQUEST_BYTES that is kept for newcomers.
MAX_BODY_BYTES = 32 * 1024 * 1024


async def read_json(request: Request) -> Any:
    """Not by `request.body()`, which would keep the bytes for as long as the reply streams."""
    body = b"".join([piece async for piece in request.stream()])
    refuse_many_values(body, 2 * MAX_JSON_VALUES)
    try:
        check_value_count(value := json.loads(body))
        return clean_json(value)
    except RecursionError:
        raise Refusal("invalid_request", f"JSON may nest at most {MAX_JSON_DEPTH} levels deep.") from None
    except ValueError as error:
        raise Refusal("invalid_request", f"The body cannot be read as JSON: {error}") from None


def parse(shape: type[Parsed], value: object) -> Parsed:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        problems = [_as_sent(problem, value) for problem in error.errors()]
    # Each member of a union has its say. The one that got furthest into the value is the one that was meant.
    passed = {problem["loc"][:length] for problem in problems for length in range(len(problem["loc"]))}
    raise Refusal("invalid_request", describe_problems(problem for problem in problems if problem["loc"] not in passed))


def _as_sent(problem: ErrorDetails, value: Any) -> ErrorDetails:
    """Pydantic's place and message also name classes and the members of unions, and repeat an unknown tag whole."""
    place: list[str | int] = []
    for key in problem["loc"]:
        with suppress(LookupError, TypeError):
            if isinstance(part := value[key], dict | list) or part == problem["input"]:
                place, value = [*place, key], part
    message = problem["msg"]
    match problem["type"]:
        case "missing":
            place.append(problem["loc"][-1])
        case "model_type" | "model_attributes_type":
            message = "Input should be an object"
        case "union_tag_invalid" | "union_tag_not_found":
            place.append(problem["ctx"]["discriminator"].strip("'"))
            tags = problem["ctx"].get("expected_tags")
            message = f"Input should be one of {tags}" if tags else "Field required"
    return {**problem, "loc": tuple(place), "msg": message}


def inline_file(url: str, name: str | None, media_type: str | None = None) -> Upload:
    """From a `data:` URL."""
    head, comma, data = url.partition(",")
    if not (head.lower().startswith("data:") and comma):
        raise not_inline()
    content = from_base64(data) if head.endswith(";base64") else unquote_to_bytes(data)
    return Upload(content, name or "", media_type or head[5:].partition(";")[0], {})


def from_base64(text: str) -> bytes:
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Refusal("invalid_request", "A file's content is not valid base64.") from None


def not_inline() -> Refusal:
    return Refusal("invalid_request", "Send a file's content in the message. Ports fetches no file by address or id.")


def paragraphs(texts: Iterable[str | None]) -> str:
    return "\n\n".join(filter(None, texts))


def result_from(text: str) -> JsonValue:
    """For the protocols in which a tool's result is always text."""
    try:
        value: JsonValue = load_json(text)
    except ValueError:
        return text
    return value if isinstance(value, dict | list) else text


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else dump_json(value)
