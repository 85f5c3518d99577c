"""`ports run`"""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ports_cli.client.connection import connect
from ports_cli.client.turn_options import Attach, Context, Subject, Version, parse_context, read_list, upload
from ports_cli.client.watching import Detach, OnApproval, Quiet, RunAsJson, follow
from ports_cli.options import Metadata, VisibleToSubject, new_app, parse_pairs, read_task

app = new_app()


@app.command()
def run(
    agent: str,
    task: Annotated[list[str], typer.Argument(help="What to do, or - to read it from standard input.")],
    version: Version = None,
    subject: Subject = None,
    visible_to_subject: VisibleToSubject = False,
    thread: Annotated[str | None, typer.Option(help="Continue the conversation with this name.")] = None,
    on_busy: Annotated[
        Literal["reject", "enqueue", "interrupt", "steer"] | None,
        typer.Option(help="If the thread has a run under way: refuse, go after it, cancel it, or have it read this."),
    ] = None,
    context: Context = None,
    attach: Attach = None,
    history: Annotated[Path | None, typer.Option(metavar="FILE", help="Earlier turns: JSON, [{role, text}].")] = None,
    tools: Annotated[Path | None, typer.Option(metavar="FILE", help="A JSON list of tools that you answer.")] = None,
    metadata: Metadata = None,
    idempotency_key: Annotated[str | None, typer.Option(help="The same key again gives the same run.")] = None,
    on_approval: OnApproval = None,
    detach: Detach = False,
    quiet: Quiet = False,
    as_json: RunAsJson = False,
) -> None:
    """Give an agent a task, show its steps as they happen, and print the cited answer.

    The exit code is the run's status: 0 succeeded, 3 failed, 4 budget_exceeded, 5 cancelled, 6 interrupted,
    7 suspended. Ctrl-C leaves the run going.
    """
    text = read_task(" ".join(task))
    with connect() as ports:
        created = ports.create_run(
            agent,
            text,
            version=version,
            subject=subject,
            visible_to_subject=visible_to_subject,
            thread_id=thread,
            metadata=parse_pairs(metadata),
            on_busy=on_busy,
            context=parse_context(context),
            history=read_list(history),
            tools=read_list(tools),
            attachments=[upload(ports, file, subject).id for file in attach or []] or None,
            # A repeat must send the same body, wherever its output goes.
            deltas=bool(idempotency_key) or (sys.stdout.isatty() and not quiet and not as_json),
            idempotency_key=idempotency_key,
        )
        follow(ports, created, detach=detach, on_approval=on_approval, quiet=quiet, as_json=as_json)
