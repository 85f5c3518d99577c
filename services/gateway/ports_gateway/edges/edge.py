"""One request to an agent in another protocol: starting a turn, answering its waits, and following it."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass
from typing import Annotated, TypeAlias
from uuid import UUID, uuid4

from fastapi import Depends, Query, Request
from pydantic import JsonValue, StrictBool

from ports_common.auth.keys import Scope
from ports_common.base.errors import Refusal
from ports_common.base.shapes import Shape
from ports_common.base.text import JsonObject, dump_json
from ports_common.base.wire import to_message
from ports_common.runs.files import MAX_RUN_FILES
from ports_common.runs.requests import MAX_INPUT_CHARACTERS, Answer, Decision, Label, NewRun
from ports_common.runs.shapes import Run, Wait
from ports_common.runs.status import ACTIVE, RunStatus
from ports_common.runs.views import no_such_run
from ports_common.service.bytes_in_flight import REQUEST_ROOM_KEY
from ports_gateway.access import Access, CanReadRuns
from ports_gateway.agent_shapes import Agent
from ports_gateway.edges.reading import Event, Lost, Reading, Rest, awaited
from ports_gateway.edges.refs import call_ref, wait_ref
from ports_gateway.event_stream import EventStream
from ports_gateway.frames import ErrorFrame, FinalFrame, Frame, SuspendedFrame, WaitingFrame, frame_of
from ports_gateway.routes.files import store_upload
from ports_gateway.store import agents
from ports_gateway.uploads import Upload
from ports_protos.v1 import admission_pb2, streamer_pb2

Subject = Annotated[Label | None, Query()]
Closing: TypeAlias = SuspendedFrame | WaitingFrame | FinalFrame | ErrorFrame

ONLY_FILES = "See the attached files."


@dataclass(frozen=True)
class ClientTool:
    name: str
    description: str | None
    parameters: JsonValue


@dataclass(frozen=True)
class UserMessage:
    text: str
    files: Sequence[Upload] = ()
    tools: Sequence[ClientTool] = ()
    context: JsonObject | None = None


class Verdict(Shape):
    """On an approval. AG-UI's payload, which the AI SDK's approvals and this A2A's fit too."""

    approved: StrictBool
    reason: str | None = None
    edited_args: JsonObject | None = None


def tool_result(output: JsonValue, error: str | None = None) -> Answer:
    return Answer.parse({"output": output} if error is None else {"error": error.strip() or "The call failed."})


def digest(*parts: object) -> str:
    return hashlib.sha256(dump_json(parts).encode()).hexdigest()


async def visible_agent(access: Access, slug: str) -> Agent:
    """With its config, which is not for an end user to see."""
    if (token := access.caller.end_user) and slug not in token.agents:
        raise agents.no_such_agent(slug)
    async with access.transaction(read_only=True) as connection:
        return await agents.read_agent(connection, slug)


