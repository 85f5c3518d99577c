"""`ports relations`"""

from ports_cli.client.connection import connect
from ports_cli.client.table_import import DefaultType, TableFile, import_table
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_items

app = new_app("Import and list the graph's relations.")


@app.command("import")
def import_relations(file: TableFile, type: DefaultType = None, as_json: AsJson = False) -> None:
    """Create or replace the relations in a file: all of them, or none. Their entities must exist.

    Columns: from, type and to. Other columns become attributes.
    """
    import_table(file, lambda ports, content: ports.import_relations(content, type=type), as_json)


@app.command("list")
def list_relations(limit: Limit = 100, as_json: AsJson = False) -> None:
    """List relations."""
    with connect() as ports:
        found = first(ports.list_relations(), limit)
    rows = ((each.from_, each.type, each.to, each.attributes or None) for each in found)
    print_items(found, as_json, ("from", "type", "to", "attributes"), rows, empty="There are none.")
