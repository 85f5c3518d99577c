"""Tenants' expressions in CEL. Nothing can interrupt one, so its work is bounded beforehand."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from pydantic import JsonValue

from ports_common.base.text import JsonObject, dump_json, shorten

MAX_CHARACTERS = 1000
MAX_MACROS = 2
# Bytes that an expression may have to go through. It takes a few hundredths of a second.
MAX_WORK = 20_000_000

_MACRO = re.compile(r"\b(?:all|exists|exists_one|existsOne|map|filter)\b(?:\s*\(\s*(\w+))?")
_TYPES = frozenset({"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"})
# Without `matches`: compiling one short pattern can take a tenth of a second, and nothing would bound that.
FUNCTIONS = frozenset({
    "bytes", "contains", "double", "duration", "endsWith", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear",
    "getFullYear", "getHours", "getMinutes", "getMonth", "getSeconds", "int", "size", "startsWith", "string",
    "timestamp", "type", "uint",
})  # fmt: skip


def check_expression(expression: str, variables: Collection[str]) -> None:
    """Raises ValueError, naming what is wrong."""
    program, macros = _compiled(expression), _MACRO.findall(expression)
    if unknown := sorted(set(program.variables()) - {*variables, *macros, *_TYPES}):
        raise ValueError(f"{unknown[0]!r} is not known here. An expression can read {', '.join(variables)}")
    if unknown := [name for name in program.functions() if name[0].isalpha() and name not in FUNCTIONS]:
        raise ValueError(f"there is no function {unknown[0]!r}. The functions are {', '.join(sorted(FUNCTIONS))}")
    if len(macros) > MAX_MACROS:
        raise ValueError(f"it may use all, exists, exists_one, map and filter {MAX_MACROS} times")


def evaluate(expression: str, variables: JsonObject, max_work: int = MAX_WORK) -> object:
    """Raises ValueError if it has no value for these variables, or would take too long to find it."""
    turns = max(_longest(variables), len(expression)) ** len(_MACRO.findall(expression))
    if turns * (len(dump_json(variables)) + len(expression)) > max_work:
        raise ValueError("its input is too large")
    try:
        return _compiled(expression).execute(variables)
    except Exception as error:  # a missing key, a wrong type and an overflow each have a class of their own
        raise ValueError(str(error)) from None


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    import cel  # slow to import, and most processes never meet a rule

    try:
        return cel.compile(expression)
    except ValueError as error:
        raise ValueError(
            f"it is not CEL: {shorten(str(error).partition('<input>:')[2].splitlines()[0], 200)}"
        ) from None


def _longest(value: JsonValue) -> int:
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return max([len(items), *map(_longest, items)])
