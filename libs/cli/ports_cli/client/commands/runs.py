"""`ports runs`"""

from typing import Annotated

import typer

from ports_cli.client.connection import connect
from ports_cli.client.trace import ending, preview, show_answer, status_piece, totals, unknown_effects
from ports_cli.client.tree import show_tree
from ports_cli.client.wait_prompt import wait_detail
from ports_cli.client.watching import Detach, OnApproval, Quiet, RunAsJson, Watcher, cancel_and_wait, follow
from ports_cli.options import AsJson, Limit, Metadata, Time, new_app, parse_pairs
from ports_cli.output.terminal import dollars, first, print_fields, print_items, print_json, print_table, say
from ports_client import Run, Step, Wait
from ports_common.base.paging import MAX_PAGE_SIZE

app = new_app("List, show, watch, cancel, resume and fork runs.")


@app.command("list")
def list_runs(
    status: Annotated[list[str] | None, typer.Option(help="Repeat for several.")] = None,
    effect: Annotated[list[str] | None, typer.Option(help="With such an effect; `unknown` needs a look.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    trigger: Annotated[str | None, typer.Option(help="Such as api, schedule or eval.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only those of this end user.")] = None,
    thread: Annotated[str | None, typer.Option(help="Only those of this thread.")] = None,
    parent: Annotated[str | None, typer.Option(metavar="RUN_ID", help="Only this run's children.")] = None,
    metadata: Metadata = None,
    since: Time = None,
    until: Time = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    with connect() as ports:
        found = ports.list_runs(
            status=[each.lower() for each in status or []],
            effect=[each.lower() for each in effect or []],
            agent=agent,
            trigger=trigger,
            subject=subject,
            thread_id=thread,
            parent_run_id=parent,
            metadata=parse_pairs(metadata),
            created_after=since,
            created_before=until,
            page_size=min(limit + 1, MAX_PAGE_SIZE),
        )
        runs = first(found, limit)
    rows = ((r.id, r.agent, _status(r), r.created_at, dollars(r.cost_usd), preview(r.input, 40)) for r in runs)
    columns = ("id", "agent", "status", "created", "cost", "task")
    print_items(runs, as_json, columns, rows, empty="There are no such runs.")


@app.command()
def show(run_id: str, as_json: AsJson = False) -> None:
    """Show a run with all its steps, its open waits and its tree."""
    with connect() as ports:
        run = ports.get_run(run_id)
        if as_json:
            return print_json(run)
        approvals = ports.list_approvals(run_id=run.id) if run.waits else ()
        _show_run(run, {approval.id: approval.reason for approval in approvals})
        show_tree(ports, run)
    return show_answer(run)


def _show_run(run: Run, reasons: dict[str, str]) -> None:
    print_fields(
        {
            "Run": run.id,
            "Agent": f"{run.agent}, version {run.agent_version}",
            "Model": run.model,
            "Status": _status(run),
            "Cause": ending(run),
            "Effects": ", ".join(f"{effect.tool_name} {effect.status}" for effect in run.effects) or None,
            "Created": run.created_at,
            "In doubt since": run.restored_at,
            "Used": totals(run),
            "Subject": run.subject,
            "Thread": run.thread_id,
            "Metadata": run.metadata or None,
            "Client metadata": run.client_metadata or None,
            "Context": run.context,
            "Client context": run.client_context,
            "Continued in": run.continued_in,
            "Task": run.input,
            "Files": [file.name for file in run.attachments] or None,
        }
    )
    say()
    columns = ("step", "kind", "name", "status", "ms", "cost", "detail")
    print_table(columns, map(_step_row, run.steps or []), empty="It has no steps yet.")
    if run.waits:
        say()
        rows = ((w.id, _kind(w, reasons), w.tool_name, w.expires_at, wait_detail(w)) for w in run.waits)
        print_table(("open wait", "kind", "tool", "expires", "detail"), rows, empty="")


@app.command()
def watch(run_id: str, on_approval: OnApproval = None, quiet: Quiet = False, as_json: RunAsJson = False) -> None:
    """Replay a run's steps and follow it to its end. Exit codes are those of `ports run`."""
    with connect() as ports:
        Watcher(ports, run_id, on_approval, quiet, as_json).watch()


@app.command()
def cancel(run_id: str, as_json: AsJson = False) -> None:
    """Cancel a run. Harmless on one that has ended."""
    with connect() as ports:
        run = cancel_and_wait(ports, run_id)
    if as_json:
        print_json(run)
    elif run.in_progress:
        say(f"Run {run.id} will end as soon as its present step allows.")
    else:
        say(f"Run {run.id}: ", status_piece(run.status))
        if warning := unknown_effects(run):
            say(warning)


@app.command()
def resume(
    run_id: str,
    on_approval: OnApproval = None,
    detach: Detach = False,
    quiet: Quiet = False,
    as_json: RunAsJson = False,
) -> None:
    """Continue a failed or interrupted run from its last step, and watch it."""
    with connect() as ports:
        follow(ports, ports.resume_run(run_id), detach=detach, on_approval=on_approval, quiet=quiet, as_json=as_json)


@app.command()
def fork(
    run_id: str,
    from_step: Annotated[
        int, typer.Option(min=0, help="The model call to make again. The steps before it are copied.")
    ],
    version: Annotated[int | None, typer.Option(help="Continue with this version of the agent.")] = None,
    on_approval: OnApproval = None,
    detach: Detach = False,
    quiet: Quiet = False,
    as_json: RunAsJson = False,
) -> None:
    """Start a new run from a step of an earlier one, and watch it."""
    with connect() as ports:
        forked = ports.fork_run(run_id, from_step, version=version)
        follow(ports, forked, detach=detach, on_approval=on_approval, quiet=quiet, as_json=as_json)


def _status(run: Run) -> str:
    return run.status + " (stalled)" * run.stalled + " (unknown effect)" * bool(unknown_effects(run))


def _kind(wait: Wait, reasons: dict[str, str]) -> str:
    more = reasons.get(wait.id) or wait.run_by
    return f"{wait.kind} ({more})" if more else wait.kind


def _step_row(step: Step) -> tuple[object, ...]:
    match step.kind, step.output:
        case "model_call", {"toolCalls": [_, *_] as calls}:
            detail = "calls " + ", ".join(call["name"] for call in calls)
        case "model_call", {"text": str(text)} if text:
            detail = text
        case "tool_call" | "mcp_call", _ if step.status == "ok":
            detail = step.input
        case "wait", {"kind": "child", "waitId": str(child)}:
            detail = f"run {child}" if "runId" in step.input else step.input
        case "wait", {"outcome": "answered"}:
            detail = f"answered: {preview(step.input)}"
        case "wait", {"outcome": str(outcome)}:
            detail = outcome + ", and the call may have run" * bool(step.output.get("lost"))
        case "message", {"text": str(text)}:
            detail = "".join(f"[{file['name']}] " for file in step.output.get("attachments") or ()) + text
        case _:
            detail = step.output
    status = step.status + " (inherited)" * step.inherited + " (truncated)" * step.truncated
    shown = None if detail is None else preview(detail, 60)
    return step.index, step.kind, step.name, status, step.latency_ms, dollars(step.cost_usd), shown
