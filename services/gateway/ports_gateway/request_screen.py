"""What stands before the router."""

from http import HTTPStatus
from urllib.parse import unquote_to_bytes

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ports_common.errors import Refusal
from ports_common.problems import MEDIA_TYPE, problem_response
from ports_gateway.parameters import API_PREFIX
from ports_gateway.problems import too_large


class RequestScreen:
    """Refuses a URL that cannot be routed safely, and turns the body limiter's plain-text 413 into a problem."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if fault := _fault_in_url(scope):
            return await problem_response(Refusal("invalid_request", fault))(scope, receive, send)
        replaced = False

        async def send_screened(message: Message) -> None:
            nonlocal replaced
            if message.get("status") == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and not _is_problem(message):
                replaced = True
                await problem_response(too_large(scope))(scope, receive, send)
            elif not replaced:
                await send(message)

        return await self._app(scope, receive, send_screened)


def _fault_in_url(scope: Scope) -> str | None:
    if "\0" in scope["path"] or b"\0" in unquote_to_bytes(scope["query_string"]):
        return "The URL holds a NUL character (%00)."
    # Routing would take it for a separator. Only a subject, which ends its path, may hold one.
    if b"%2f" in scope["raw_path"].lower() and not scope["path"].startswith(f"{API_PREFIX}/subjects/"):
        return "An id or a name in a path cannot hold a slash (%2F)."
    return None


def _is_problem(start: Message) -> bool:
    return (b"content-type", MEDIA_TYPE.encode()) in start["headers"]
