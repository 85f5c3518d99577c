"""`ports feedback`"""

from typing import Annotated
from uuid import UUID

import typer

from ports_cli.client.connection import connect
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import first, print_items, print_result

app = new_app("Give, list and sum feedback, and turn corrections into golden cases.")

KINDS = "thumbs_up, thumbs_down, correction, bad_citation or flag."


@app.command()
def give(
    run_id: UUID,
    kind: Annotated[str, typer.Argument(help=KINDS)],
    comment: Annotated[str | None, typer.Argument()] = None,
    step: Annotated[int | None, typer.Option(min=0, help="The step that it is about.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record a judgment of a run."""
    with connect() as ports:
        given = ports.record_feedback(run_id, kind.lower(), comment=comment, step_index=step)
    print_result(given, as_json, f"Recorded as {given.id}.")


@app.command("list")
def list_feedback(
    run: Annotated[UUID | None, typer.Option(help="All of one run's.")] = None,
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    version: Annotated[int | None, typer.Option(help="Only those of this version.")] = None,
    kind: Annotated[str | None, typer.Option(help=KINDS)] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List feedback, newest first."""
    if run and (agent or version or kind):
        raise typer.BadParameter("it goes with no other filter", param_hint="--run")
    with connect() as ports:
        of_all = ports.list_feedback(agent=agent, version=version, kind=kind and kind.lower())
        found = first(ports.list_run_feedback(run) if run else of_all, limit)
    rows = ((one.id, one.run_id, f"{one.agent} v{one.agent_version}", one.kind, one.comment) for one in found)
    print_items(found, as_json, ("id", "run", "agent", "kind", "comment"), rows, empty="There is no such feedback.")


@app.command()
def summary(agent: str, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Sum an agent's feedback for each version."""
    with connect() as ports:
        sums = first(ports.list_feedback_sums(agent), limit)
    kinds = sorted({kind for one in sums for kind in one.counts}, reverse=True)
    rows = ((one.version, one.runs, *(one.counts.get(kind, 0) for kind in kinds)) for one in sums)
    print_items(sums, as_json, ("version", "runs", *kinds), rows, empty="It has no versions.")


@app.command()
def promote(
    feedback_id: UUID,
    golden_set: Annotated[str, typer.Option("--set", help="It is created if need be.")],
    name: Annotated[str | None, typer.Option(help="The case's name.")] = None,
    contains: Annotated[list[str] | None, typer.Option(help="Expect this text, and need no judge. Repeat it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a golden case of a correction. Its comment becomes the rubric."""
    expect = {"contains": contains} if contains else None
    with connect() as ports:
        case = ports.promote_correction(feedback_id, golden_set, name=name, expect=expect)
    print_result(case, as_json, f"The set {golden_set} now has the case {case.name}.")
