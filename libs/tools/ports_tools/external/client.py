"""Lists and calls the tools of workspaces' MCP servers, with one short session for each request."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from importlib.metadata import version
from typing import Any, TypeVar, cast
from uuid import UUID

import httpx2
from mcp import Client, ClientSession, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.inbound import find_invalid_x_mcp_header, mcp_param_headers, x_mcp_header_map
from pydantic import JsonValue

from ports_common.base.egress import EgressGuard
from ports_common.base.secret_box import SecretBox
from ports_common.base.text import JsonObject, clean_json, clean_text, shorten
from ports_tools.external.headers import headers_of
from ports_tools.external.intake import Clock, Intake
from ports_tools.external.results import output_of, text_of
from ports_tools.external.wire import MAX_REPLY_BYTES, Wire
from ports_tools.store.mcp_servers import McpServer
from ports_tools.tool import OutcomeUnknown, ToolError

Result = TypeVar("Result")

CONNECT_SECONDS = 5.0
HANDSHAKE_SECONDS = 15.0
LIST_SECONDS = 20.0
# For ending a session politely, which no caller waits for.
GOODBYE_SECONDS = 2.0
MAX_LISTED_TOOLS = 1000
MAX_ERROR_CHARACTERS = 4000
# A shorter header value is no secret, and hiding it would garble messages.
MIN_SECRET_CHARACTERS = 8
_IDENTITY = types.Implementation(name="ports", version=version("ports"))


class ExternalClient:
    def __init__(self, secrets: SecretBox, egress: EgressGuard) -> None:
        self._secrets = secrets
        self._egress = egress
        self._intake = Intake()
        self._sessions: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        if self._sessions:
            await asyncio.wait(self._sessions, timeout=GOODBYE_SECONDS)
        for session in self._sessions:
            session.cancel()
        await asyncio.gather(*self._sessions, return_exceptions=True)

    async def list_tools(self, workspace_id: UUID, server: McpServer) -> list[types.Tool]:
        async def read_pages(session: ClientSession) -> list[types.Tool]:
            page = await session.list_tools()
            tools = list(page.tools)
            while page.next_cursor and len(tools) <= MAX_LISTED_TOOLS:
                page = await session.list_tools(params=types.PaginatedRequestParams(cursor=page.next_cursor))
                tools += page.tools
            return tools

        wire, headers = self._wire(workspace_id), headers_of(server, workspace_id, self._secrets)
        try:
            tools = await self._in_session(server, headers, wire, LIST_SECONDS, read_pages)
        except Exception as error:
            reason = _reason(error, wire, headers)
            raise ToolError(f"The tools of the MCP server {server.name} cannot be listed: {reason}") from None
        if len(tools) > MAX_LISTED_TOOLS:
            raise ToolError(f"The MCP server {server.name} has more than {MAX_LISTED_TOOLS} tools.")
        return tools

    async def call_tool(
        self,
        workspace_id: UUID,
        server: McpServer,
        name: str,
        schema: JsonObject,
        arguments: JsonObject,
        meta: JsonObject,
    ) -> JsonValue:
        """Send the call at most once. Raises ToolError if it is known to have failed, and otherwise OutcomeUnknown."""

        async def call(session: ClientSession) -> object:
            # The session's own method, because the client's sends a call again when the server asks it to.
            return await session.call_tool(name, arguments, meta=cast(Any, meta), allow_input_required=True)

        wire, headers = self._wire(workspace_id), headers_of(server, workspace_id, self._secrets)
        if find_invalid_x_mcp_header(schema) is None:
            wire.call_headers = mcp_param_headers(x_mcp_header_map(schema), arguments)
        try:
            result = await self._in_session(server, headers, wire, server.timeout_seconds, call)
            if isinstance(result, types.CallToolResult) and not result.is_error:
                output: JsonValue = clean_json(output_of(result))
                return output
        except Exception as error:
            reason = _reason(error, wire, headers)
            if not wire.call_may_have_arrived:
                raise ToolError(f"The call was not sent to the MCP server {server.name}: {reason}") from None
            if wire.call_was_refused:
                raise ToolError(f"The MCP server {server.name} refused the call: {reason}") from None
            if isinstance(error, TimeoutError):
                raise OutcomeUnknown(f"The tool did not answer within {server.timeout_seconds:g} s.") from None
            raise OutcomeUnknown(f"The MCP server {server.name} may have received the call, but {reason}") from None
        if isinstance(result, types.CallToolResult):
            raise ToolError(_presentable(text_of(result), headers) or f"{name} failed and gave no reason.")
        raise ToolError(f"The MCP server {server.name} asked for more input, which a run cannot give.")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx2.create_ssl_context()

    def _wire(self, workspace_id: UUID) -> Wire:
        return Wire(self._egress, self._tls, self._intake, workspace_id)

    async def _in_session(
        self,
        server: McpServer,
        headers: Mapping[str, str],
        wire: Wire,
        seconds: float,
        use: Callable[[ClientSession], Awaitable[Result]],
    ) -> Result:
        """The session has a task of its own, so that neither a result nor a cancellation waits for it to close."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[Result] = loop.create_future()

        def fail(error: BaseException) -> None:
            if not outcome.done():
                outcome.set_exception(error)

        async def converse() -> None:
            http = httpx2.AsyncClient(
                transport=wire,
                headers={"User-Agent": f"ports/{_IDENTITY.version}", **headers, "Accept-Encoding": "identity"},
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                trust_env=False,
            )
            transport = streamable_http_client(
                server.url, http_client=http, max_sse_event_size=2 * MAX_REPLY_BYTES, keep_open_on_network_error=True
            )
            try:
                async with (
                    http,
                    Client(transport, client_info=_IDENTITY, cache=None, validate_tool_results=False) as peer,
                ):
                    handshake.cancel()
                    try:
                        result = await use(peer.session)
                    except Exception as error:
                        fail(error)
                    else:
                        if not outcome.done():
                            outcome.set_result(result)
            except Exception as error:
                fail(error)
            finally:
                fail(ConnectionError())

        handshake = loop.call_later(HANDSHAKE_SECONDS, fail, TimeoutError())
        wire.clock = Clock(seconds, lambda: fail(TimeoutError()))
        session = asyncio.create_task(converse())
        self._sessions.add(session)
        session.add_done_callback(self._sessions.discard)
        try:
            return await outcome
        except (asyncio.CancelledError, TimeoutError):
            session.cancel()
            raise
        finally:
            wire.abandoned = True
            wire.clock.end()
            handshake.cancel()
            goodbye = loop.call_later(GOODBYE_SECONDS, session.cancel)
            session.add_done_callback(lambda _: goodbye.cancel())


def _reason(error: Exception, wire: Wire, headers: Mapping[str, str]) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return "it did not answer in time."
    if said := wire.call_error:
        words = f"{said.message} ({wire.fault})" if wire.fault else said.message
        return _presentable(words if wire.call_was_refused else f"it reported error {said.code}: {words}", headers)
    if wire.fault:
        return f"{wire.fault}."
    if isinstance(error, MCPError):
        return _presentable(f"it gave no usable reply ({error}).", headers)
    return "its reply could not be read."


def _presentable(message: str, headers: Mapping[str, str]) -> str:
    """A server's own words, less any credential of ours that it quotes."""
    for value in headers.values():
        for secret in (value, value.rpartition(" ")[2]):
            if len(secret) >= MIN_SECRET_CHARACTERS:
                message = message.replace(secret, "[hidden]")
    return shorten(clean_text(message), MAX_ERROR_CHARACTERS)
