"""OpenAI's Chat Completions, in which a model is an agent.

Its requests name no conversation and carry no idempotency key, so both have to be recognised.
"""

import asyncio
import importlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Literal
from uuid import uuid4

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field, JsonValue

from ports_common.base.errors import Refusal
from ports_common.base.shapes import Name
from ports_common.base.wire import to_message
from ports_common.runs.requests import Label
from ports_common.runs.shapes import Run
from ports_gateway.edges.bodies import MAX_BODY_BYTES, inline_file, paragraphs, parse, read_json, result_from
from ports_gateway.edges.edge import ClientTool, Edge, OpenEdge, UserMessage, digest, tool_result, visible_agent
from ports_gateway.edges.reading import Reading, plain_answer
from ports_gateway.edges.refs import call_ref, last_run_in, last_step_in
from ports_gateway.parameters import IdempotencyKey, PathName
from ports_gateway.routes.agents import CanSeeAgents
from ports_gateway.store import agents
from ports_gateway.uploads import Upload
from ports_protos.v1 import streamer_pb2

if TYPE_CHECKING:
    from ports_gateway.edges.openai_replies import Replies

# The clients try three times, and wait up to ten minutes for each.
RETRY_WINDOW = timedelta(minutes=30)
RECENT_RUNS = 100
REQUEST_KEY, ATTEMPT_KEY = "openaiRequest", "openaiAttempt"
_SYSTEM_ROLES = ("system", "developer")
# As `openai_replies` ends a reply that waits.
_NOTICE = re.compile(r"\[Run ([0-9a-f-]{36}) is waiting for [^\]\n]{1,100} \(call ([\w-]{1,40})\)\.\]")

router = APIRouter(prefix="/v1", include_in_schema=False)


class _Image(BaseModel):
    url: str


class _File(BaseModel):
    file_data: str = ""
    filename: str | None = None


class _Part(BaseModel):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str | None = None
    image_url: _Image | None = None
    file: _File | None = None


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_Part] | str | None = None
    tool_call_id: str | None = None

    @property
    def text(self) -> str:
        return paragraphs(part.text for part in self.content) if isinstance(self.content, list) else self.content or ""

    def files(self) -> Iterator[Upload]:
        for part in self.content if isinstance(self.content, list) else ():
            if part.image_url:
                yield inline_file(part.image_url.url, None)
            elif file := part.file:
                bare = file.file_data and not file.file_data.startswith("data:")
                yield inline_file(f"data:;base64,{file.file_data}" if bare else file.file_data, file.filename)

    def refs(self) -> list[str]:
        """The calls that it answers, or says that a run waits for."""
        notices = _NOTICE.findall(self.text) if self.role == "assistant" else []
        return [f"{run.replace('-', '')}_{call}" for run, call in notices] or [self.tool_call_id or ""]


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: JsonValue = None


class _Tool(BaseModel):
    function: _Function


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Request(BaseModel):
    """Sampling fields and `response_format` are not among these, since the agent decides them."""

    model: Name
    messages: list[_Message] = Field(min_length=1)
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    tools: list[_Tool] | None = None
    tool_choice: JsonValue = None
    user: str | None = None
    metadata: dict[str, str] | None = None
    thread_id: Label | None = Field(default=None, alias="threadId")

    @property
    def turns(self) -> list[_Message]:
        return [message for message in self.messages if message.role not in _SYSTEM_ROLES]

    @property
    def client_tools(self) -> list[ClientTool]:
        offered = () if self.tool_choice == "none" else self.tools or ()
        return [ClientTool(**vars(tool.function)) for tool in offered]


@cache
def _loading() -> "asyncio.Future[object]":
    """OpenAI's types take most of a second and 17 MB to import, which only a gateway that needs them spends."""
    return asyncio.ensure_future(asyncio.to_thread(importlib.import_module, "ports_gateway.edges.openai_replies"))


async def _replies() -> "type[Replies]":
    await asyncio.shield(_loading())
    from ports_gateway.edges.openai_replies import Replies

    return Replies


@router.get("/models")
async def list_openai_models(access: CanSeeAgents) -> Response:
    token = access.caller.end_user
    async with access.transaction(read_only=True) as connection:
        found = await agents.list_runnable(connection, token.agents if token else None)
    return (await _replies()).models(found)


@router.get("/models/{slug}")
async def get_openai_model(access: CanSeeAgents, slug: PathName) -> Response:
    agent = await visible_agent(access, slug)
    return (await _replies()).model(agent.slug, agent.created_at)


@router.post("/chat/completions", max_body_size=MAX_BODY_BYTES)
async def create_chat_completion(edge: OpenEdge, idempotency_key: IdempotencyKey = None) -> Response:
    edge.hold_stream()
    render = await _replies()
    body = parse(_Request, await read_json(edge.request))
    run, after = await _Completion(edge, body, idempotency_key).begin()
    reading, streams = Reading(run, after, live=False), body.stream
    with_usage = bool(body.stream_options and body.stream_options.include_usage)
    replies = render(run, reading, {tool.name for tool in body.client_tools}, with_usage=with_usage)
    del body
    await edge.forget_body()
    if streams:
        return edge.stream(reading, replies.opening(), replies.chunks)
    return replies.completion(await edge.until_rest(reading))


