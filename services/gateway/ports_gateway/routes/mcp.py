"""Passes MCP requests on to the mcp service, which checks the key again and answers in plain JSON."""

import time

import aiohttp
from fastapi import APIRouter, Request, Response

from ports_common.base.errors import Unavailable
from ports_gateway.backend import backend_of
from ports_gateway.in_flight import WORKSPACE_KEY
from ports_gateway.parameters import PathName

router = APIRouter(prefix="/api/mcp", include_in_schema=False)

METHODS = ["POST", "GET", "DELETE"]
# The mcp service holds each tool to its own deadline. This one is for a service that has frozen.
TIMEOUT = aiohttp.ClientTimeout(total=900, sock_connect=5)
# A kept-alive connection that turns out closed fails at once. A later failure may follow a paid model call.
ATTEMPTS = 3
RETRY_WITHIN_SECONDS = 0.5
_REQUEST_HEADERS = {"authorization", "x-workspace-id", "accept", "content-type", "origin", "traceparent", "tracestate"}
_RESPONSE_HEADERS = {"content-type", "allow", "retry-after", "www-authenticate", "cache-control"}


@router.api_route("", methods=METHODS)
@router.api_route("/", methods=METHODS)
async def workspace_mount(request: Request) -> Response:
    return await _forward(request, router.prefix)


@router.api_route("/agents/{slug}", methods=METHODS)
@router.api_route("/agents/{slug}/", methods=METHODS)
async def agent_mount(request: Request, slug: PathName) -> Response:
    return await _forward(request, f"{router.prefix}/agents/{slug}")


async def _forward(request: Request, path: str) -> Response:
    backend = backend_of(request)
    sent = request.headers
    caller = await backend.authenticator.caller(sent.get("authorization"), sent.get("x-workspace-id"))
    request.scope[WORKSPACE_KEY] = caller.workspace_id
    url, body, started = backend.settings.mcp_url.rstrip("/") + path, await request.body(), time.monotonic()
    headers = [(name, value) for name, value in sent.items() if _passes(name, _REQUEST_HEADERS)]
    for _ in range(ATTEMPTS):
        try:
            async with backend.http.request(
                request.method, url, data=body, headers=headers, allow_redirects=False, timeout=TIMEOUT
            ) as reply:
                passed = {name: value for name, value in reply.headers.items() if _passes(name, _RESPONSE_HEADERS)}
                return Response(await reply.read(), reply.status, passed)
        except (aiohttp.ClientError, TimeoutError):
            if time.monotonic() - started > RETRY_WITHIN_SECONDS:
                break
    raise Unavailable("The mcp service")


def _passes(header: str, allowed: set[str]) -> bool:
    return header.lower() in allowed or header.lower().startswith("mcp-")
