"""`ports webhooks`"""

from typing import Annotated
from uuid import UUID

import typer

from ports_cli.client.connection import connect
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, note, print_fields, print_items, print_json, print_result, print_table, say

app = new_app("Post events to your own servers, and see what was delivered. Needs an admin key.")


@app.command("set")
def set_webhook(
    name: str,
    url: str,
    events: Annotated[
        list[str],
        typer.Option("--event", help="Such as run.ended, run.suspended or run.waiting. Repeat it."),
    ],
    secret: Annotated[
        str | None, typer.Option(envvar="PORTS_WEBHOOK_SECRET", help="Default: the one it has, or a new one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Create or replace a webhook."""
    wanted = [event.strip().lower() for each in events for event in each.split(",")]
    with connect() as ports:
        webhook = ports.put_webhook(name, url, wanted, secret=secret)
    if as_json:
        return print_json(webhook)
    made = None if secret else webhook.secret
    print_fields({"Webhook": webhook.name, "URL": webhook.url, "Events": webhook.events, "Secret": made})
    return note("Keep the secret now. It is not shown again.") if made else None


@app.command("list")
def list_webhooks(as_json: AsJson = False) -> None:
    """List webhooks, by name."""
    with connect() as ports:
        webhooks = list(ports.list_webhooks())
    rows = ((webhook.name, webhook.events, webhook.url) for webhook in webhooks)
    print_items(webhooks, as_json, ("name", "events", "url"), rows, empty="There are no webhooks.")


@app.command()
def deliveries(
    name: str,
    status: Annotated[str | None, typer.Option(help="pending, delivered or failed.")] = None,
    run: Annotated[UUID | None, typer.Option(help="Only those of this run.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List a webhook's deliveries, newest first."""
    with connect() as ports:
        found = first(ports.list_webhook_deliveries(name, status=status and status.lower(), run_id=run), limit)
    rows = ((one.id, one.type, one.created_at, one.status, len(one.attempts), one.error) for one in found)
    columns = ("id", "event", "created", "status", "attempts", "error")
    print_items(found, as_json, columns, rows, empty="There are no such deliveries.")


@app.command()
def delivery(name: str, delivery_id: UUID, as_json: AsJson = False) -> None:
    """Show a delivery with its body and its attempts."""
    with connect() as ports:
        found = ports.get_webhook_delivery(name, delivery_id)
    if as_json:
        return print_json(found)
    print_fields({"Delivery": found.id, "Status": found.status, "Next try": found.next_attempt_at, "Body": found.body})
    say()
    rows = ((one.started_at, one.duration_ms, one.status_code, one.error) for one in found.attempts)
    return print_table(("attempt", "ms", "http", "error"), rows, empty="It has not been tried yet.")


@app.command()
def redeliver(name: str, delivery_id: UUID, as_json: AsJson = False) -> None:
    """Send a delivery again, with the same id and body."""
    with connect() as ports:
        queued = ports.redeliver_webhook(name, delivery_id)
    print_result(queued, as_json, f"Delivery {queued.id} will be sent again now.")


@app.command()
def delete(name: str, as_json: AsJson = False) -> None:
    """Delete a webhook. What it had pending is not sent."""
    with connect() as ports:
        ports.delete_webhook(name)
    print_result({"name": name, "deleted": True}, as_json, f"Deleted the webhook {name}.")
