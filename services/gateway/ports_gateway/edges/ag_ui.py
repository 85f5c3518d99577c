"""AG-UI. One of its runs lasts until the Ports run ends or somebody must act, and the next one carries that on."""

from collections.abc import Iterator

from ag_ui import core as ag
from fastapi import APIRouter, Response
from pydantic import JsonValue

from ports_common.base.errors import Refusal
from ports_common.base.text import JsonObject, dump_json
from ports_common.runs.requests import Answer, Label
from ports_common.runs.shapes import Run, Wait
from ports_common.runs.status import RunStatus
from ports_gateway.edges.bodies import (
    MAX_BODY_BYTES,
    as_text,
    from_base64,
    inline_file,
    not_inline,
    paragraphs,
    parse,
    read_json,
    result_from,
)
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
    notice,
    question_of,
    summary,
)
from ports_gateway.edges.refs import call_ref, last_run_in, last_step_in, ref, wait_ref
from ports_gateway.frames import json_event
from ports_gateway.parameters import API_PREFIX, PathName
from ports_gateway.uploads import Upload

# Text is taken back by a snapshot of all messages, so a stream keeps its own. Past this it holds text back instead.
MAX_KEPT_CHARACTERS = 256_000
DECLINED = "The user chose not to answer."
_REASONS = {"approval": "tool_call", "question": "input_required"}

router = APIRouter(prefix=API_PREFIX + "/agents/{slug}/ag-ui", include_in_schema=False)


class _Request(ag.RunAgentInput):
    thread_id: Label


@router.post("", max_body_size=MAX_BODY_BYTES)
async def run_ag_ui_agent(edge: OpenEdge, slug: PathName, subject: Subject = None) -> Response:
    edge.hold_stream()
    body = parse(_Request, await read_json(edge.request))
    users = [(place, message) for place, message in enumerate(body.messages) if isinstance(message, ag.UserMessage)]
    place, said = users[-1] if users else (-1, None)
    since = body.messages[place + 1 :]
    interrupted = last_run_in(entry.interrupt_id for entry in body.resume or ())
    run_id = last_run_in(_refs_in(since))
    if interrupted and not run_id and interrupted != last_run_in(_refs_in(body.messages)):
        run_id = interrupted  # from a client that does not send the replies back
    if interrupted and interrupted != run_id:  # the user has written again, and the client closes the earlier turn
        await _answer(edge, await edge.turn(slug, body.thread_id, subject, interrupted), body, [])
    if run_id:
        run = await edge.turn(slug, body.thread_id, subject, run_id)
        await _answer(edge, run, body, since)
    elif said:
        run = await edge.start_turn(slug, body.thread_id, subject, said.id, _user_message(body, said))
    else:
        raise Refusal("invalid_request", "messages: there is no user's message, and no run to carry on")
    reading = Reading(run, last_step_in(run.id, _refs_in(since)))
    events = _Events(body, since, reading)
    return edge.stream(reading, b"".join(events.opening()), events.of)


