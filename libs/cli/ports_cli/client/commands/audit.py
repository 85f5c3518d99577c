"""`ports audit`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.options import AsJson, Limit, Time, new_app
from ports_cli.output.terminal import first, print_items
from ports_client import AuditEntry
from ports_common.base.text import dump_json

app = new_app()


@app.command(no_args_is_help=False)
def audit(
    action: Annotated[str | None, typer.Option(help="Such as agent.updated, or agent for all of that kind.")] = None,
    target: Annotated[str | None, typer.Option(help="The name or the id of what was changed.")] = None,
    actor: Annotated[str | None, typer.Option(help="Who changed it, by name or by id.")] = None,
    since: Time = None,
    until: Time = None,
    installation: Annotated[
        bool, typer.Option("--installation", help="What belongs to no workspace. Needs an operator key.")
    ] = False,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List who changed what, newest first."""
    with connect(as_operator=installation) as ports:
        found = ports.list_audit_entries(
            installation=installation, action=action, target=target, actor=actor, since=since, until=until
        )
        entries = first(found, limit)
    rows = ((entry.at, entry.actor, entry.action, entry.target, _summary(entry)) for entry in entries)
    columns = ("at", "actor", "action", "target", "details")
    print_items(entries, as_json, columns, rows, empty="There are no such entries.")


def _summary(entry: AuditEntry) -> str:
    match entry.details:
        case {"changed": list(changed), "before": dict(before), "after": dict(after)}:
            pairs = ((name, before.get(name), after.get(name)) for name in changed if entry.action.endswith(".updated"))
            return ", ".join(
                name if old == new else f"{name} {dump_json(old)} to {dump_json(new)}" for name, old, new in pairs
            )
    return ", ".join(f"{name} {dump_json(value)}" for name, value in entry.details.items() if value)
