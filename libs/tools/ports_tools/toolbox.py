"""The worker's way to tools: what a run's model is offered, and the tool behind each offer."""

import asyncio
import hashlib
import logging
import re
from collections.abc import AsyncIterator, Collection, Container, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from uuid import UUID

from pydantic import Field

from ports_common.agents.config import SERVER_SEPARATOR, AgentConfig, Area
from ports_common.base.egress import EgressGuard
from ports_common.base.errors import Refusal
from ports_common.base.secret_box import SecretBox
from ports_common.base.settings import OutboundSettings
from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject, dump_json
from ports_common.database.pool import Database
from ports_tools.declared import TOOL_NAME
from ports_tools.external.headers import headers_of
from ports_tools.external.lazy_client import LazyClient
from ports_tools.external.listings import ListedTool, Listings
from ports_tools.external.remote_tool import RemoteTool
from ports_tools.lock import allows, external_names, reachable_tools, suggest
from ports_tools.registry import Registry
from ports_tools.store import mcp_servers
from ports_tools.store.mcp_servers import McpServer
from ports_tools.tool import Tool, ToolError

log = logging.getLogger(__name__)

# The most that every provider takes in one request.
MAX_OFFERED_TOOLS = 128
MAX_OFFERED_BYTES = 1024 * 1024


class ToolOffer(Shape):
    """A tool as a run's model sees it. Offers are stored with the run, so a new field needs a default."""

    name: str
    """Legal for every provider, and unique in the run."""
    config_name: str
    """As `tools` and `requireApproval` spell it."""
    description: str
    input_schema: JsonObject
    area: Area
    requires_approval: bool = Field(default=False, alias="gated")
    """Its server lacks a tool that `requireApproval` names, and this could be that tool under another name."""


class Toolbox:
    def __init__(self, database: Database, registry: Registry, settings: OutboundSettings) -> None:
        self.secrets = SecretBox(settings)
        self.egress = EgressGuard(settings.egress_allow)
        self._database = database
        self._registry = registry
        self._client = LazyClient(self.secrets, self.egress)
        self._listings = Listings(self._client)
        self._offers = {
            name: ToolOffer(
                name=name,
                config_name=name,
                description=tool.description,
                input_schema=tool.input_schema,
                area=tool.area,
            )
            for name, tool in registry.tools.items()
        }

    async def offer(
        self, workspace_id: UUID, config: AgentConfig, lock: Collection[str] | None, seconds: float | None = None
    ) -> list[ToolOffer]:
        """The version's tools inside the lock. Raises ToolError when one of its MCP servers cannot be listed."""
        offers = [self._offers[tool.name] for tool in reachable_tools(self._registry, config, lock)]
        wanted = external_names(config) if allows(lock, Area.EXTERNAL) else {}
        if not wanted:
            return offers
        listed = await self._list_external(workspace_id, wanted, seconds)
        doubtful = {server for rule in _unmatched_rules(config, listed) for server in _servers_meant(rule, wanted)}
        offers += _name_for_providers(listed, doubtful)
        if len(offers) > MAX_OFFERED_TOOLS or len(dump_json(offers).encode()) > MAX_OFFERED_BYTES:
            raise ToolError(
                f"With those of {', '.join(wanted)} the agent has {len(offers)} tools, and a run takes at most"
                f" {MAX_OFFERED_TOOLS}, in {MAX_OFFERED_BYTES} bytes. Name fewer in `tools`."
            )
        return offers

    async def check_approval_rules(self, workspace_id: UUID, config: AgentConfig) -> None:
        """Refuse an entry of `requireApproval` that matches no tool of the servers behind `{server}__*`.

        Servers that cannot be asked now are let through, since `offer` fails closed on the same mistake.
        """
        if not _unmatched_rules(config, ()):
            return
        try:
            listed = await self._list_external(workspace_id, external_names(config))
        except ToolError:
            return
        for rule in _unmatched_rules(config, listed):
            advice = suggest(rule, listed) or "It would hold no call."
            raise Refusal("invalid_request", f"requireApproval: {rule!r} matches no tool. {advice}")

    async def bind(self, workspace_id: UUID, offers: Sequence[ToolOffer]) -> dict[str, Tool]:
        """The tools behind a run's offers as they are now, by `name`, less those that no longer exist."""
        names = {offer.config_name.partition(SERVER_SEPARATOR)[0] for offer in offers if offer.area is Area.EXTERNAL}
        servers = await self._servers(workspace_id, names) if names else {}
        faults = {name: self._fault_in_headers(workspace_id, server) for name, server in servers.items()}
        bound: dict[str, Tool] = {}
        for offer in offers:
            server, _, remote_name = offer.config_name.partition(SERVER_SEPARATOR)
            if offer.config_name in self._registry.tools:
                bound[offer.name] = self._registry.tools[offer.config_name]
            elif offer.area is Area.EXTERNAL and server in servers:
                bound[offer.name] = RemoteTool(
                    offer.name,
                    offer.description,
                    offer.input_schema,
                    remote_name,
                    servers[server],
                    await self._client.get(),
                    offer.requires_approval,
                    faults[server],
                )
        return bound

    async def close(self) -> None:
        await self._listings.close()
        await self._client.close()

    def _fault_in_headers(self, workspace_id: UUID, server: McpServer) -> str | None:
        try:
            headers_of(server, workspace_id, self.secrets)
        except ToolError as error:
            return str(error)
        return None

    async def _servers(self, workspace_id: UUID, names: Collection[str]) -> dict[str, McpServer]:
        async with self._database.workspace(workspace_id, read_only=True) as connection:
            return await mcp_servers.find_servers(connection, names)

    async def _list_external(
        self, workspace_id: UUID, wanted: Mapping[str, list[str]], seconds: float | None = None
    ) -> dict[str, ListedTool]:
        servers = await self._servers(workspace_id, wanted)
        if gone := [name for name in wanted if name not in servers]:
            raise ToolError(f"The MCP server {gone[0]} is no longer registered in this workspace.")
        listings = await asyncio.gather(*(self._listings.of(workspace_id, servers[name], seconds) for name in wanted))
        found: dict[str, ListedTool] = {}
        for (server, names), listing in zip(wanted.items(), listings, strict=True):
            # Sorted, because a server that shuffles its list would spoil the provider's prompt cache.
            for name in sorted(listing) if "*" in names else names:
                if name in listing:
                    found[server + SERVER_SEPARATOR + name] = listing[name]
                else:
                    log.warning("the MCP server %s has no tool %s, so the run goes without it", server, name)
        return found