def _refs_in(messages: list[ag.Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, ag.AssistantMessage):
            yield message.id
            yield from (call.id for call in message.tool_calls or ())


def _results_in(messages: list[ag.Message]) -> dict[str, ag.ToolMessage]:
    return {message.tool_call_id: message for message in messages if isinstance(message, ag.ToolMessage)}


def _text_of(message: ag.UserMessage | ag.ToolMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return paragraphs(part.text for part in message.content if isinstance(part, ag.TextPart))


def _user_message(body: ag.RunAgentInput, message: ag.UserMessage) -> UserMessage:
    files = []
    for part in () if isinstance(message.content, str) else message.content:
        if not isinstance(part, ag.TextPart):
            name = str(part.metadata.get("filename") or "") if isinstance(part.metadata, dict) else ""
            if isinstance(part.source, ag.FileSource):
                raise not_inline()
            if isinstance(part.source, ag.DataSource):
                files.append(Upload(from_base64(part.source.value), name, part.source.mime_type, {}))
            else:
                files.append(inline_file(part.source.value, name, part.source.mime_type))
    context: JsonObject = {"context": [entry.model_dump() for entry in body.context]} if body.context else {}
    tools = [ClientTool(tool.name, tool.description, tool.parameters) for tool in body.tools or ()]
    return UserMessage(_text_of(message), files, tools, context | ({"state": body.state} if body.state else {}))


async def _answer(edge: Edge, run: Run, body: ag.RunAgentInput, since: list[ag.Message]) -> None:
    entries = {entry.interrupt_id: entry for entry in body.resume or ()}
    results = _results_in(since)
    replies: dict[str, Verdict | Answer] = {}
    for wait in awaited(run):
        if entry := entries.get(wait_ref(run.id, wait)):
            # A client must answer every interrupt. Cancelling one that is not its to answer leaves that open.
            if entry.status == "resolved" or wait.can_answer:
                replies[entry.interrupt_id] = _reply(wait, entry)
        elif result := results.get(call_ref(run.id, wait)):
            replies[result.tool_call_id] = tool_result(result_from(_text_of(result)), result.error)
    await edge.answer(run, replies)


def _reply(wait: Wait, entry: ag.ResumeEntry) -> Verdict | Answer:
    resolved = entry.status == "resolved"
    if wait.kind != "approval":
        return tool_result(entry.payload, None if resolved else DECLINED)
    payload = entry.payload if isinstance(entry.payload, dict) else {"approved": entry.payload}
    return parse(Verdict, payload) if resolved else Verdict(approved=False)


def _event(event: ag.BaseEvent) -> bytes:
    return json_event(event.model_dump_json(by_alias=True))


class _Events:
    """Adds to the messages that the client has."""

    def __init__(self, body: ag.RunAgentInput, since: list[ag.Message], reading: Reading) -> None:
        self._thread_id, self._run_id, self._reading = body.thread_id, body.run_id, reading
        # Text of this run with no call after it is a draft or the answer, and will be sent again.
        self._stale = {
            message.id
            for message in since
            if isinstance(message, ag.AssistantMessage)
            and not message.tool_calls
            and last_run_in([message.id]) == reading.run_id
        }
        self._messages = {message.id: message for message in body.messages if message.id not in self._stale}
        self._calls = set(_refs_in(since))
        self._results = _results_in(since)
        self._kept = 0
        self._text_id: str | None = None
        self._text = ""

    def opening(self) -> Iterator[bytes]:
        metadata = {"runId": str(self._reading.run_id)}
        yield _event(
            ag.RunStartedEvent(
                thread_id=self._thread_id, run_id=self._run_id, protocol_version=ag.PROTOCOL_VERSION, metadata=metadata
            )
        )
        if self._stale:
            yield self._snapshot()

    def of(self, event: Event) -> Iterator[bytes]:
        match event:
            case Text(index, text):
                if self._text_id is None:
                    self._text_id = ref(self._reading.run_id, str(index))
                    yield _event(ag.TextMessageStartEvent(message_id=self._text_id, role="assistant"))
                self._text += text
                yield _event(ag.TextMessageContentEvent(message_id=self._text_id, delta=text))
            case Retraction():
                yield from self._end_text()
                yield self._snapshot()
            case Calls(index, calls):
                yield from self._announce(self._text_id or ref(self._reading.run_id, str(index)), calls)
            case Result():
                yield from self._result(event)
            case Rest(run):
                yield from self._closing(run)
            case Lost(refusal):
                yield _event(ag.RunErrorEvent(message=refusal.detail, code=refusal.code))

    def _snapshot(self) -> bytes:
        return _event(ag.MessagesSnapshotEvent(messages=list(self._messages.values())))

    def _keep(self, message: ag.Message) -> None:
        self._kept += len(message.model_dump_json())
        if self._kept > MAX_KEPT_CHARACTERS:
            self._reading.live = False
            self._messages.clear()
        else:
            self._messages[message.id] = message

    def _end_text(self, metadata: JsonObject | None = None) -> Iterator[bytes]:
        if self._text_id is not None:
            yield _event(ag.TextMessageEndEvent(message_id=self._text_id, metadata=metadata))
        self._text_id, self._text = None, ""

    def _announce(self, message_id: str, calls: tuple[Call, ...]) -> Iterator[bytes]:
        made = [
            ag.ToolCall(id=call.ref, function=ag.FunctionCall(name=call.name, arguments=dump_json(call.input or {})))
            for call in calls
        ]
        self._keep(ag.AssistantMessage(id=message_id, content=self._text or None, tool_calls=made))
        self._calls.update(call.ref for call in calls)
        yield from self._end_text()
        for call in made:
            name = call.function.name
            yield _event(ag.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=name, parent_message_id=message_id))
            yield _event(ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.function.arguments))
            yield _event(ag.ToolCallEndEvent(tool_call_id=call.id))

    def _result(self, result: Result) -> Iterator[bytes]:
        """One that the client has is sent only if it differs from the stored one, which then takes its place."""
        call = result.call.ref
        output: JsonValue = {"error": result.error} if result.error else result.output
        held = self._results.pop(call, None)
        if held and output in (None, held.content, result_from(_text_of(held))):
            return
        message = ag.ToolMessage(id=held.id if held else f"{call}_result", tool_call_id=call, content=as_text(output))
        self._keep(message)
        yield _event(ag.ToolCallResultEvent(message_id=message.id, tool_call_id=call, content=message.content))

    def _closing(self, run: Run) -> Iterator[bytes]:
        told, given, made = summary(run), self._reading.tokens_in, self._reading.tokens_out
        usage = [ag.TokenUsage(model=run.model, input_tokens=given, output_tokens=made, total_tokens=given + made)]
        yield from self._end_text({"runId": told["runId"], "citations": told["citations"]})
        if run.error and run.status != RunStatus.CANCELLED:
            yield _event(ag.RunErrorEvent(message=run.error.message, code=run.error.code, usage=usage, metadata=told))
            return
        waits = awaited(run)
        for wait in waits:
            if (call := call_ref(run.id, wait)) not in self._calls:
                yield from self._announce(f"{call}_call", (Call(call, wait.tool_name, wait.input),))
        outcome: ag.RunFinishedOutcome
        if run.error:
            outcome = ag.RunFinishedCancelledOutcome()
        elif interrupts := [_interrupt(run, w) for w in waits if w.kind != "tool_result" or not w.can_answer]:
            outcome = ag.RunFinishedInterruptOutcome(interrupts=interrupts)
        else:
            outcome = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=[call_ref(run.id, w) for w in waits] or None)
        ids = {"thread_id": self._thread_id, "run_id": self._run_id}
        yield _event(ag.RunFinishedEvent(**ids, outcome=outcome, result=run.output, usage=usage, metadata=told))


def _interrupt(run: Run, wait: Wait) -> ag.Interrupt:
    return ag.Interrupt(
        id=wait_ref(run.id, wait),
        reason=_REASONS.get(wait.kind, f"ports:{wait.kind}") if wait.can_answer else "ports:waiting",
        message=question_of(wait) or f"{notice(run, wait)}.",
        tool_call_id=call_ref(run.id, wait),
        response_schema=Verdict.model_json_schema() if wait.kind == "approval" and wait.can_answer else None,
        expires_at=wait.expires_at.isoformat() if wait.expires_at else None,
        metadata=wait.model_dump(mode="json"),
    )
