"""Reads the JSON that a person has typed or put in a file."""

import json
from contextlib import suppress
from typing import Any

from ports_cli.errors import CommandError


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text, parse_constant=_refuse_constant, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        raise CommandError(f"{what} is not valid JSON: {error}") from None


def parse_object(text: str | bytes, what: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text, what), dict):
        raise CommandError(f'{what} must be a JSON object, such as {{"query": "refunds"}}')
    return value


def json_or_text(text: str) -> Any:
    with suppress(CommandError):
        return parse_json(text, "it")
    return text


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _finite(digits: str) -> float:
    if abs(number := float(digits)) == float("inf"):
        raise ValueError(f"{digits} is too large a number")
    return number
