"""Makes every error that leaves the gateway a problem, whichever layer it came from."""

from http import HTTPMethod, HTTPStatus

from asyncpg import ForeignKeyViolationError
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import MAX_BODY_SIZE_SCOPE_KEY
from starlette.requests import ClientDisconnect
from starlette.routing import Match
from starlette.types import Scope

from ports_common.base.errors import Refusal, describe_problems
from ports_common.base.text import MAX_JSON_DEPTH
from ports_common.service.problems import problem_response


def answer_with_problems(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, refusal: Refusal) -> Response:
        return problem_response(refusal)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem_response(Refusal("invalid_request", _describe_invalid(error)))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        allow = {"Allow": _methods_of(request)} if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED else None
        return problem_response(_refusal_for(request, error), allow)

    @app.exception_handler(ForeignKeyViolationError)
    async def overtaken(_: Request, __: ForeignKeyViolationError) -> Response:
        return problem_response(Refusal("not_found", "The workspace, or something that this names, was just deleted."))

    @app.exception_handler(ClientDisconnect)
    async def abandoned(_: Request, __: ClientDisconnect) -> Response:
        return problem_response(Refusal("invalid_request", "The connection closed before the body had arrived."))

    @app.exception_handler(Exception)
    async def failed(_: Request, __: Exception) -> Response:
        return problem_response(Refusal("internal", "Ports failed on this request. The gateway's log has the cause."))


def _describe_invalid(error: RequestValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "json_invalid" and first["loc"][0] == "body":
        return f"The body is not valid JSON: {first['ctx']['error']} at character {first['loc'][-1]}."
    if isinstance(error.body, bytes):
        return "Send the body as JSON, with `Content-Type: application/json`."
    # The first part of a place only says body, query, path or header.
    return describe_problems({**problem, "loc": problem["loc"][1:] or problem["loc"]} for problem in error.errors())


def _refusal_for(request: Request, error: HTTPException) -> Refusal:
    match error.status_code, error.__cause__:
        case HTTPStatus.NOT_FOUND, _:
            return Refusal("not_found", "There is no such route. /openapi.json lists them.")
        case HTTPStatus.METHOD_NOT_ALLOWED, _:
            return Refusal("method_not_allowed", f"This route does not take {request.method}.")
        case HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _:
            return too_large(request.scope)
        case _, Refusal() as refusal:
            return refusal
        case _, RecursionError():
            return Refusal("invalid_request", f"JSON may nest at most {MAX_JSON_DEPTH} levels deep.")
        case _, ValueError() as cause:
            return Refusal("invalid_request", f"The body cannot be read: {cause}")
    return Refusal("invalid_request", str(error.detail))


def _methods_of(request: Request) -> str:
    """Starlette names only those of the first route with this path."""
    scopes = ({**request.scope, "method": method} for method in HTTPMethod)
    routes = request.app.routes
    return ", ".join(scope["method"] for scope in scopes if any(r.matches(scope)[0] is Match.FULL for r in routes))


def too_large(scope: Scope) -> Refusal:
    return Refusal("too_large", f"The body of this request may be at most {scope.get(MAX_BODY_SIZE_SCOPE_KEY)} bytes.")
