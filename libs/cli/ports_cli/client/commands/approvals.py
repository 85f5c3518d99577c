"""`ports approvals`"""

from typing import Annotated, Any, Literal

import typer

from ports_cli.client.approval_prompt import json_or_text, parse_arguments, second_time
from ports_cli.client.connection import connect
from ports_cli.client.trace import preview
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_json, print_table, say
from ports_client import Approval

app = new_app()

DEFAULT_LIMIT = 200
Decided = Annotated[bool, typer.Option("--decided", help="Those that have been decided, and by whom.")]
Note = Annotated[str | None, typer.Option(help="Kept with the decision. The model reads a denial's note.")]
Actor = Annotated[str | None, typer.Option(help="The person on whose behalf you decide.")]
Only = Annotated[
    str | None,
    typer.Option("--approval", metavar="ID", help="The approval to decide. Needed for any but a run's first."),
]


@app.callback(invoke_without_command=True, no_args_is_help=False)
def approvals(
    context: typer.Context, decided: Decided = False, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False
) -> None:
    """List and decide the tool calls that wait for a person. `ports runs watch RUN` shows one whole, and asks."""
    if not context.invoked_subcommand:
        list_approvals(decided, limit, as_json)


@app.command("list")
def list_approvals(decided: Decided = False, limit: Limit = DEFAULT_LIMIT, as_json: AsJson = False) -> None:
    """List the pending approvals, oldest first. This is the default."""
    with connect() as ports:
        found = first(ports.list_approvals(status="decided" if decided else None), limit)
    if as_json:
        print_json({"items": found})
    elif decided:
        rows = (
            (a.run_id, a.tool_name, a.status, a.actor or a.decided_by, a.decided_at, _arguments(a), a.note)
            for a in found
        )
        print_table(
            ("run", "tool", "decision", "by", "when", "arguments", "note"), rows, empty="None has been decided."
        )
    else:
        waiting = ((a.run_id, a.tool_name, _reason(a), a.expires_at, _arguments(a)) for a in found)
        print_table(("run", "tool", "reason", "expires", "arguments"), waiting, empty="Nothing waits for approval.")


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
    arguments = None if input is None else parse_arguments(input)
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
            run = ports.get_run(run_id, steps=False)
            if not (approval := run.pending_approval):
                raise CommandError(f"run {run.id} waits for no approval: its status is {run.status}")
            call = f"{approval.tool_name} {preview(approval.input)}"
            if decision == "allow" and (why := second_time(approval)):
                raise CommandError(f"{call} {why}. To run it again all the same, add --approval {approval.id}")
            # The caller may mean an earlier approval, which someone else has decided since they looked.
            if first(ports.list_approvals(status="decided", run_id=run.id), 1):
                raise CommandError(
                    f"this run has had other approvals, and now waits for {call}. To {decision} that, add"
                    f" --approval {approval.id}"
                )
            edited = details.get("input")
            approval_id, subject = (
                approval.id,
                f"{approval.tool_name} {preview(approval.input if edited is None else edited)}",
            )
        run = ports.resolve_approval(run_id, approval_id, decision, **details)
    if as_json:
        print_json(run)
    else:
        say(f"{decision}: {subject}\n`ports runs watch {run.id}` follows the run.")
