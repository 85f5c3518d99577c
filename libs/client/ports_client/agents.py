"""The operations on agents and their versions."""

from collections.abc import Mapping
from typing import Any, Unpack

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.models import Agent, AgentVersion, Ceilings
from ports_client.options import AgentDefinitionOptions, ListAgentsQuery
from ports_client.shapes import Page


class AgentOperations:
    @operation
    def put_agent(
        self,
        slug: str,
        config: Mapping[str, Any],
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
        **options: Unpack[AgentDefinitionOptions],
    ) -> Call[Agent]:
        """Publish a version, unless the config is unchanged. `config` has the API's own camelCase names.

        An option that is None stays as it was. To lift the lock or a cap, PATCH it to null with `request`.
        """
        call = Call("PUT", path("agents", slug), as_(Agent), body=given(config=config, **options))
        return call.only_if(if_match, if_none_match)

    @operation
    def get_agent(self, slug: str, *, version: int | None = None) -> Call[Agent]:
        return Call("GET", path("agents", slug), as_(Agent), given(version=version))

    @operation
    def get_ceilings(self) -> Call[Ceilings]:
        """The most that a run gets, whatever its agent's budgets say."""
        return Call("GET", "/agents/-/ceilings", as_(Ceilings))

    @listing
    def list_agents(self, **filters: Unpack[ListAgentsQuery]) -> Call[Page[Agent]]:
        return Call("GET", "/agents", as_(Page[Agent]), given(**filters))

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
    def set_canary(
        self, slug: str, version: int | None, percent: float = 0, *, if_match: str | None = None
    ) -> Call[Agent]:
        """Give this version to a share of subjects. None ends the canary."""
        canary = version and {"version": version, "percent": percent}
        call = Call("PATCH", path("agents", slug), as_(Agent), body={"canary": canary}, repeatable=True)
        return call.only_if(if_match)

    @operation
    def archive_agent(self, slug: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("agents", slug), nothing).only_if(if_match)
