"""`ports subjects`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.options import AsJson, new_app, parse_header
from ports_cli.output.terminal import print_items, print_json, print_result

app = new_app("End users: their credentials, their data and their erasure. Needs an admin key.")


@app.command()
def export(subject: str) -> None:
    """Print all that is stored about an end user, as JSON."""
    with connect() as ports:
        print_json(ports.export_subject(subject))


@app.command()
def erase(subject: str, as_json: AsJson = False) -> None:
    """Cancel an end user's runs, and erase all that is stored about them."""
    with connect() as ports:
        ports.erase_subject(subject)
    print_result({"subject": subject, "erased": True}, as_json, f"Nothing is stored about {subject} now.")


@app.command()
def set_credentials(
    subject: str,
    server: str,
    header: Annotated[list[str], typer.Option(metavar="'NAME: VALUE'", help="Repeat for several.")],
    as_json: AsJson = False,
) -> None:
    """Give an end user headers of their own for an MCP server."""
    with connect() as ports:
        saved = ports.put_credentials(subject, server, dict(map(parse_header, header)))
    print_result(saved, as_json, f"The tools of {server} now act as {subject} in their runs.")


@app.command()
def list_credentials(subject: str, as_json: AsJson = False) -> None:
    """List the servers for which an end user has credentials."""
    with connect() as ports:
        found = list(ports.list_credentials(subject))
    rows = ((each.server, each.header_names, each.updated_at) for each in found)
    print_items(found, as_json, ("server", "headers", "saved"), rows, empty="This subject has no credentials.")


@app.command()
def delete_credentials(subject: str, server: str, as_json: AsJson = False) -> None:
    """Forget an end user's headers for an MCP server."""
    with connect() as ports:
        ports.delete_credentials(subject, server)
    print_result({"subject": subject, "server": server, "deleted": True}, as_json, "Deleted.")
