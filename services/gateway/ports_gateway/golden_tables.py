"""Reads a golden set from a spreadsheet's CSV: a row for each case, and a column for each kind of expectation."""

import re
from collections.abc import Sequence
from typing import Any

from ports_common.base.text import shorten
from ports_common.evals.golden import MAX_CASES
from ports_common.validation.yaml_lines import Place, read_yaml
from ports_knowledge.tables import TableRow, read_rows

# Together, since parsing YAML is slow.
MAX_STRUCTURED_CHARACTERS = 1024 * 1024

_LISTS = ("contains", "notContains", "matches", "cites", "calls", "avoids")
_STRUCTURED = ("fields", "metadata", "context")
_FIELDS = ("name", "input", "subject", "history", "rubric", *_LISTS, *_STRUCTURED, "notes")
# By heading, in lower case and without spaces.
_HEADINGS = {field.lower(): field for field in _FIELDS} | {
    **dict.fromkeys(("question", "task", "prompt"), "input"),
    **dict.fromkeys(("id", "case"), "name"),
    **dict.fromkeys(("note", "comment", "comments", "remark", "remarks"), "notes"),
}
_SPEAKER = re.compile(r"^[ \t]*(user|assistant)[ \t]*:\s*", re.IGNORECASE | re.MULTILINE)


def read_golden_table(data: bytes) -> tuple[list[dict[str, Any]], dict[Place, int]]:
    """The cases, and the line of each."""
    rows = read_rows(data, _is_header, "a column named input, and one for an expectation, such as contains")
    if len(rows) > MAX_CASES:
        raise rows[MAX_CASES].refusal(f"a set may have {MAX_CASES} cases")
    if not all(row.untyped for row in rows):
        raise ValueError("This is JSON and not CSV. Name the file .json.")
    structured = (cell for row in rows for column, cell in row.cells.items() if _field_of(column) in _STRUCTURED)
    if sum(len(str(cell)) for cell in structured) > MAX_STRUCTURED_CHARACTERS:
        raise ValueError(f"{', '.join(_STRUCTURED)}: together they may have {MAX_STRUCTURED_CHARACTERS:,} characters")
    return list(map(_case, rows)), {(str(at),): row.number for at, row in enumerate(rows)}


def _field_of(column: str) -> str | None:
    """`Contains 2` is more of `contains`."""
    heading = column.replace("_", "")
    numbered = _HEADINGS.get(heading.rstrip("0123456789"))
    return numbered if numbered in _LISTS else _HEADINGS.get(heading)


def _is_header(columns: Sequence[str]) -> bool:
    return "input" in map(_field_of, columns)


def _case(row: TableRow) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column, cell in row.cells.items():
        field, text = _field_of(column), str(cell)
        if field is None:  # left out, it could be a check that is never made
            raise row.refusal(
                f"the column {shorten(column, 80)!r} is none of {', '.join(_FIELDS)}. Rename or remove it"
            )
        if field in _LISTS:
            found.setdefault(field, []).extend(filter(None, map(str.strip, text.split("\n"))))
        elif field in found and field != "notes":
            raise row.refusal(f"two columns give the case's {field}")
        elif field in _STRUCTURED:
            found[field] = _structure(row, field, text)
        else:
            found[field] = _turns(row, text) if field == "history" else text
    found.pop("notes", None)
    expect = {field: found.pop(field) for field in (*_LISTS, "fields", "rubric") if field in found}
    return found | {"expect": expect}


def _structure(row: TableRow, field: str, text: str) -> Any:
    try:
        return read_yaml(text.encode(), "value", is_text=lambda _: field == "metadata")[0]
    except ValueError as error:
        raise row.refusal(f"in the cell for {field}, {error}") from None


def _turns(row: TableRow, text: str) -> list[dict[str, str]]:
    before, *parts = _SPEAKER.split(text)
    if before:
        raise row.refusal("history: start each message on a line of its own, with `User:` or `Assistant:`")
    return [{"role": role.lower(), "text": said.strip()} for role, said in zip(parts[::2], parts[1::2], strict=True)]
