"""`ports entities`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.table_import import DefaultType, TableFile, import_table
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_items

app = new_app("Import and list the graph's entities.")


@app.command("import")
def import_entities(
    file: TableFile,
    type: DefaultType = None,
    path: Annotated[str | None, typer.Option(help="The path, for kbScope, of the rows that have none.")] = None,
    alias_separator: Annotated[str | None, typer.Option(help="What separates the aliases in a cell.")] = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace the entities in a file: all of them, or none.

    Columns: name, and optionally type, externalId, aliases and description. Other columns become attributes.
    """
    options = {"type": type, "path": path, "alias_separator": alias_separator}
    import_table(file, lambda ports, content: ports.import_entities(content, **options), as_json)


@app.command("list")
def list_entities(
    name: Annotated[str | None, typer.Argument(help="Look up this name or alias.")] = None,
    type: Annotated[str | None, typer.Option(help="Only this type.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List entities."""
    with connect() as ports:
        found = first(ports.list_entities(name=name, type=type), limit)
    rows = ((each.name, each.type, each.external_id, each.aliases, each.attributes or None) for each in found)
    print_items(found, as_json, ("name", "type", "external id", "aliases", "attributes"), rows, empty="There are none.")
