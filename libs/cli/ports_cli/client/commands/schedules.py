"""`ports schedules`"""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import typer

from ports_cli.client.connection import connect
from ports_cli.client.watching import Detach, OnApproval, Quiet, RunAsJson, follow
from ports_cli.options import AsJson, Limit, Metadata, VisibleToSubject, new_app, parse_pairs, read_task
from ports_cli.output.terminal import first, print_fields, print_items, print_json, print_result
from ports_client import Schedule, ScheduleTick

app = new_app("Start runs at the times of a cron line.")


@app.command("set")
def set_schedule(
    name: str,
    task: Annotated[str, typer.Argument(help="{{scheduledFor}} becomes the due time. - reads standard input.")],
    agent: Annotated[str, typer.Option(help="The agent to run.")],
    cron: Annotated[str, typer.Option(help="Such as '30 8 * * MON-FRI' or @daily.")],
    timezone: Annotated[str, typer.Option(help="Such as Europe/Paris.")] = "UTC",
    subject: Annotated[str | None, typer.Option(help="The end user that its runs serve.")] = None,
    visible_to_subject: VisibleToSubject = False,
    metadata: Metadata = None,
    jitter_seconds: Annotated[int, typer.Option(min=0, help="Start each run up to this much late.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Create or replace a schedule."""
    text, pairs = read_task(task), parse_pairs(metadata)
    with connect() as ports:
        schedule = ports.put_schedule(
            name,
            agent,
            text,
            cron=cron,
            timezone=timezone,
            subject=subject,
            visible_to_subject=visible_to_subject,
            metadata=pairs,
            jitter_seconds=jitter_seconds,
        )
    _show(schedule, as_json)


@app.command("list")
def list_schedules(
    agent: Annotated[str | None, typer.Option(help="Only those of this agent.")] = None,
    limit: Limit = 100,
    as_json: AsJson = False,
) -> None:
    """List schedules, by name."""
    with connect() as ports:
        schedules = first(ports.list_schedules(agent=agent), limit)
    rows = (
        (one.name, one.agent, one.cron, one.timezone, _state(one), next((_local(t, one) for t in one.next_times), None))
        for one in schedules
    )
    columns = ("name", "agent", "cron", "zone", "state", "next")
    print_items(schedules, as_json, columns, rows, empty="There are no schedules.")


@app.command()
def show(name: str, as_json: AsJson = False) -> None:
    """Show a schedule with its next due times."""
    with connect() as ports:
        _show(ports.get_schedule(name), as_json)


@app.command()
def history(name: str, limit: Limit = 20, as_json: AsJson = False) -> None:
    """Show what became of each due time, newest first."""
    with connect() as ports:
        schedule, ticks = ports.get_schedule(name), first(ports.list_schedule_history(name), limit)
    rows = (
        (_local(t.scheduled_for, schedule), t.run_status or t.status, t.run_id, _remark(t, schedule)) for t in ticks
    )
    print_items(ticks, as_json, ("due", "status", "run", "note"), rows, empty="It has not been due yet.")


@app.command()
def run(
    name: str, on_approval: OnApproval = None, detach: Detach = False, quiet: Quiet = False, as_json: RunAsJson = False
) -> None:
    """Start its run now, even if it is paused, and watch it."""
    with connect() as ports:
        follow(ports, ports.run_schedule(name), detach=detach, on_approval=on_approval, quiet=quiet, as_json=as_json)


@app.command()
def pause(name: str, as_json: AsJson = False) -> None:
    """Start no runs until it is resumed."""
    with connect() as ports:
        _show(ports.pause_schedule(name), as_json)


@app.command()
def resume(name: str, as_json: AsJson = False) -> None:
    """Go on from the next due time."""
    with connect() as ports:
        _show(ports.resume_schedule(name), as_json)


@app.command()
def delete(name: str, as_json: AsJson = False) -> None:
    """Delete a schedule and its history. Its runs stay."""
    with connect() as ports:
        ports.delete_schedule(name)
    print_result({"name": name, "deleted": True}, as_json, f"Deleted the schedule {name}.")


def _show(schedule: Schedule, as_json: bool) -> None:
    if as_json:
        return print_json(schedule)
    return print_fields(
        {
            "Schedule": schedule.name,
            "Agent": schedule.agent,
            "When": f"{schedule.description} in {schedule.timezone} ({schedule.cron})",
            "Jitter": f"up to {schedule.jitter_seconds} s" if schedule.jitter_seconds else None,
            "State": _state(schedule),
            "Refused": schedule.retrying and schedule.retrying.error.message,
            "Next": [_local(time, schedule) for time in schedule.next_times] or None,
            "Subject": schedule.subject,
            "Metadata": schedule.metadata or None,
            "Task": schedule.input,
        }
    )


def _state(schedule: Schedule) -> str:
    return "paused" if schedule.paused else "retrying" if schedule.retrying else "active"


def _local(time: datetime, schedule: Schedule) -> str:
    """In the schedule's zone, which is the one that its line is written in."""
    return f"{time.astimezone(ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S}".removesuffix(":00")


def _remark(tick: ScheduleTick, schedule: Schedule) -> str | None:
    if tick.error:
        return tick.error.message
    return f"makes up for the times since {_local(tick.missed_since, schedule)}" if tick.missed_since else None
