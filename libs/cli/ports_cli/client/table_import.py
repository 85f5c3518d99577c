"""Sends a CSV or JSON file to one of the gateway's importers, which parses it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.files import naming_if_invalid, read_at_most
from ports_cli.output.terminal import print_result
from ports_client import Imported, Ports
from ports_knowledge.tables import MAX_TABLE_BYTES

TableFile = Annotated[Path, typer.Argument(help="CSV as spreadsheets save it, or JSON.")]
DefaultType = Annotated[str | None, typer.Option(help="The type of the rows that have none.")]


def import_table(file: Path, send: Callable[[Ports, bytes], Imported], as_json: bool) -> None:
    content = read_at_most(file, MAX_TABLE_BYTES)
    with connect() as ports, naming_if_invalid(file):
        result = send(ports, content)
    print_result(result, as_json, f"Imported {result.imported:,} from {file}.")