@asynccontextmanager
async def open_toolbox(database: Database, registry: Registry, settings: OutboundSettings) -> AsyncIterator[Toolbox]:
    toolbox = Toolbox(database, registry, settings)
    try:
        yield toolbox
    finally:
        await toolbox.close()


def _unmatched_rules(config: AgentConfig, listed: Iterable[str]) -> list[str]:
    """The entries of `requireApproval` that cover nothing in `tools` as it is written, and none of `listed`."""
    names = (*config.allowed_tools, *listed)
    return [rule for rule in config.require_approval if not any(fnmatchcase(name, rule) for name in names)]


def _servers_meant(rule: str, servers: Collection[str]) -> Collection[str]:
    named = rule.partition(SERVER_SEPARATOR)[0]
    return [named] if named in servers else servers


def _name_for_providers(tools: Mapping[str, ListedTool], doubtful_servers: Container[str]) -> list[ToolOffer]:
    taken, offers = set(tools), []
    for config_name, tool in tools.items():
        name = config_name if TOOL_NAME.fullmatch(config_name) else _respell(config_name, taken)
        taken.add(name)
        offers.append(
            ToolOffer(
                name=name,
                config_name=config_name,
                description=tool.description,
                input_schema=tool.input_schema,
                area=Area.EXTERNAL,
                requires_approval=config_name.partition(SERVER_SEPARATOR)[0] in doubtful_servers,
            )
        )
    return offers


def _respell(config_name: str, taken: Container[str]) -> str:
    """MCP allows dots and long names, and providers do not. `__` stays, so no registry tool can have the result."""
    server, _, tool = (re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in config_name.partition(SERVER_SEPARATOR))
    name = f"{'_' if server[0].isdigit() else ''}{server}{SERVER_SEPARATOR}{tool}"
    while name in taken or not TOOL_NAME.fullmatch(name):
        name = f"{name[:55]}_{hashlib.sha256((config_name + name).encode()).hexdigest()[:8]}"
    return name