class _Completion:
    def __init__(self, edge: Edge, body: _Request, idempotency_key: str | None) -> None:
        self._edge, self._body, self._key = edge, body, idempotency_key
        self._token = edge.access.caller.end_user
        self._subject = body.user or (self._token and self._token.subject) or None
        self._is_retry = edge.request.headers.get("x-stainless-retry-count", "0") != "0"

    async def begin(self) -> tuple[Run, int]:
        """The run to follow, and the last of its steps that the client has."""
        turns = self._body.turns
        if not turns or turns[-1].role == "assistant":
            raise Refusal("invalid_request", "messages: the last must be a user's message or a tool's result")
        refs = [each for message in turns for each in message.refs()]
        earlier = await self._run_in(refs)
        if turns[-1].role == "tool":
            if earlier is None:
                raise Refusal("invalid_request", "messages: the last one answers no tool call of this model and user")
            results = {m.tool_call_id or "": m for m in turns if m.role == "tool"}
            open_calls = results.keys() & {call_ref(earlier.id, wait) for wait in earlier.waits}
            await self._edge.answer(
                earlier, {call: tool_result(result_from(results[call].text)) for call in open_calls}
            )
            return earlier, last_step_in(earlier.id, refs)
        if earlier and len(turns) > 1 and await self._answer_question(earlier, turns[-2], turns[-1]):
            return earlier, last_step_in(earlier.id, refs)
        return await self._start(earlier), -1

    async def _run_in(self, refs: list[str]) -> Run | None:
        if not (run_id := last_run_in(refs)):
            return None
        try:
            run = await self._edge.run(self._body.model, run_id)
        except Refusal as refusal:
            if refusal.code != "not_found":
                raise
            return None
        return run if run.subject == self._subject else None

    async def _answer_question(self, run: Run, asking: _Message, reply: _Message) -> bool:
        """Whether the user's message is the answer to a question that the reply before it put."""
        if f"[Run {run.id} is waiting for an answer" not in asking.text or any(reply.files()):
            return False  # an answer cannot have files, so those make the message a turn of its own
        asked = set(asking.refs())
        if asked & {call_ref(run.id, wait) for wait in run.waits}:
            await self._edge.answer(run, dict.fromkeys(asked, tool_result(reply.text)))
            return True
        return self._is_retry and not await self._first_attempt()

    async def _start(self, earlier: Run | None) -> Run:
        if self._key:
            return await self._create(earlier, self._key, {})
        if run := await self._first_attempt():
            return run
        # The key is for a retry that meets its first attempt in admission. An identical request finds it taken too.
        marks = {REQUEST_KEY: self._digest, ATTEMPT_KEY: uuid4().hex}
        try:
            return await self._create(earlier, self._digest, marks)
        except Refusal as refusal:
            if refusal.code != "idempotency_key_reused" or await self._edge.request.is_disconnected():
                raise
        return await self._first_attempt() or await self._create(earlier, "", marks)

    async def _create(self, earlier: Run | None, key: str, marks: dict[str, str]) -> Run:
        body = self._body
        *before, last = body.turns
        earlier = earlier or (await self._previous_turn(before) if self._token and not body.thread_id else None)
        thread_id = body.thread_id or (earlier and earlier.thread_id)
        said = [{"role": m.role, "text": m.text} for m in before if m.role != "tool" and m.text.strip()]
        system = paragraphs(message.text for message in body.messages if message.role in _SYSTEM_ROLES)
        context: dict[str, JsonValue] = {"systemMessages": system} if system else {}
        return await self._edge.start(
            body.model,
            UserMessage(last.text, list(last.files()), body.client_tools, context),
            key,
            subject=body.user or None,
            metadata=(body.metadata or {}) | marks,
            thread_id=thread_id or f"openai-{digest(key, marks)[:32]}",
            history=[] if thread_id or self._token else said,
        )

    async def _previous_turn(self, before: list[_Message]) -> Run | None:
        """A token cannot send history. Its thread is that of its own run which gave one of these answers."""
        exchanges = [(asked.text, said.text) for asked, said in pairwise(before) if said.role == "assistant"]
        runs = await self._recent_runs() if exchanges else []
        for asked, said in reversed(exchanges[-RECENT_RUNS:]):
            for run in runs:
                if run.input == asked and plain_answer(run).strip() == said.strip():
                    return run
        return None

    async def _first_attempt(self) -> Run | None:
        """Of a request that says it is a retry."""
        if not self._is_retry:
            return None
        # What a token sends as metadata cannot be filtered by, but its own runs are few.
        marked = {} if self._token else {REQUEST_KEY: self._digest}
        runs = await self._recent_runs(metadata=marked, created_after=datetime.now(UTC) - RETRY_WINDOW)
        return next(
            (run for run in runs if (run.metadata | run.client_metadata).get(REQUEST_KEY) == self._digest), None
        )

    async def _recent_runs(self, **filters: object) -> list[Run]:
        access, agent = self._edge.access, self._body.model
        request = to_message(streamer_pb2.ListRunsRequest, filters, agent=agent, limit=RECENT_RUNS)
        return Run.page_of(await access.read(access.streamer.ListRuns, request)).items

    @cached_property
    def _digest(self) -> str:
        return digest(self._edge.access.caller.key_id, self._body)
