"""`ports approvals`"""

from typing import Annotated, Any, Literal

import typer

from ports_cli.client.approval_prompt import second_time
from ports_cli.client.connection import connect
from ports_cli.client.json_arguments import json_or_text, parse_object
from ports_cli.client.trace import preview
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_items, print_result
from ports_client import Approval, Ports

app = new_app()

DEFAULT_LIMIT = 200
MAX_NAMED_IN_AN_ERROR = 3
OfRun = Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only those of this run.")]
Decided = Annotated[bool, typer.Option("--decided", help="Those that have been decided, and by whom.")]
Note = Annotated[str | None, typer.Option(help="Kept with the decision. The model reads a denial's note.")]
Actor = Annotated[str | None, typer.Option(help="The person on whose behalf you decide.")]
Only = Annotated[
    str | None,
    typer.Option("--approval", metavar="ID", help="The approval to decide. Needed if the run has had more than one."),
]


@app.callback(invoke_without_command=True, no_args_is_help=False)
def approvals(
    context: typer.Context,
    decided: Decided = False,
    run_id: OfRun = None,
    limit: Limit = DEFAULT_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List and decide the tool calls that wait for a person. `ports runs watch RUN` shows one whole, and asks."""
    if not context.invoked_subcommand:
        list_approvals(decided, run_id, limit, as_json)


@app.command("list")
def list_approvals(
    decided: Decided = False, run_id: OfRun = None, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False
) -> None:
    """List the pending approvals, oldest first. This is the default."""
    with connect() as ports:
        found = first(ports.list_approvals(status="decided" if decided else None, run_id=run_id), limit)
    if decided:
        rows = (
            (a.run_id, a.tool_name, a.status, a.actor or a.decided_by_name, a.decided_at, _arguments(a), a.note)
            for a in found
        )
        headings = ("run", "tool", "decision", "by", "when", "arguments", "note")
        print_items(found, as_json, headings, rows, empty="None has been decided.")
    else:
        waiting = ((a.run_id, a.id, a.tool_name, _reason(a), a.expires_at, _arguments(a)) for a in found)
        columns = ("run", "approval", "tool", "reason", "expires", "arguments")
        print_items(found, as_json, columns, waiting, empty="Nothing waits for approval.")


def _reason(approval: Approval) -> str:
    return f"{approval.reason}, repeats a call: {approval.repeats.status}" if approval.repeats else approval.reason


def _arguments(approval: Approval) -> str:
    return preview(approval.input if approval.decided_input is None else approval.decided_input, 60)


@app.command()
def allow(
    run_id: str,
    input: Annotated[str | None, typer.Option(metavar="JSON", help="Run the tool with these arguments.")] = None,
    approval_id: Only = None,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Let the tool run. A call that may take effect a second time needs --approval."""
    arguments = None if input is None else parse_object(input, "--input")
    _decide(run_id, approval_id, "allow", as_json, input=arguments, note=note, actor=actor)


@app.command()
def deny(
    run_id: str, approval_id: Only = None, note: Note = None, actor: Actor = None, as_json: AsJson = False
) -> None:
    """Refuse the call. The run goes on without it."""
    _decide(run_id, approval_id, "deny", as_json, note=note, actor=actor)


@app.command()
def resolve(
    run_id: str,
    output: Annotated[str, typer.Option(help="The tool's result, as JSON or plain text.")],
    approval_id: Only = None,
    note: Note = None,
    actor: Actor = None,
    as_json: AsJson = False,
) -> None:
    """Record a result without running the tool, once you have checked that an earlier attempt went through."""
    _decide(run_id, approval_id, "resolve", as_json, output=json_or_text(output), note=note, actor=actor)


def _decide(
    run_id: str, approval_id: str | None, decision: Literal["allow", "deny", "resolve"], as_json: bool, **details: Any
) -> None:
    with connect() as ports:
        subject = f"approval {approval_id}"
        if not approval_id:
            approval = _only_approval(ports, run_id, decision)
            edited = details.get("input")
            approval_id = approval.id
            subject = f"{approval.tool_name} {preview(approval.input if edited is None else edited)}"
        run = ports.resolve_approval(run_id, approval_id, decision, **details)
    print_result(run, as_json, f"{decision}: {subject}\n`ports runs watch {run.id}` follows the run.")


def _only_approval(ports: Ports, run_id: str, decision: str) -> Approval:
    """The run's open approval, provided that the caller cannot have meant another."""
    run = ports.get_run(run_id, steps=False)
    ever = list(ports.list_approvals(status="all", run_id=run.id))
    pending = [approval for approval in reversed(ever) if approval.status == "pending"]
    if not pending:
        raise CommandError(f"run {run.id} waits for no approval: its status is {run.status}")
    if len(pending) > 1:
        named = "; ".join(f"--approval {each.id} for {_call(each)}" for each in pending[:MAX_NAMED_IN_AN_ERROR])
        raise CommandError(
            f"this run waits for {len(pending)} approvals, which `ports approvals --run {run.id}` lists."
            f" Say which to {decision}: {named}"
        )
    [approval] = pending
    if decision == "allow" and second_time(approval):
        raise CommandError(f"{_call(approval)}. To run it again all the same, add --approval {approval.id}")
    # The caller may mean an earlier approval, which someone else has decided since they looked.
    if len(ever) > 1:
        raise CommandError(
            f"this run has had other approvals, and now waits for {_call(approval)}. To {decision} that, add"
            f" --approval {approval.id}"
        )
    return approval


def _call(approval: Approval) -> str:
    why = second_time(approval)
    return f"{approval.tool_name} {preview(approval.input)}" + (f" ({why})" if why else "")