class Edge:
    def __init__(self, request: Request, access: Access, held: AsyncExitStack) -> None:
        self.request, self.access, self._held = request, access, held

    def hold_stream(self) -> None:
        """Before any command, so that a request which is refused for its streams changes nothing."""
        self._held.enter_context(self.access.backend.streams.hold(self.access.caller))

    async def forget_body(self) -> None:
        if room := self.request.scope.get(REQUEST_ROOM_KEY):
            await room.give_back()

    async def run(self, agent: str, run_id: UUID, wait_seconds: float = 0) -> Run:
        run = await self._read(run_id, wait_seconds)
        if run.agent != agent:
            raise no_such_run(run_id)
        return run

    async def turn(self, agent: str, thread_id: str, subject: str | None, run_id: UUID) -> Run:
        run = await self.run(agent, run_id)
        if subject not in (None, run.subject):
            raise no_such_run(run_id)
        if run.thread_id != thread_id:
            raise Refusal("not_found", f"This thread has no run {run_id}.")
        return run

    async def _read(self, run_id: UUID, wait_seconds: float = 0) -> Run:
        return Run.of((await self.access.get_run(run_id, wait_seconds)).run)

    async def latest_turn(self, agent: str, thread_id: str, subject: str | None) -> Run | None:
        request = streamer_pb2.GetThreadRequest(
            agent=agent, thread_id=thread_id, subject=subject, newest_first=True, limit=1
        )
        try:
            thread = await self.access.read(self.access.streamer.GetThread, request)
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
            return None
        return Run.of(thread.items[0].run) if thread.items else None

    async def start_turn(
        self, agent: str, thread_id: str, subject: str | None, message_id: str, message: UserMessage
    ) -> Run:
        """The message is the idempotency key, so sending it again gives the run that it started."""
        key = digest(agent, thread_id, subject, message_id, message.text)
        try:
            return await self.start(agent, message, key, thread_id=thread_id, subject=subject, deltas=True)
        except Refusal as refusal:
            # A page's context and tools can change between a message and its retry.
            if refusal.code == "idempotency_key_reused":
                latest = await self.latest_turn(agent, thread_id, subject)
                if latest and latest.input == _task_of(message):
                    return latest
            raise

    async def start(self, agent: str, message: UserMessage, key: str, **fields: object) -> Run:
        """`fields` are those of a NewRun."""
        self.access.caller.require(Scope.AGENTS_RUN)
        given = {"input": _task_of(message), "context": message.context or None, "on_busy": "enqueue"}
        new = NewRun.parse(given | fields | {"tools": await self._run_tools(agent, message.tools)})
        attachments = await self._store(message.files, new.subject, key)
        request = to_message(
            admission_pb2.CreateRunRequest,
            new,
            agent=agent,
            idempotency_key=key,
            tools=new.tools or None,
            attachments=attachments,
        )
        return Run.of(await self.access.command(self.access.admission.CreateRun, request))

    async def _run_tools(self, agent: str, tools: Sequence[ClientTool]) -> list[JsonObject]:
        """A client names all its tools. For those that the agent leaves to its user, the agent's description holds."""
        if not tools:
            return []
        config = (await visible_agent(self.access, agent)).config
        declared = {tool.name for tool in config.caller_tools if tool.run_by == "user"} if config else set()
        return [
            {"name": tool.name, "description": tool.description or "", "inputSchema": tool.parameters or {}}
            for tool in tools
            if tool.name not in declared
        ]

    async def _store(self, files: Sequence[Upload], subject: str | None, key: str) -> list[UUID]:
        """A repeat of a request gives its files the same ids, or its key would belong to a different request."""
        if len(files) > MAX_RUN_FILES:
            raise Refusal("invalid_request", f"A message may have {MAX_RUN_FILES} files.")
        caller, ids = self.access.caller, []
        owner = caller.end_user.subject if caller.end_user else None
        for place, file in enumerate(files):
            named = digest(key, owner, subject, place, file.name, hashlib.sha256(file.data).hexdigest())
            ids.append((await store_upload(self.access, file, subject, UUID(named[:32]) if key else uuid4())).id)
        return ids

    async def answer(self, run: Run, replies: Mapping[str, Verdict | Answer]) -> None:
        """By the ref of a wait or, for an answer, of its call.

        Clients send their whole history each time. Whatever in it names no open wait is old or made up, and is ignored.
        """
        given = [
            (wait, replies.get(wait_ref(run.id, wait)) or _result_for(run, wait, replies)) for wait in awaited(run)
        ]
        commands = [_command(run, wait, reply) for wait, reply in given if reply]
        admission = self.access.admission
        for command in commands:
            deciding = isinstance(command, admission_pb2.ResolveApprovalRequest)
            try:
                await self.access.command(admission.ResolveApproval if deciding else admission.AnswerWait, command)
            except Refusal as refusal:
                # It has closed just now. The run's frames say how.
                if refusal.code != ("not_found" if deciding else "invalid_state"):
                    raise

    def stream(self, reading: Reading, opening: bytes, translate: Callable[[Event], Iterable[bytes]]) -> EventStream:
        async def events() -> AsyncGenerator[bytes]:
            yield opening
            async with aclosing(self._follow(reading)) as batches:
                async for batch in batches:
                    yield b"".join(piece for event in batch for piece in translate(event))
                    batch.clear()  # or else every open stream would keep its last one

        translated = events()
        self._held.push_async_callback(translated.aclose)
        return EventStream(translated)

    async def until_rest(self, reading: Reading) -> Run:
        """For a reply that is not a stream. A client that has left is not waited for."""

        async def follow() -> Run:
            async with aclosing(self._follow(reading)) as batches:
                async for batch in batches:
                    match batch:
                        case [*_, Rest(run)]:
                            return run
                        case [*_, Lost(refusal)]:
                            raise refusal
            raise AssertionError("a reading ends with Rest or Lost")

        following, gone = asyncio.create_task(follow()), asyncio.ensure_future(self.request.receive())
        try:
            await asyncio.wait([following, gone], return_when=asyncio.FIRST_COMPLETED)
            if following.done():
                return following.result()
            raise Refusal("invalid_request", "The connection closed before the run had ended.")
        finally:
            following.cancel()
            gone.cancel()

    async def _follow(self, reading: Reading) -> AsyncGenerator[list[Event]]:
        """The events of each frame. An empty batch is sent too, since that waits until a large one has left."""
        backend, credentials = self.access.backend, self.access.credentials
        room = backend.in_flight.reply_room(self.access.caller.workspace_id)
        try:
            while True:
                request = streamer_pb2.StreamRunRequest(run_id=str(reading.run_id), after=reading.after)
                closed = rested = False
                frames = backend.runs.stream(request, credentials, room, streamer_pb2.Frame.SerializeToString)
                async with aclosing(frames):
                    async for data in frames:
                        frame = frame_of(streamer_pb2.Frame.FromString(data))
                        batch = list(reading.read(frame)) if frame else []
                        if isinstance(frame, Closing):
                            closed = True
                            if rest := await self._rest_at(reading, frame):
                                rested, batch = True, list(reading.close(rest))
                        del data, frame
                        yield batch
                if rested:
                    return
                if not closed:
                    raise Refusal("unavailable", "Connect again to read the rest.")
        except Refusal as refusal:
            lost = Refusal(refusal.code, f"The stream of run {reading.run_id} broke off. {refusal.detail}")
            yield list(reading.close(Lost(lost)))
        finally:
            await room.give_back()

    async def _rest_at(self, reading: Reading, frame: Frame) -> Rest | None:
        """A closing frame lacks a run's other approvals and its usage. None if the run has moved on since."""
        run = await self._read(reading.run_id)
        match frame:
            case SuspendedFrame():
                announced = {frame.approval_id}
            case WaitingFrame():
                announced = {wait.id for wait in frame.waits}
            case _:
                return None if run.status in ACTIVE else Rest(run)
        return Rest(run) if run.status == RunStatus.SUSPENDED and announced <= {w.id for w in run.waits} else None


