"""A2A 1.0 over JSON-RPC. A task is a run, and a context is a thread."""

from collections.abc import Iterator
from typing import Any, Literal, TypeVar
from uuid import UUID

from a2a import types as a2a
from a2a.utils import errors
from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from google.protobuf.message import Message
from pydantic import BaseModel, StrictInt

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject, dump_json
from ports_common.runs.requests import Answer, Label
from ports_common.runs.shapes import Run
from ports_common.runs.status import ACTIVE, IN_PROGRESS, RunStatus
from ports_common.service.problems import STATUS_BY_CODE
from ports_gateway.edges.a2a_tasks import JSON, STATES, Updates, task_of
from ports_gateway.edges.bodies import MAX_BODY_BYTES, inline_file, paragraphs, parse, read_json
from ports_gateway.edges.edge import Edge, OpenEdge, UserMessage, Verdict, digest, tool_result, visible_agent
from ports_gateway.edges.errors import RPC_ID_KEY, a2a_error, as_a2a
from ports_gateway.edges.reading import Event, Lost, Reading, awaited
from ports_gateway.edges.refs import wait_ref
from ports_gateway.frames import json_event
from ports_gateway.parameters import API_PREFIX, PathName
from ports_gateway.routes.agents import CanSeeAgents
from ports_gateway.uploads import Upload
from ports_protos.v1 import admission_pb2, streamer_pb2

Params = TypeVar("Params", bound=Message)

VERSION = "1.0"
CARD_PATH = "/.well-known/agent-card.json"
DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE = 50, 100
# How long CancelTask waits for a worker to stop, so that it can answer with the task as cancelled.
CANCEL_SECONDS = 3

router = APIRouter(prefix=API_PREFIX + "/agents/{slug}/a2a", include_in_schema=False)


class _Call(BaseModel):
    jsonrpc: Literal["2.0"]
    id: StrictInt | str | None = None
    method: str
    params: dict[str, Any] = {}


class _Options(BaseModel):
    """What a request's `metadata` may give."""

    subject: Label | None = None
    context: JsonObject | None = None


class _Context(Shape):
    context_id: Label


@router.get(CARD_PATH)
async def get_a2a_card(access: CanSeeAgents, slug: PathName, request: Request) -> Response:
    """It needs a key, since only that says which workspace's agent is meant."""
    agent = await visible_agent(access, slug)
    scheme = "https" if request.headers.get("x-forwarded-proto", "").startswith("https") else request.url.scheme
    url = str(request.url.replace(scheme=scheme)).removesuffix(CARD_PATH)
    description = agent.description or agent.name
    card = a2a.AgentCard(
        name=agent.name,
        description=description,
        version=str(agent.version),
        supported_interfaces=[a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=VERSION)],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"key": {"http_auth_security_scheme": {"scheme": "bearer"}}},  # type: ignore[dict-item]
        security_requirements=[a2a.SecurityRequirement(schemes={"key": a2a.StringList()})],
        default_input_modes=["text/plain", JSON, "application/pdf", "image/png", "image/jpeg", "image/webp"],
        default_output_modes=["text/plain", JSON],
        skills=[a2a.AgentSkill(id=slug, name=agent.name, description=description, tags=["agent"])],
    )
    return JSONResponse(MessageToDict(card), headers={"Cache-Control": "private, no-cache"})


@router.post("", max_body_size=MAX_BODY_BYTES)
@router.post("/", max_body_size=MAX_BODY_BYTES)
async def call_a2a_method(edge: OpenEdge, slug: PathName) -> Response:
    try:
        return await _Methods(edge, slug).call()
    except errors.A2AError as error:
        return JSONResponse(a2a_error(edge.request.scope.get(RPC_ID_KEY), error))


async def _read_call(request: Request) -> _Call:
    fault: type[errors.A2AError] = errors.JSONParseError
    try:
        value = await read_json(request)
        fault = errors.InvalidRequestError
        return parse(_Call, value)
    except Refusal as refusal:
        if refusal.code != "invalid_request":
            raise
        raise fault(refusal.detail) from None


