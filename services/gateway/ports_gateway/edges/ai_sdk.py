"""The AI SDK's UI message stream, for `useChat`. A chat is a thread, and an assistant's message is a run."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Path, Response
from pydantic import AliasChoices, Field, JsonValue, StrictBool

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject, dump_json
from ports_common.runs.citations import Citation
from ports_common.runs.requests import Answer, Label
from ports_common.runs.shapes import Run, Wait
from ports_common.runs.status import ACTIVE, RunStatus
from ports_gateway.edges.bodies import MAX_BODY_BYTES, inline_file, paragraphs, parse, read_json
from ports_gateway.edges.edge import ClientTool, Edge, OpenEdge, Subject, UserMessage, Verdict, tool_result
from ports_gateway.edges.reading import (
    Call,
    Calls,
    Event,
    Lost,
    Reading,
    Rest,
    Result,
    Retraction,
    Text,
    awaited,
    link_of,
    notice,
    question_of,
    summary,
)
from ports_gateway.edges.refs import call_ref, last_step_in, wait_ref
from ports_gateway.frames import json_event
from ports_gateway.parameters import API_PREFIX, PathName

router = APIRouter(prefix=API_PREFIX + "/agents/{slug}/ai-sdk", include_in_schema=False)


class _Approval(Shape):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class _Part(Shape):
    type: str
    text: str | None = None
    url: str | None = None
    filename: str | None = None
    media_type: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    provider_executed: bool | None = None
    approval: _Approval | None = None
    output: JsonValue = None
    error_text: str | None = None


class _Message(Shape):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[_Part]


class _Tool(Shape):
    description: str | None = None
    parameters: JsonValue = Field(default=None, validation_alias=AliasChoices("parameters", "inputSchema"))


class _Request(Shape):
    id: Label
    messages: list[_Message] = Field(min_length=1)
    trigger: str | None = None
    message_id: str | None = None
    # These two are not the SDK's own. A page adds them through `body`.
    context: JsonObject | None = None
    tools: dict[str, _Tool] | None = None


@router.post("", max_body_size=MAX_BODY_BYTES)
async def send_ai_sdk_messages(edge: OpenEdge, slug: PathName, subject: Subject = None) -> Response:
    edge.hold_stream()
    body = parse(_Request, await read_json(edge.request))
    # A decision may be on an earlier message than the last.
    message = next((m for m in body.messages if m.id == body.message_id and m.role == "assistant"), body.messages[-1])
    if message.role == "user":
        response = _stream(edge, await _start(edge, slug, subject, body, message), [])
    else:
        run = await edge.turn(slug, body.id, subject, _run_id_of(message))
        await edge.answer(run, dict(_replies_in(message)))
        response = _stream(edge, run, message.parts)
    await edge.forget_body()
    return response


@router.get("/{chatId:path}/stream")
async def resume_ai_sdk_stream(
    edge: OpenEdge,
    slug: PathName,
    chat_id: Annotated[str, Path(alias="chatId", min_length=1, max_length=255)],
    subject: Subject = None,
) -> Response:
    edge.hold_stream()
    run = await edge.latest_turn(slug, chat_id, subject)
    return _stream(edge, run, []) if run and run.status in ACTIVE else Response(status_code=204)


async def _start(edge: Edge, slug: str, subject: str | None, body: _Request, message: _Message) -> Run:
    said = UserMessage(
        paragraphs(part.text for part in message.parts if part.type == "text"),
        [inline_file(part.url or "", part.filename, part.media_type) for part in message.parts if part.type == "file"],
        [ClientTool(name, tool.description, tool.parameters) for name, tool in (body.tools or {}).items()],
        body.context,
    )
    run = await edge.start_turn(slug, body.id, subject, message.id, said)
    # `regenerate` is also how a page retries, so it starts a new turn only after one that gave no answer.
    tried = set()
    while body.trigger == "regenerate-message" and run.error and run.id not in tried:
        tried.add(run.id)
        run = await edge.start_turn(slug, body.id, subject, str(run.id), said)
    return run


def _run_id_of(message: _Message) -> UUID:
    try:
        return UUID(message.id)
    except ValueError:
        raise Refusal("invalid_request", "messages: the last must be a user's, or a reply that Ports gave") from None


def _replies_in(message: _Message) -> Iterator[tuple[str, Verdict | Answer]]:
    for part in message.parts:
        if part.state == "approval-responded" and part.approval and part.approval.approved is not None:
            yield part.approval.id, Verdict(approved=part.approval.approved, reason=part.approval.reason)
        elif part.state in ("output-available", "output-error") and part.tool_call_id and not part.provider_executed:
            error = (part.error_text or "") if part.state == "output-error" else None
            yield part.tool_call_id, tool_result(part.output, error)


def _stream(edge: Edge, run: Run, parts: Sequence[_Part]) -> Response:
    reading = Reading(run, last_step_in(run.id, (part.tool_call_id or "" for part in parts)))
    chunks = _Chunks(parts)
    response = edge.stream(reading, b"".join(chunks.opening(run)), chunks.of)
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response


def _chunk(kind: str, **fields: object) -> bytes:
    return json_event(dump_json({"type": kind, **fields}))


class _Chunks:
    """Adds to the parts that the client has. A step is one model call: its text, and then its tool calls."""

    def __init__(self, parts: Sequence[_Part]) -> None:
        calls = {part.tool_call_id: part for part in parts if part.tool_call_id}
        # By call: whether it has a result. That which a client's own tool gave is replaced by the stored one.
        self._calls = {
            call: bool(part.provider_executed) and (part.state or "").startswith("output-")
            for call, part in calls.items()
        }
        # The calls and approvals that the client has been handed, and has yet to answer.
        self._handed = {
            part.approval.id if part.approval and part.state == "approval-requested" else call
            for call, part in calls.items()
            if part.state == "approval-requested" or (part.state == "input-available" and not part.provider_executed)
        }
        marks = [part for part in parts if part.tool_call_id or part.type == "step-start"]
        # Whether the last step has no calls yet, so that resetting it takes back only text.
        self._drafting = bool(marks) and not marks[-1].tool_call_id
        self._text_id: str | None = None

    def opening(self, run: Run) -> Iterator[bytes]:
        yield _chunk("start", messageId=run.id, messageMetadata={"runId": run.id, "status": "running", "waits": []})
        if self._drafting:
            yield _chunk("reset-step")

    def of(self, event: Event) -> Iterator[bytes]:
        match event:
            case Text(index, text):
                yield from self._draft()
                yield from self._write(str(index), text)
            case Retraction():
                self._text_id = None
                yield _chunk("reset-step")
            case Calls(_, calls):
                yield from self._draft()
                yield from self._end_text()
                self._drafting = False
                yield from map(self._input, calls)
                yield _chunk("finish-step")
            case Result():
                yield from self._output(event)
            case Rest(run):
                yield from self._waiting(run) if run.status == RunStatus.SUSPENDED else self._ending(run)
                yield json_event("[DONE]")
            case Lost(refusal):
                yield _chunk("error", errorText=refusal.detail)

    def _draft(self) -> Iterator[bytes]:
        if not self._drafting:
            self._drafting = True
            yield _chunk("start-step")

    def _write(self, text_id: str, text: str) -> Iterator[bytes]:
        if self._text_id is None:
            self._text_id = text_id
            yield _chunk("text-start", id=text_id)
        yield _chunk("text-delta", id=self._text_id, delta=text)

    def _end_text(self) -> Iterator[bytes]:
        if self._text_id is not None:
            yield _chunk("text-end", id=self._text_id)
            self._text_id = None

    def _input(self, call: Call, *, by_client: bool = False) -> bytes:
        """The client runs any call that is not marked as run elsewhere, so its own are marked until they are due."""
        self._calls[call.ref] = False
        fields = {"toolCallId": call.ref, "toolName": call.name, "input": call.input}
        return _chunk("tool-input-available", **fields, providerExecuted=not by_client)

    def _output(self, result: Result) -> Iterator[bytes]:
        call = result.call
        if call.ref not in self._calls:
            yield self._input(call)
        if self._calls[call.ref]:
            return
        self._calls[call.ref] = True
        if result.status == "denied":
            yield _chunk("tool-output-denied", toolCallId=call.ref)
        elif result.error:
            yield _chunk("tool-output-error", toolCallId=call.ref, errorText=result.error, providerExecuted=True)
        else:
            yield _chunk("tool-output-available", toolCallId=call.ref, output=result.output, providerExecuted=True)

    def _waiting(self, run: Run) -> Iterator[bytes]:
        for wait in awaited(run):
            if not self._handed & {call_ref(run.id, wait), wait_ref(run.id, wait)}:
                yield from self._hand_over(run, wait)
        yield _chunk("finish", finishReason="tool-calls", messageMetadata=summary(run))

    def _hand_over(self, run: Run, wait: Wait) -> Iterator[bytes]:
        answerable = wait.can_answer and wait.kind != "event"
        call = Call(call_ref(run.id, wait), wait.tool_name, wait.input)
        yield self._input(call, by_client=answerable and wait.kind != "approval")
        if answerable and wait.kind == "approval":
            yield _chunk("tool-approval-request", approvalId=wait_ref(run.id, wait), toolCallId=call.ref)
        # A page that knows nothing of Ports shows text, and perhaps nothing else.
        if text := question_of(wait) if answerable else f"{notice(run, wait)}.":
            yield from self._write(str(wait.id), text)
            yield from self._end_text()

    def _ending(self, run: Run) -> Iterator[bytes]:
        if run.error:
            for call in [call for call, has_result in self._calls.items() if not has_result]:
                yield _chunk("tool-output-error", toolCallId=call, errorText=run.error.message, providerExecuted=True)
        # Even an empty one. A client whose last step holds answered calls would send them again and again.
        yield from self._draft()
        yield from self._end_text()
        yield from map(_source, run.citations)
        yield _chunk("finish-step")
        if run.error is None:
            reason = "length" if run.budget_exceeded else "stop"
            yield _chunk("finish", finishReason=reason, messageMetadata=summary(run))
            return
        yield _chunk("message-metadata", messageMetadata=summary(run))
        cancelled = run.status == RunStatus.CANCELLED
        yield _chunk("abort", reason=run.error.message) if cancelled else _chunk("error", errorText=run.error.message)


def _source(citation: Citation) -> bytes:
    fields = {"sourceId": str(citation.ref), "title": citation.title, "providerMetadata": {"ports": citation}}
    if url := link_of(citation):
        return _chunk("source-url", url=url, **fields)
    return _chunk("source-document", mediaType="text/plain", filename=citation.path or citation.title, **fields)
