"""The HTTP front: each request's key becomes a mount before the SDK sees the request."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from uuid import UUID

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from ports_common.auth.callers import Authenticator
from ports_common.base.errors import Refusal
from ports_common.database.pool import Database
from ports_common.service.bytes_in_flight import BytesInFlight
from ports_common.service.problems import problem_response
from ports_mcp.mounts import Mount, Mounts
from ports_mcp.server import MOUNT_KEY, create_server
from ports_mcp.settings import McpSettings

MAX_BODY_BYTES = 1024 * 1024
# Few, since a request stays parsed for as long as its tool runs, which can take 25 times its length.
REQUEST_BYTES = 10 * MAX_BODY_BYTES
REPLY_BYTES = 50 * 1024 * 1024
_PATH = re.compile(r"/api/mcp(?:/agents/(?P<slug>[\w.-]{1,64}))?/?", re.ASCII)


@asynccontextmanager
async def open_app(database: Database, mounts: Mounts, settings: McpSettings) -> AsyncIterator[ASGIApp]:
    authenticator = Authenticator(database, settings.requests_per_second)
    transport = StreamableHTTPSessionManager(
        create_server(),
        stateless=True,
        json_response=True,
        max_request_body_size=MAX_BODY_BYTES,
        # Any host name may lead here through an ingress. A page that rebinds one has no key, and fails on its Origin.
        security_settings=TransportSecuritySettings(
            validate_host=False, allowed_origins=list(settings.mcp_allowed_origins)
        ),
    )

    async def mount_for(scope: Scope) -> Mount:
        if not (path := _PATH.fullmatch(scope["path"])):
            raise Refusal("not_found", "MCP is served at /api/mcp and /api/mcp/agents/{slug}.")
        headers = Headers(scope=scope)
        caller = await authenticator.caller(headers.get("authorization"), headers.get("x-workspace-id"))
        caller.refuse_end_user("use MCP")
        return await mounts.of_agent(caller, path["slug"]) if path["slug"] else mounts.of_workspace(caller)

    async def workspace_of(scope: Scope) -> UUID:
        mount: Mount = scope[MOUNT_KEY]
        return mount.caller.workspace_id

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await transport.handle_request(scope, receive, send)

    bounded = BytesInFlight(workspace_of, request_bytes=REQUEST_BYTES, reply_bytes=REPLY_BYTES).around(handle)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            mount = await mount_for(scope)
        except Refusal as refusal:
            await problem_response(refusal)(scope, receive, send)
        else:
            await bounded({**scope, MOUNT_KEY: mount, MAX_BODY_SIZE_SCOPE_KEY: MAX_BODY_BYTES}, receive, send)

    async with transport.run():
        yield app
