"""`ports mcp-servers`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.json_arguments import parse_object
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, new_app, parse_header
from ports_cli.output.terminal import print_fields, print_items, print_json, print_result, print_table

app = new_app("Register the MCP servers whose tools agents may call. Needs an admin key.")


@app.command("set")
def set_server(
    name: str,
    url: str,
    header: Annotated[
        list[str] | None,
        typer.Option(metavar="'NAME: VALUE'", help="Sent with each request. Default: those it has, at the same URL."),
    ] = None,
    read_only: Annotated[list[str] | None, typer.Option(metavar="TOOL", help="A tool that changes nothing.")] = None,
    idempotent: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="A tool that honours its idempotency key.")
    ] = None,
    timeout_seconds: Annotated[int | None, typer.Option(help="For each call. Default: 60.")] = None,
    requires_credentials: Annotated[
        bool, typer.Option("--requires-credentials", help="Fail the calls of subjects who have none of their own.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Register a server, or replace it. Agents name its tools NAME__TOOL.

    Repeat an option for several values. A TOOL may be a wildcard, and one that is not named has side effects.
    """
    headers = dict(map(parse_header, header)) if header else None
    with connect() as ports:
        server = ports.put_mcp_server(
            name,
            url,
            headers=headers,
            read_only_tools=read_only or (),
            idempotent_tools=idempotent or (),
            timeout_seconds=timeout_seconds,
            requires_credentials=requires_credentials or None,
        )
    if as_json:
        return print_json(server)
    return print_fields(
        {
            "Server": server.name,
            "URL": server.url,
            "Headers": server.header_names,
            "Read-only": server.read_only_tools,
            "Idempotent": server.idempotent_tools,
        }
    )


@app.command("list")
def list_servers(as_json: AsJson = False) -> None:
    """List the servers, by name."""
    with connect() as ports:
        servers = list(ports.list_mcp_servers())
    rows = ((one.name, one.read_only_tools, one.idempotent_tools, one.url) for one in servers)
    print_items(servers, as_json, ("name", "read-only", "idempotent", "url"), rows, empty="There are no MCP servers.")


@app.command("try")
def try_server(name: str, as_json: AsJson = False) -> None:
    """Ask a server for its tools, and say which of them are left out of runs, and why."""
    with connect() as ports:
        listing = ports.try_mcp_server(name)
    if as_json:
        return print_json(listing)
    rows = ((tool.name, f"left out. {tool.problem}" if tool.problem else "usable") for tool in listing.tools)
    return print_table(("tool", "state"), rows, empty="The server has no tools.")


@app.command()
def call(
    name: str,
    tool: str,
    input: Annotated[str, typer.Option(metavar="JSON", help="Its arguments.")] = "{}",
    allow_side_effects: Annotated[
        bool, typer.Option("--allow-side-effects", help="Needed unless the tool is read-only. The call is real.")
    ] = False,
) -> None:
    """Call one of a server's tools once, outside any run, and print its output as JSON."""
    arguments = parse_object(input, "--input")
    with connect() as ports:
        result = ports.call_mcp_tool(name, tool, input=arguments, allow_side_effects=allow_side_effects)
    if result.error:
        raise CommandError(f"The outcome is unknown. {result.error}" if result.status == "unknown" else result.error)
    print_json(result.output)


@app.command()
def delete(name: str, as_json: AsJson = False) -> None:
    """Delete a registration. New runs of the agents that use its tools then fail."""
    with connect() as ports:
        ports.delete_mcp_server(name)
    print_result({"name": name, "deleted": True}, as_json, f"Deleted the MCP server {name}.")
