"""Agents and their versions: what the API returns about them, and their operations."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.shapes import Page, Reply, TaggedReply


class AgentVersion(Reply):
    version: int
    config_hash: str
    config: dict[str, Any]
    current: bool
    created_by: str
    created_at: datetime


class Agent(TaggedReply):
    slug: str
    name: str | None = None
    description: str | None = None
    capability_lock: list[str] | None = None
    max_active_runs: int | None = None
    max_active_runs_per_subject: int | None = None
    current_version: int | None = None
    latest_version: int | None = None
    # The version that `config` belongs to.
    version: int | None = None
    config_hash: str | None = None
    config: dict[str, Any] | None = None
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None = None


class AgentOperations:
    @operation
    def put_agent(
        self,
        slug: str,
        config: Mapping[str, Any],
        *,
        name: str | None = None,
        description: str | None = None,
        capability_lock: Sequence[str] | None = None,
        max_active_runs: int | None = None,
        max_active_runs_per_subject: int | None = None,
        activate: bool | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Call[Agent]:
        """Publish a version, unless the config is unchanged. `config` has the API's own camelCase names.

        An option that is None stays as it was. To lift the lock or a cap, PATCH it to null with `request`.
        """
        body = given(name=name, description=description, capability_lock=capability_lock, activate=activate)
        body |= given(max_active_runs=max_active_runs, max_active_runs_per_subject=max_active_runs_per_subject)
        call = Call("PUT", path("agents", slug), as_(Agent), body=body | {"config": config})
        return call.only_if(if_match, if_none_match)

    @operation
    def get_agent(self, slug: str) -> Call[Agent]:
        return Call("GET", path("agents", slug), as_(Agent))

    @listing
    def list_agents(self) -> Call[Page[Agent]]:
        return Call("GET", "/agents", as_(Page[Agent]))

    @listing
    def list_agent_versions(self, slug: str) -> Call[Page[AgentVersion]]:
        """Newest first."""
        return Call("GET", path("agents", slug, "versions"), as_(Page[AgentVersion]))

    @operation
    def promote_agent(self, slug: str, version: int, *, if_match: str | None = None) -> Call[Agent]:
        """Make this version the one that new runs get. An earlier one rolls back."""
        call = Call("PATCH", path("agents", slug), as_(Agent), body={"currentVersion": version}, repeatable=True)
        return call.only_if(if_match)

    @operation
    def archive_agent(self, slug: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("agents", slug), nothing).only_if(if_match)
