"""Text and JSON that Postgres can store. Text is cleaned once, where it enters Ports."""

import math
import re
from collections.abc import Hashable
from typing import Any, TypeAlias

import pydantic_core
from pydantic import JsonValue

JsonObject: TypeAlias = dict[str, JsonValue]

MAX_JSON_DEPTH = 64
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SUSPECT_JSON = (b"\\u0000", b"NaN", b"Infinity")


def clean_text(text: str) -> str:
    """Replace NUL and lone surrogates with U+FFFD."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def clean_json(value: Any, depth: int = 0) -> Any:
    """Clean every string in a JSON value. Raises ValueError for one that is too deep or holds NaN or infinity."""
    if isinstance(value, str):
        return clean_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("numbers must be finite")
    if isinstance(value, dict | list) and depth >= MAX_JSON_DEPTH:
        raise ValueError(f"JSON may nest at most {MAX_JSON_DEPTH} levels deep")
    if isinstance(value, dict):
        return {clean_json(key): clean_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [clean_json(item, depth + 1) for item in value]
    return value


def surely_clean(value: JsonValue) -> bool:
    """True only if `clean_json` would leave the value as it is. For a large one, this is several times quicker."""
    try:
        text = pydantic_core.to_json(value)
    except ValueError:
        return False
    return text.count(b"[") + text.count(b"{") <= MAX_JSON_DEPTH and not any(sign in text for sign in _SUSPECT_JSON)


def dump_json(value: object) -> str:
    """Compact JSON, with keys in their given order."""
    return pydantic_core.to_json(value, inf_nan_mode="null").decode()


def load_json(text: str | bytes) -> Any:
    """Parse strict JSON. Raises ValueError with the line and column of the fault."""
    return pydantic_core.from_json(text, allow_inf_nan=False)


def comparable(value: JsonValue) -> Hashable:
    """Equal for values that are equal as JSON, where true is not 1 and keys have no order."""
    if isinstance(value, dict):
        return frozenset((key, comparable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(comparable, value))
    return (bool, value) if isinstance(value, bool) else value


def shorten(text: str, max_characters: int) -> str:
    return text if len(text) <= max_characters else text[: max_characters - 1] + "…"