def _params(call: _Call, kind: type[Params]) -> Params:
    """Takes them out of the call, which is kept for as long as the reply takes."""
    params, call.params = call.params, {}
    try:
        return ParseDict(params, kind(), ignore_unknown_fields=True)
    except ParseError as error:
        raise errors.InvalidParamsError(str(error)[:500]) from None
    except OverflowError:
        raise errors.InvalidParamsError("params: a number is too large for A2A, whose numbers are doubles") from None


class _Methods:
    def __init__(self, edge: Edge, agent: str) -> None:
        self._edge, self._agent = edge, agent

    async def call(self) -> Response:
        request = self._edge.request
        call = await _read_call(request)
        self._id = request.scope[RPC_ID_KEY] = call.id
        if request.headers.get("a2a-version", "").split(".")[0] != "1":
            raise errors.VersionNotSupportedError(f"This agent speaks A2A {VERSION}. Send `A2A-Version: {VERSION}`.")
        match call.method:
            case "SendMessage" | "SendStreamingMessage":
                self._edge.hold_stream()
                run, options = await self._send(_params(call, a2a.SendMessageRequest))
                await self._edge.forget_body()
                if call.method == "SendStreamingMessage":
                    return self._stream(run, with_history=_wants_history(options))
                if run.status in IN_PROGRESS and not options.return_immediately:
                    run = await self._edge.until_rest(Reading(run, run.step_count - 1, live=False))
                return self._reply(a2a.SendMessageResponse(task=task_of(run, with_history=_wants_history(options))))
            case "GetTask":
                wanted = _params(call, a2a.GetTaskRequest)
                return self._reply(task_of(await self._run(wanted.id), with_history=_wants_history(wanted)))
            case "ListTasks":
                return await self._list(_params(call, a2a.ListTasksRequest))
            case "CancelTask":
                return self._reply(task_of(await self._cancel(_params(call, a2a.CancelTaskRequest).id)))
            case "SubscribeToTask":
                self._edge.hold_stream()
                run = await self._run(_params(call, a2a.SubscribeToTaskRequest).id)
                if run.status not in ACTIVE:
                    raise errors.UnsupportedOperationError("This task has ended. Read it with GetTask.")
                return self._stream(run, with_history=True)
            case "GetExtendedAgentCard":
                raise errors.UnsupportedOperationError("This agent has no extended card.")
            case method if "PushNotificationConfig" in method:
                raise errors.PushNotificationNotSupportedError
        raise errors.MethodNotFoundError

    async def _run(self, task_id: str, wait_seconds: float = 0) -> Run:
        try:
            run_id = UUID(task_id)
        except ValueError:
            raise errors.TaskNotFoundError from None
        return await self._edge.run(self._agent, run_id, wait_seconds=wait_seconds)

    async def _send(self, request: a2a.SendMessageRequest) -> tuple[Run, a2a.SendMessageConfiguration]:
        message = request.message
        if not (message.message_id and message.parts):
            raise errors.InvalidParamsError("message: it needs a messageId and at least one part")
        if request.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        # A copy, since a part of a message keeps the whole in memory.
        options = a2a.SendMessageConfiguration.FromString(request.configuration.SerializeToString())
        if message.task_id:
            return await self._answer(message), options
        given = parse(_Options, _plain(request.metadata))
        texts = (dump_json(_plain(part.data)) if part.HasField("data") else part.text for part in message.parts)
        said = UserMessage(paragraphs(texts), list(_files_in(message)), context=given.context)
        context_id = message.context_id or str(UUID(digest(message.message_id, said.text)[:32]))
        parse(_Context, {"contextId": context_id})
        return await self._edge.start_turn(self._agent, context_id, given.subject, message.message_id, said), options

    async def _answer(self, message: a2a.Message) -> Run:
        run = await self._run(message.task_id)
        if message.context_id not in ("", run.thread_id or str(run.id)):
            raise errors.InvalidParamsError("message.contextId: this task belongs to another context")
        if run.status not in ACTIVE:
            raise errors.UnsupportedOperationError("This task has ended. Send the message with only its contextId.")
        await self._edge.answer(run, dict(_replies_in(message, run)))
        return await self._run(message.task_id)

    async def _cancel(self, task_id: str) -> Run:
        run, access = await self._run(task_id), self._edge.access
        if run.status in ACTIVE:
            await access.command(access.admission.CancelRun, admission_pb2.CancelRunRequest(run_id=str(run.id)))
            run = await self._run(task_id, CANCEL_SECONDS)
        if run.status not in ACTIVE and run.status != RunStatus.CANCELLED:
            raise errors.TaskNotCancelableError("This task has ended.")
        return run

    async def _list(self, wanted: a2a.ListTasksRequest) -> Response:
        size = wanted.page_size if wanted.HasField("page_size") else DEFAULT_PAGE_SIZE
        if not 1 <= size <= MAX_PAGE_SIZE:
            raise errors.InvalidParamsError(f"pageSize: must be from 1 to {MAX_PAGE_SIZE}")
        if wanted.HasField("status_timestamp_after"):
            raise errors.UnsupportedOperationError("statusTimestampAfter: tasks cannot be listed by that")
        statuses = [status for status, state in STATES.items() if wanted.status in (0, state)]
        request = streamer_pb2.ListRunsRequest(
            agent=self._agent,
            thread_id=wanted.context_id or None,
            status=statuses,
            limit=size,
            cursor=wanted.page_token,
        )
        access = self._edge.access
        page = await access.read(access.streamer.ListRuns, request) if statuses else streamer_pb2.ListRunsResponse()
        shown = {"with_history": _wants_history(wanted), "with_artifacts": wanted.include_artifacts}
        tasks = [MessageToDict(task_of(Run.of(run), **shown)) for run in page.items]
        listed = {"tasks": tasks, "nextPageToken": page.next_cursor, "pageSize": size, "totalSize": len(tasks)}
        return self._reply(listed)

    def _stream(self, run: Run, *, with_history: bool) -> Response:
        opening = self._event(a2a.StreamResponse(task=task_of(run, with_history=with_history)))
        if run.status not in IN_PROGRESS:
            return Response(opening, media_type="text/event-stream")
        updates = Updates(run)

        def translate(event: Event) -> Iterator[bytes]:
            if isinstance(event, Lost):
                error = as_a2a(STATUS_BY_CODE[event.refusal.code], event.refusal.code, event.refusal.detail)
                yield json_event(dump_json(a2a_error(self._id, error)))
            yield from map(self._event, updates.of(event))

        return self._edge.stream(Reading(run, run.step_count - 1), opening, translate)

    def _reply(self, result: object) -> Response:
        return Response(self._envelope(result), media_type=JSON)

    def _event(self, result: Message) -> bytes:
        return json_event(self._envelope(result))

    def _envelope(self, result: object) -> str:
        plain = MessageToDict(result) if isinstance(result, Message) else result
        return dump_json({"jsonrpc": "2.0", "id": self._id, "result": plain})


