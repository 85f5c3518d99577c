"""Schedules: what the API returns about them, and their operations."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import Field

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.shapes import Page, Reply, RunError, TaggedReply


class Retrying(Reply):
    scheduled_for: datetime
    attempts: int
    error: RunError
    next_attempt_at: datetime


class Schedule(TaggedReply):
    name: str
    agent: str
    input: str
    cron: str
    description: str
    timezone: str
    subject: str | None = None
    visible_to_subject: bool = False
    metadata: dict[str, str] = Field(default_factory=dict)
    jitter_seconds: int = 0
    paused: bool
    next_times: list[datetime]
    retrying: Retrying | None = None
    created_at: datetime
    updated_at: datetime


class ScheduleTick(Reply):
    scheduled_for: datetime
    status: str
    run_id: str | None = None
    run_status: str | None = None
    error: RunError | None = None
    attempts: int
    missed_since: datetime | None = None
    created_at: datetime


class ScheduleOperations:
    @operation
    def put_schedule(
        self,
        name: str,
        agent: str,
        input: str,
        *,
        cron: str,
        timezone: str | None = None,
        subject: str | None = None,
        visible_to_subject: bool | None = None,
        metadata: Mapping[str, str] | None = None,
        jitter_seconds: int | None = None,
        paused: bool | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Call[Schedule]:
        """Create or replace a schedule. `{{scheduledFor}}` in the input becomes each run's due time."""
        body = given(agent=agent, input=input, cron=cron, timezone=timezone, jitter_seconds=jitter_seconds)
        body |= given(subject=subject, visible_to_subject=visible_to_subject, metadata=metadata, paused=paused)
        return Call("PUT", path("schedules", name), as_(Schedule), body=body).only_if(if_match, if_none_match)

    @operation
    def get_schedule(self, name: str) -> Call[Schedule]:
        return Call("GET", path("schedules", name), as_(Schedule))

    @listing
    def list_schedules(self, *, agent: str | None = None) -> Call[Page[Schedule]]:
        return Call("GET", "/schedules", as_(Page[Schedule]), given(agent=agent))

    @listing
    def list_schedule_history(self, name: str) -> Call[Page[ScheduleTick]]:
        """What became of each due time, newest first."""
        return Call("GET", path("schedules", name, "history"), as_(Page[ScheduleTick]))

    @operation
    def pause_schedule(self, name: str, *, if_match: str | None = None) -> Call[Schedule]:
        call = Call("PATCH", path("schedules", name), as_(Schedule), body={"paused": True}, repeatable=True)
        return call.only_if(if_match)

    @operation
    def resume_schedule(self, name: str, *, if_match: str | None = None) -> Call[Schedule]:
        """It goes on from its next due time."""
        call = Call("PATCH", path("schedules", name), as_(Schedule), body={"paused": False}, repeatable=True)
        return call.only_if(if_match)

    @operation
    def delete_schedule(self, name: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("schedules", name), nothing).only_if(if_match)
