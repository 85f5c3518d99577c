"""Reads the rows of a CSV or JSON file as people really save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from ports_common.base.errors import Refusal
from ports_common.base.text import JsonObject, clean_json, holds_more_values, load_json
from ports_knowledge.decoding import decode

MAX_TABLE_BYTES = 16 * 1024 * 1024
MAX_ROWS = 50_000
MAX_COLUMNS = 500
MAX_CELLS = 1_000_000
MAX_ROWS_ABOVE_HEADER = 30
MAX_CHARACTERS_ABOVE_ROWS = 200_000
SEPARATORS = ",;\t|"
# Spreadsheets save these as they do a ZIP file, or in the container before that.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')


@dataclass(frozen=True)
class TableRow:
    # Its line in CSV, or its position in a JSON array. From 1.
    number: int
    columns: Sequence[str]
    # By column name. Empty cells are left out.
    cells: JsonObject
    # From CSV, in which every cell is text.
    untyped: bool = False

    @property
    def place(self) -> str:
        return f"{'Line' if self.untyped else 'Item'} {self.number}"

    def refusal(self, problem: str) -> Refusal:
        return Refusal("invalid_request", f"{self.place}: {problem.rstrip('.')}. Nothing was imported.")


def column_name(heading: str) -> str:
    """`Annual revenue` and `ANNUAL_REVENUE` are both `annual_revenue`."""
    return "_".join(heading.lower().replace("-", " ").split())


def read_rows(data: bytes, is_header: Callable[[Sequence[str]], bool], needed: str) -> list[TableRow]:
    """`is_header` recognises a CSV file's header by its column names; `needed` describes those for a refusal."""
    if len(data) > MAX_TABLE_BYTES:
        raise Refusal("too_large", f"A file may be at most {MAX_TABLE_BYTES >> 20} MiB. Split this one.")
    if data.startswith(_WORKBOOKS):
        raise Refusal("invalid_request", "This is a workbook or an archive. Save the sheet as CSV UTF-8.")
    text = decode(data)
    if not text or text.isspace():
        raise Refusal("invalid_request", "The file is empty.")
    if text.lstrip().startswith("```"):
        raise Refusal("invalid_request", "Remove the ``` lines around the file's content.")
    if _JSON_START.match(text):
        if holds_more_values(data, MAX_CELLS):
            raise _too_many_cells()
        found = _json_rows(text)
    else:
        found = _csv_rows(text, is_header, needed)
    if len(rows := list(islice(found, MAX_ROWS + 1))) > MAX_ROWS:
        raise Refusal("too_large", f"A file may have at most {MAX_ROWS:,} rows. Split this one.")
    return rows


def _too_many_cells() -> Refusal:
    return Refusal("too_large", f"A file may have at most {MAX_CELLS:,} cells, empty ones included. Split this one.")


def _json_rows(text: str) -> Iterator[TableRow]:
    try:
        items = clean_json(load_json(text))
    except ValueError as error:
        raise Refusal("invalid_request", f"The file is not valid JSON: {error}.") from None
    if isinstance(items, dict):
        lists = [value for value in items.values() if isinstance(value, list)]
        if len(lists) != 1:
            raise Refusal("invalid_request", "Send a JSON array of objects, or an object that holds one such array.")
        [items] = lists
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict):
            raise TableRow(number, (), {}).refusal("it is not an object")
        if len(item) > MAX_COLUMNS:
            raise TableRow(number, (), {}).refusal(f"it may have at most {MAX_COLUMNS} fields")
        yield _row(number, _column_names(list(item)), list(item.values()))


def _csv_rows(text: str, is_header: Callable[[Sequence[str]], bool], needed: str) -> Iterator[TableRow]:
    separator, header_line, columns = _find_header(text[:MAX_CHARACTERS_ABOVE_ROWS], is_header, needed)
    if _cell_count(text, separator) > MAX_CELLS:
        raise _too_many_cells()
    try:
        for line, cells in _records(text, separator, strict=True):
            if line <= header_line or not any(cells) or _column_names(cells) == columns:
                continue
            row = _row(line, columns, cells, untyped=True)
            if "" in row.cells or any(cells[len(columns) :]):
                raise row.refusal(
                    f"a cell is under no heading. Name its column, or quote cells that hold {separator!r}"
                )
            if len(cells) == 1 < len(columns):
                raise row.refusal(f"{cells[0][:60]!r} has no {separator!r}, so it looks like a note and not a row")
            yield row
    except csv.Error as error:
        raise Refusal("invalid_request", f"{error}. Check its quotes. Nothing was imported.") from None


def _cell_count(text: str, separator: str) -> int:
    """Without parsing, since one row of millions of cells would fill memory."""
    unquoted = re.sub(rf'(?<![^\r\n{re.escape(separator)}]) *+"(?:[^"]++|"")*+"', "", text)
    return unquoted.count(separator) + max(unquoted.count("\n"), unquoted.count("\r"))


def _find_header(text: str, is_header: Callable[[Sequence[str]], bool], needed: str) -> tuple[str, int, list[str]]:
    """The separator, line and column names of the header. A title that reads like one is narrower than it."""
    candidates = []
    for separator in SEPARATORS:
        with suppress(csv.Error):
            for line, cells in islice(_records(text, separator, strict=False), MAX_ROWS_ABOVE_HEADER + 1):
                if len(cells) <= MAX_COLUMNS and is_header(columns := _column_names(cells)):
                    candidates.append((separator, line, columns))
                    if len(set(columns) - {""}) > 1:
                        break
    if not candidates:
        raise Refusal(
            "invalid_request",
            f"Found no header row. CSV needs {needed}, among at most {MAX_COLUMNS}. JSON must start with [ or {{.",
        )
    return min(candidates, key=lambda found: (len(set(found[2]) - {""}) == 1, found[1]))


def _records(text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each record with the line on which it starts."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"Line {line} is not valid CSV: {error}") from None


def _column_names(cells: Sequence[str]) -> list[str]:
    return [column_name(cell) for cell in cells]


def _row(number: int, columns: Sequence[str], cells: Sequence[object], *, untyped: bool = False) -> TableRow:
    filled = [(column, value) for column, value in zip(columns, cells, strict=False) if value not in ("", None)]
    row = TableRow(number, columns, clean_json(dict(filled)), untyped)
    if len(row.cells) < len(filled) and "" not in row.cells:
        [(repeated, _)] = Counter(column for column, _ in filled).most_common(1)
        raise row.refusal(f"two columns are named {repeated!r}")
    return row
