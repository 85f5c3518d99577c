"""Sends a CSV or JSON file to one of the gateway's importers, which parses it."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.files import read_at_most
from ports_cli.errors import CommandError
from ports_cli.output.terminal import print_json, say
from ports_client import Imported, Ports, PortsError
from ports_knowledge.tables import MAX_TABLE_BYTES

TableFile = Annotated[Path, typer.Argument(help="CSV as spreadsheets save it, or JSON.")]
DefaultType = Annotated[str | None, typer.Option(help="The type of the rows that have none.")]


def import_table(file: Path, send: Callable[[Ports, bytes], Imported], as_json: bool) -> None:
    content = read_at_most(file, MAX_TABLE_BYTES)
    with connect() as ports:
        try:
            result = send(ports, content)
        except PortsError as error:
            if error.code == "invalid_request":
                raise CommandError(f"{file}: {error.detail}") from None
            raise
    if as_json:
        print_json(result)
    else:
        say(f"Imported {result.imported:,} from {file}.")
