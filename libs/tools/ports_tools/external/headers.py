"""Opens the headers that a workspace stored for its MCP server."""

from uuid import UUID

from ports_common.base.secret_box import SecretBox, UnreadableSecret
from ports_common.base.text import load_json
from ports_tools.store.mcp_servers import McpServer
from ports_tools.tool import ToolError


def headers_of(server: McpServer, workspace_id: UUID, secrets: SecretBox) -> dict[str, str]:
    if server.sealed_headers is None:
        return {}
    try:
        return dict(load_json(secrets.unseal(workspace_id, server.sealed_headers)))
    except UnreadableSecret as refusal:
        raise ToolError(f"The headers of the MCP server {server.name} cannot be used. {refusal}") from None