def _wants_history(request: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest) -> bool:
    return request.history_length > 0 or not request.HasField("history_length")


def _plain(value: Any) -> Any:
    """Protobuf has only doubles, so a client's 4 comes as 4.0, which a tool may not take for an id or a count."""
    if isinstance(value, Message):
        return _plain(MessageToDict(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _files_in(message: a2a.Message) -> Iterator[Upload]:
    for part in message.parts:
        if part.HasField("raw"):
            yield Upload(part.raw, part.filename, part.media_type, {})
        elif part.HasField("url"):
            yield inline_file(part.url, part.filename, part.media_type)


def _replies_in(message: a2a.Message, run: Run) -> Iterator[tuple[str, Verdict | Answer]]:
    """Words answer a question. Anything else names its wait, so that a repeated message cannot decide the next one."""
    waits = awaited(run)
    data = [_plain(part.data) for part in message.parts if part.HasField("data")]
    if named := {str(each["waitId"]): each for each in data if isinstance(each, dict) and "waitId" in each}:
        for wait in (wait for wait in waits if str(wait.id) in named):
            reply = named[str(wait.id)]
            answer = {name: reply[name] for name in ("output", "error") if name in reply}
            yield wait_ref(run.id, wait), parse(Verdict, reply) if wait.kind == "approval" else Answer.parse(answer)
        return
    question = next((wait for wait in waits if wait.kind == "question"), None)
    if not (question and (text := paragraphs(part.text for part in message.parts))):
        raise errors.InvalidParamsError(
            "This task has no question open. Decide an approval with a data part {waitId, approved}, answer any other"
            " wait with {waitId, output}, or start the next task with only the contextId."
        )
    yield wait_ref(run.id, question), tool_result(text)
