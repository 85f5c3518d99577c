"""The workspace's own MCP servers: what the API returns about them, and their operations."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from ports_client.binding import listing, operation
from ports_client.calls import Call, as_, given, nothing, path
from ports_client.shapes import Page, TaggedReply


class McpServer(TaggedReply):
    name: str
    url: str
    header_names: list[str]
    read_only_tools: list[str]
    idempotent_tools: list[str]
    timeout_seconds: float
    created_at: datetime
    updated_at: datetime


class McpServerOperations:
    @operation
    def put_mcp_server(
        self,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        read_only_tools: Sequence[str] = (),
        idempotent_tools: Sequence[str] = (),
        timeout_seconds: float | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Call[McpServer]:
        """Register a server or replace it. Without `headers` it keeps those that it has, unless the URL is new."""
        body = given(url=url, headers=headers, timeout_seconds=timeout_seconds)
        body |= given(read_only_tools=read_only_tools, idempotent_tools=idempotent_tools)
        return Call("PUT", path("mcp-servers", name), as_(McpServer), body=body).only_if(if_match, if_none_match)

    @operation
    def get_mcp_server(self, name: str) -> Call[McpServer]:
        return Call("GET", path("mcp-servers", name), as_(McpServer))

    @listing
    def list_mcp_servers(self) -> Call[Page[McpServer]]:
        return Call("GET", "/mcp-servers", as_(Page[McpServer]))

    @operation
    def delete_mcp_server(self, name: str, *, if_match: str | None = None) -> Call[None]:
        return Call("DELETE", path("mcp-servers", name), nothing).only_if(if_match)
