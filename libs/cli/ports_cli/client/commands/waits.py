"""`ports waits`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.json_arguments import parse_json
from ports_cli.client.wait_prompt import wait_detail
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_items, print_result
from ports_client import Run

app = new_app()

DEFAULT_LIMIT = 200
Kinds = Annotated[
    list[str] | None, typer.Option("--kind", help="approval, question, tool_result, event, timer or child. Repeat it.")
]


@app.callback(invoke_without_command=True, no_args_is_help=False)
def waits(
    context: typer.Context,
    kinds: Kinds = None,
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    run: Annotated[str | None, typer.Option(help="Only those of this run.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only those of this end user.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List what runs wait for, answer it, and send events. `ports runs watch RUN` shows a question whole, and asks."""
    if not context.invoked_subcommand:
        list_waits(kinds, agent, run, subject, limit, as_json)


@app.command("list")
def list_waits(
    kinds: Kinds = None,
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    run: Annotated[str | None, typer.Option(help="Only those of this run.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only those of this end user.")] = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List the open waits, oldest first. This is the default."""
    with connect() as ports:
        found = first(ports.list_waits(kind=kinds, agent=agent, run_id=run, subject=subject), limit)
    rows = ((w.run_id, w.id, w.kind, w.tool_name, w.expires_at, wait_detail(w)) for w in found)
    columns = ("run", "wait", "kind", "tool", "expires", "detail")
    print_items(found, as_json, columns, rows, empty="No run waits for that.")


@app.command()
def answer(
    run_id: str,
    wait_id: str,
    text: Annotated[str | None, typer.Argument(help="The answer, as plain text.")] = None,
    output: Annotated[str | None, typer.Option(metavar="JSON", help="The answer, as JSON.")] = None,
    error: Annotated[str | None, typer.Option(help="Why the call failed, for the model to read.")] = None,
    outcome_unknown: Annotated[
        bool, typer.Option("--outcome-unknown", help="With --error: the call may have taken effect all the same.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Answer a question, or give the result of a caller tool's call."""
    if [text, output, error].count(None) != 2:
        raise typer.BadParameter("give one of TEXT, --output and --error")
    value = text if output is None else parse_json(output, "--output")
    with connect() as ports:
        run = ports.answer_wait(run_id, wait_id, output=value, error=error, outcome_unknown=outcome_unknown)
    _report(run, "Answered.", as_json)


@app.command()
def event(
    run_id: str,
    name: str,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="What the model is given.")] = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again sends nothing.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a run an event. It is kept until the run asks for it."""
    value = None if data is None else parse_json(data, "--data")
    with connect() as ports:
        run = ports.post_event(run_id, name, value, idempotency_key=idempotency_key)
    _report(run, "Sent.", as_json)


def _report(run: Run, done: str, as_json: bool) -> None:
    print_result(run, as_json, f"{done} `ports runs watch {run.id}` follows the run.")
