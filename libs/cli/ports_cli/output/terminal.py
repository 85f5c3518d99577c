"""All that commands print for people or as JSON. Nothing that passes through here is read as markup."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import TypeVar

import pydantic_core
from pydantic import BaseModel
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from ports_cli.output.safe_text import one_line, printable

T = TypeVar("T")

MAX_CELL_CHARACTERS = 100
MIN_LAST_COLUMN_CELLS = 10

# A piece of a line, alone or with a rich style.
Piece = str | tuple[str, str]


def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def styled(*pieces: Piece) -> Text:
    return Text.assemble(*(printable(p) if isinstance(p, str) else (printable(p[0]), p[1]) for p in pieces))


def say(*pieces: Piece) -> None:
    console().print(styled(*pieces), soft_wrap=True)


def say_prose(*pieces: Piece) -> None:
    """On a terminal its lines break between words. Anywhere else they stay as they are."""
    output = console()
    output.print(styled(*pieces), soft_wrap=not output.is_terminal)


def note(*pieces: Piece) -> None:
    """A remark that is no part of the command's result."""
    console(stderr=True).print(styled(*pieces), soft_wrap=True)


def print_json(value: object) -> None:
    """One line of ASCII. Replies of the API come out with the fields that the server sent, no more and no fewer."""

    def encode(item: object) -> object:
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return pydantic_core.to_jsonable_python(item)

    print(json.dumps(value, default=encode), flush=True)


def print_result(value: object, as_json: bool, sentence: str) -> None:
    """What a command has done: `value` for a program, or `sentence` for a person."""
    if as_json:
        print_json(value)
    else:
        say(sentence)


def print_fields(fields: Mapping[str, object]) -> None:
    """Labelled values, one a line, never cut. Those that are None are left out."""
    shown = {label: value for label, value in fields.items() if value is not None}
    width = max(map(len, shown)) + 2
    for label, value in shown.items():
        say((label.ljust(width), "dim"), cell(value))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str) -> None:
    """One line a row. The first column, which other commands take, is never cut; the last is cut to fit a terminal."""
    lines = [[cell(key), *(one_line(cell(each), MAX_CELL_CHARACTERS) for each in others)] for key, *others in rows]
    if not lines:
        note(empty)
        return
    lines.insert(0, [column.upper() for column in columns])
    widths = [max(map(cell_len, column)) + 2 for column in zip(*lines, strict=True)][:-1]
    output = console()
    for number, line in enumerate(lines):
        padded = "".join(map(set_cell_size, line, widths))
        text = Text((padded + line[-1]).rstrip(), "" if number else "bold")
        if output.is_terminal and output.width - sum(widths) >= MIN_LAST_COLUMN_CELLS:
            text.truncate(output.width, overflow="ellipsis")
        output.print(text, soft_wrap=True)


def print_items(
    items: Sequence[object], as_json: bool, columns: Sequence[str], rows: Iterable[Sequence[object]], *, empty: str
) -> None:
    """A list: its `items` for a program, or a table of their `rows` for a person."""
    if as_json:
        print_json({"items": items})
    else:
        print_table(columns, rows, empty=empty)


def first(items: Iterable[T], limit: int) -> list[T]:
    """The first `limit` items. A list is never cut without saying so."""
    taken = list(islice(items, limit + 1))
    if len(taken) > limit:
        note((f"Showing the first {limit:,}. Raise --limit for more.", "dim"))
    return taken[:limit]


def cell(value: object) -> str:
    match value:
        case None:
            return "-"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M}"
        case list() | tuple():
            return ", ".join(map(cell, value)) or "-"
        case dict():
            return one_line(json.dumps(value, ensure_ascii=False))
    return one_line(str(value))


def indented(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def dollars(amount: float | Decimal) -> str:
    return f"${amount:,.2f}" if round(amount, 2) == round(amount, 4) else f"${amount:,.4f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
