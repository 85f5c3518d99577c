"""The dependency that every route starts from: it checks the key, a scope and the query, and gives the backend."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, TypeVar
from uuid import UUID

from fastapi import Header, Request, Security
from fastapi.openapi.models import HTTPBearer
from fastapi.security import SecurityScopes
from fastapi.security.base import SecurityBase

from ports_common.auth.callers import Caller
from ports_common.auth.keys import KeyKind, Scope
from ports_common.database.pool import Connection
from ports_common.service.rpc import forwarded_metadata
from ports_gateway.backend import Backend, backend_of
from ports_gateway.in_flight import WORKSPACE_KEY
from ports_gateway.query_strings import check_query
from ports_gateway.run_services import CALL_SECONDS
from ports_protos.v1.streamer_pb2 import GetRunRequest, GetRunResponse

if TYPE_CHECKING:
    from ports_protos.v1.admission_pb2_grpc import AdmissionAsyncStub
    from ports_protos.v1.streamer_pb2_grpc import StreamerAsyncStub

Reply = TypeVar("Reply")

# Where a route's key leaves its actor in the ASGI scope.
ACTOR_KEY = "ports.actor"
_WORKSPACE_HEADER = Header(alias="X-Workspace-Id", description="For a user in several workspaces: the id of one.")


@dataclass(frozen=True)
class Access:
    caller: Caller
    backend: Backend
    authorization: str = field(repr=False)

    def transaction(self, *, read_only: bool = False) -> AbstractAsyncContextManager[Connection]:
        return self.backend.database.workspace(self.caller.workspace_id, read_only=read_only)

    @property
    def admission(self) -> "AdmissionAsyncStub":
        return self.backend.runs.admission

    @property
    def streamer(self) -> "StreamerAsyncStub":
        return self.backend.runs.streamer

    async def command(
        self, method: Callable[..., Awaitable[Reply]], request: object, timeout: float = CALL_SECONDS
    ) -> Reply:
        return await self.backend.runs.command(method, request, self.credentials, timeout)

    async def read(self, method: Callable[..., Awaitable[Reply]], request: object) -> Reply:
        return await self.backend.runs.read(method, request, self.credentials)

    async def get_run(self, run_id: UUID | str, wait_seconds: float = 0, *, steps: bool = False) -> GetRunResponse:
        request = GetRunRequest(run_id=str(run_id), include_steps=steps, wait_seconds=wait_seconds)
        return await self.backend.runs.get_run(request, self.credentials)

    @property
    def credentials(self) -> tuple[tuple[str, str], ...]:
        return forwarded_metadata(self.authorization, self.caller.workspace_id)


def forwarded_authorization(request: Request) -> str:
    """The header of an authenticated request, in the plain form that gRPC metadata allows."""
    return "Bearer " + request.headers["authorization"].split()[1]


class _WorkspaceKey(SecurityBase):
    model = HTTPBearer(description="A workspace key, a user's key or an end-user token.")
    scheme_name = "key"

    async def __call__(
        self,
        request: Request,
        required: SecurityScopes,
        x_workspace_id: Annotated[str | None, _WORKSPACE_HEADER] = None,
    ) -> Access:
        backend, authorization = backend_of(request), request.headers.get("authorization", "")
        caller = await backend.authenticator.caller(authorization, x_workspace_id)
        caller.require(*required.scopes)
        check_query(request)
        request.scope[WORKSPACE_KEY] = caller.workspace_id
        request.scope[ACTOR_KEY] = caller.actor
        return Access(caller, backend, forwarded_authorization(request))


class _OperatorKey(SecurityBase):
    model = HTTPBearer(description="An operator key.")
    scheme_name = "operatorKey"

    async def __call__(self, request: Request) -> Backend:
        backend = backend_of(request)
        request.scope[ACTOR_KEY] = await backend.authenticator.require_operator(request.headers.get("authorization"))
        check_query(request)
        request.scope[WORKSPACE_KEY] = KeyKind.OPERATOR
        return backend


workspace_key = _WorkspaceKey()

CanRun = Annotated[Access, Security(workspace_key, scopes=[Scope.AGENTS_RUN])]
CanReadRuns = Annotated[Access, Security(workspace_key, scopes=[Scope.RUNS_READ])]
CanReadKnowledge = Annotated[Access, Security(workspace_key, scopes=[Scope.KB_READ])]
CanWriteKnowledge = Annotated[Access, Security(workspace_key, scopes=[Scope.KB_WRITE])]
CanWriteAgents = Annotated[Access, Security(workspace_key, scopes=[Scope.AGENTS_WRITE])]
CanReadData = Annotated[Access, Security(workspace_key, scopes=[Scope.DATA_READ])]
CanReadReports = Annotated[Access, Security(workspace_key, scopes=[Scope.REPORTS_READ])]
IsAdmin = Annotated[Access, Security(workspace_key, scopes=[Scope.ADMIN])]
IsOperator = Annotated[Backend, Security(_OperatorKey())]
