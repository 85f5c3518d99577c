"""`ports eval`"""

import re
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated
from uuid import UUID

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ports_cli.client import eval_report
from ports_cli.client.commands.golden import import_file
from ports_cli.client.connection import connect
from ports_cli.client.junit import as_junit
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.terminal import console, counted, first, note, print_items, print_json, print_result
from ports_client import Eval, Ports, PortsError
from ports_client.calls import is_outage

app = new_app("Compare versions of an agent on a golden set.")

POLL_SECONDS = 0.5
# An eval goes on through a restart of Ports, so its watcher does too.
OUTAGE_PATIENCE_SECONDS = 300
# Where there is no terminal, progress is this many lines at most.
PROGRESS_LINES = 10
FILE_SUFFIXES = (".yaml", ".yml", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")

Junit = Annotated[Path | None, typer.Option(dir_okay=False, metavar="FILE", help="Also write JUnit XML here.")]


@app.command()
def run(
    golden_set: Annotated[str, typer.Argument(metavar="SET", help="A set's name, or a file to import first.")],
    agent: Annotated[str, typer.Option(help="The agent to run.")],
    versions: Annotated[str, typer.Option(help="Such as 3,4. The first is the baseline. Default: the current.")] = "",
    baseline: Annotated[int | None, typer.Option(min=1, help="The version that the others are compared with.")] = None,
    repeats: Annotated[int | None, typer.Option(min=1, help="Runs of each case. The majority decides.")] = None,
    judge_slot: Annotated[str | None, typer.Option(help="The model slot that judges rubrics.")] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Runs at once. Default: 4.")] = None,
    junit: Junit = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the eval's id and leave it running.")] = False,
    as_json: AsJson = False,
) -> None:
    """Run a golden set on each version, and compare them.

    Exits with 8 if a case regressed or, with one version, failed; and with 9 if some case has no verdict.
    """
    numbers = _parse_versions(versions)
    if detach and junit:
        raise typer.BadParameter("there is no report yet with --detach; give it to `eval show`", param_hint="--junit")
    _prepare(junit)
    with connect() as ports:
        if not detach:
            next(ports.list_evals(agent=agent), None)  # a key that could not read the report starts nothing
        if golden_set.lower().endswith(FILE_SUFFIXES):
            golden_set = import_file(ports, Path(golden_set)).name
        started = ports.create_eval(
            golden_set,
            agent,
            versions=numbers,
            baseline=baseline,
            repeats=repeats,
            judge_slot=judge_slot,
            concurrency=concurrency,
        )
        if detach:
            print_result(started, as_json, started.id)
        else:
            _report(ports, started, junit, as_json)


@app.command()
def show(eval_id: UUID, junit: Junit = None, as_json: AsJson = False) -> None:
    """Follow an eval to its end and report on it, as `run` does."""
    _prepare(junit)
    with connect() as ports:
        _report(ports, ports.get_eval(eval_id), junit, as_json)


@app.command("list")
def list_evals(
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    golden_set: Annotated[str | None, typer.Option("--set", help="Only those of this golden set.")] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List evals, newest first."""
    with connect() as ports:
        evals = first(ports.list_evals(agent=agent, set=golden_set), limit)
    columns = ("id", "set", "agent", "created", "status", "passed")
    print_items(evals, as_json, columns, map(_row, evals), empty="There are no such evals.")


@app.command()
def cancel(eval_id: UUID, as_json: AsJson = False) -> None:
    """Cancel an eval's runs and skip the rest. Harmless on one that has ended."""
    with connect() as ports:
        found = ports.cancel_eval(eval_id)
    print_result(found, as_json, f"Eval {found.id}: {'ending' if found.in_progress else found.status}")


def _row(found: Eval) -> tuple[object, ...]:
    passed = [f"v{one.version} {one.passed}/{one.cases}" for one in found.versions]
    status = f"{found.status}, regressed" if found.regressed else found.status
    return found.id, found.set, found.agent, found.created_at, status, passed


def _parse_versions(text: str) -> list[int]:
    parts = text.replace(",", " ").split()
    if not all(re.fullmatch(r"[vV]?[0-9]{1,9}", part) for part in parts):
        raise typer.BadParameter("write version numbers with commas, such as 3,4", param_hint="--versions")
    return [int(part.lstrip("vV")) for part in parts]


def _prepare(junit: Path | None) -> None:
    """A path that cannot be written is found before any run is paid for, and no earlier report passes for this one."""
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(b"")


def _report(ports: Ports, found: Eval, junit: Path | None, as_json: bool) -> None:
    if found.in_progress:
        try:
            found = _follow(ports, found)
        except KeyboardInterrupt:
            note(f"The eval goes on. Follow it with `ports eval show {found.id}`, or end it with `ports eval cancel`.")
            raise
    cases = list(ports.list_eval_cases(found.id))
    if junit:
        junit.write_bytes(as_junit(found, cases))
    if as_json:
        print_json({**found.model_dump(mode="json", exclude_unset=True), "cases": cases})
    else:
        eval_report.show(found, cases)
    raise typer.Exit(eval_report.exit_code(found, cases))


def _follow(ports: Ports, found: Eval) -> Eval:
    total, output = sum(version.cases for version in found.versions), console(stderr=True)
    note(f"Eval {found.id}: {counted(total, 'run')} of {found.agent} on the set {found.set}")
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    bar = Progress(*columns, console=output, transient=True)
    task, lines, waiting_for = bar.add_task("", total=total), 0, None
    with bar if output.is_terminal else nullcontext():
        while found.in_progress:
            time.sleep(POLL_SECONDS)
            found = _read_patiently(ports, found.id)
            done = total - sum(version.pending for version in found.versions)
            failed = f"{sum(version.failed for version in found.versions)} failed"
            bar.update(task, completed=done, description=failed)
            if not output.is_terminal and done * PROGRESS_LINES // max(total, 1) > lines:
                lines = done * PROGRESS_LINES // total
                note(f"{done} of {total} done, {failed}")
            if found.waiting_for and found.waiting_for != waiting_for:
                waiting_for = found.waiting_for
                note(f"Waiting: {waiting_for}")
    return found


def _read_patiently(ports: Ports, eval_id: str) -> Eval:
    deadline = time.monotonic() + OUTAGE_PATIENCE_SECONDS
    while True:
        try:
            return ports.get_eval(eval_id)
        except PortsError as error:
            if not is_outage(error) or time.monotonic() > deadline:
                raise