def _task_of(message: UserMessage) -> str:
    if len(message.text) > MAX_INPUT_CHARACTERS:
        raise Refusal("invalid_request", f"The user's message may have {MAX_INPUT_CHARACTERS:,} characters.")
    if not (message.text.strip() or message.files):
        raise Refusal("invalid_request", "The user's message has no text and no file.")
    return message.text if message.text.strip() else ONLY_FILES


def _result_for(run: Run, wait: Wait, replies: Mapping[str, Verdict | Answer]) -> Verdict | Answer | None:
    """A result stands for neither an approval nor an event, though their calls have ids too."""
    return replies.get(call_ref(run.id, wait)) if wait.kind in ("question", "tool_result") else None


def _command(
    run: Run, wait: Wait, reply: Verdict | Answer
) -> admission_pb2.ResolveApprovalRequest | admission_pb2.AnswerWaitRequest:
    if isinstance(reply, Verdict):
        decided = {"decision": "allow", "input": reply.edited_args} if reply.approved else {"decision": "deny"}
        decision = Decision.parse({"approval_id": wait.id, "note": reply.reason, **decided})
        return to_message(admission_pb2.ResolveApprovalRequest, decision, run_id=run.id)
    request = to_message(admission_pb2.AnswerWaitRequest, reply, run_id=run.id, wait_id=wait.id)
    if reply.error is None:
        request.output_json = dump_json(reply.output)
    return request


async def _open(request: Request, access: CanReadRuns) -> AsyncIterator[Edge]:
    """Every protocol reads the run that it starts, so a key that could not is refused first."""
    async with AsyncExitStack() as held:
        yield Edge(request, access, held)


OpenEdge = Annotated[Edge, Depends(_open)]
