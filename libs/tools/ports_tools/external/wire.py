"""The HTTP transport under one MCP session. It guards each request, and witnesses what became of the tool call.

The SDK reports a dropped connection, a bad gateway and a server's own error all as JSON-RPC errors. Only here, below
it, can a call that certainly failed be told from one that may have taken effect.
"""

import asyncio
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Self
from uuid import UUID

import httpx2
from mcp import types
from pydantic import ValidationError

from ports_common.base.egress import EgressGuard, EgressRefused
from ports_common.base.text import load_json
from ports_tools.external.intake import Clock, Intake
from ports_tools.external.messages import Messages, data_of, with_data
from ports_tools.external.results import condense
from ports_tools.tool import MAX_RESULT_CHARACTERS

# All that a server may send in one session, whether that lists its tools or calls one.
MAX_REPLY_BYTES = 4 * 1024 * 1024
# Commas and brackets in all but a result. Tiny values take seconds of the event loop to read, well within those bytes.
MAX_LISTED_VALUES = 200_000
# Errors about the request itself, which a server finds before it runs a tool. Any other can come halfway through.
_NOT_CARRIED_OUT = frozenset(
    {types.PARSE_ERROR, types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.INVALID_PARAMS, types.HEADER_MISMATCH}
    | {types.MISSING_REQUIRED_CLIENT_CAPABILITY, types.UNSUPPORTED_PROTOCOL_VERSION, types.URL_ELICITATION_REQUIRED}
)
# The TypeScript SDK also says "invalid params" of a result that fails its checks, after the tool has run.
_ABOUT_THE_RESULT = re.compile("output validation|structured content|tools/call result", re.IGNORECASE)
# Statuses that turn a request away for its sender, address, form or rate. Not among them: 408 and 499, with which a
# proxy stops waiting, 409, which can mean that the call is under way or done, and 424.
_TURNED_AWAY = frozenset({401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 426, 428, 429, 431, 451})
# Some servers send every error with one of these, so an error inside has the last word.
_BAD_REQUEST = frozenset({400, 422})


class Wire(httpx2.AsyncBaseTransport):
    """Connections last for one session. A pooled one that had gone stale would look like a drop after sending."""

    def __init__(self, egress: EgressGuard, tls: ssl.SSLContext, intake: Intake, workspace_id: UUID) -> None:
        self._egress, self._intake, self._workspace_id = egress, intake, workspace_id
        self._inner = httpx2.AsyncHTTPTransport(verify=tls, trust_env=False)
        self._addresses: list[str] = []
        self._bytes_left = MAX_REPLY_BYTES
        self._values_left = MAX_LISTED_VALUES
        self._call_id: object = None
        self._call_status: int | None = None
        # The session sets this before its first request.
        self.clock: Clock
        # The JSON-RPC error with which the server itself answered the call.
        self.call_error: types.ErrorData | None = None
        # Added to the tool call alone.
        self.call_headers: Mapping[str, str] = {}
        self.call_may_have_arrived = False
        # Set once nobody waits for the result. From then on the call is not sent.
        self.abandoned = False
        # What last went wrong, in words that hold no URL and no header.
        self.fault: str | None = None

    @property
    def call_was_refused(self) -> bool:
        """Whether the server's answer means that it did not carry the call out."""
        status, error = self._call_status, self.call_error
        if error is None:
            return status in _TURNED_AWAY | _BAD_REQUEST
        if status in _TURNED_AWAY:  # servers have codes of their own for a bad token or a lost session
            return error.code != types.INTERNAL_ERROR
        about_the_request = error.code in _NOT_CARRIED_OUT and not _ABOUT_THE_RESULT.search(error.message)
        return about_the_request and status in {HTTPStatus.OK, *_BAD_REQUEST}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        resumes = request.method == "GET" and "last-event-id" in request.headers
        if request.method == "GET" and not resumes:
            return httpx2.Response(HTTPStatus.METHOD_NOT_ALLOWED)  # Ports wants no stream of notifications
        message = load_json(request.content) if request.method == "POST" else {}
        is_call = message.get("method") == "tools/call"
        if is_call:
            if self.call_may_have_arrived:
                raise self._failure("the call was about to be sent twice")
            self._call_id = message["id"]
            request.headers.update(self.call_headers)
        self.fault = None
        response = await self._send(request, is_call)
        if is_call:
            self._call_status = response.status_code
        if not response.is_success:
            self.fault = f"it answered with HTTP {response.status_code}"
        if 300 <= response.status_code < 400:
            await response.aclose()
            raise self._failure(f"{self.fault}, and Ports follows no redirect; register the final URL")
        if response.headers.get("content-encoding", "identity").lower() != "identity":
            await response.aclose()
            raise self._failure("it sent a compressed reply, which Ports did not ask for")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = self._body(response.stream, response.headers, answers_call=is_call or resumes)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    def _body(self, stream: httpx2.AsyncByteStream, headers: httpx2.Headers, *, answers_call: bool) -> "_Body":
        are_events = headers.get("content-type", "").lower().startswith("text/event-stream")
        declared = headers.get("content-length", "")
        size = min(int(declared), MAX_REPLY_BYTES) if declared.isdecimal() else MAX_REPLY_BYTES
        messages = Messages(
            partial(self._next_chunk, aiter(stream)),
            lambda: self.clock.stopped_until(self._intake.room(self._workspace_id, size)),
            lambda: self.clock.stopped_until(self._intake.turn_to_read(self._workspace_id)),
            are_events=are_events,
        )
        return _Body(partial(self._next, messages, are_events, answers_call), stream)

    async def _next_chunk(self, chunks: AsyncIterator[bytes]) -> bytes:
        async for chunk in chunks:
            self._bytes_left -= len(chunk)
            if self._bytes_left < 0:
                raise self._failure(f"its reply is larger than {MAX_REPLY_BYTES} bytes")
            if chunk:
                return chunk
        return b""

    async def _next(self, messages: Messages, is_event: bool, answers_call: bool) -> bytes:
        """The SDK makes several copies of what it is given, so a large result is cut down before it gets there."""
        async with messages.next() as message:
            large = len(message) > MAX_RESULT_CHARACTERS
            if answers_call and large:
                async with self.clock.stopped_until(self._intake.turn_to_parse(self._workspace_id)):
                    if result := condense(data_of(message) if is_event else message):
                        return with_data(message, result) if is_event else result
            if large or not answers_call:
                self._values_left -= sum(map(message.count, b",]}"))
                if self._values_left < 0:
                    raise self._failure(f"its reply holds more than {MAX_LISTED_VALUES:,} values")
            if answers_call and b'"error"' in message:
                self.call_error = self.call_error or self._error_in(message)
            return message

    def _error_in(self, message: bytes) -> types.ErrorData | None:
        for text in (message, data_of(message)):
            with suppress(ValidationError):
                reply = types.JSONRPCError.model_validate_json(text)
                if reply.id == self._call_id or self._call_status != HTTPStatus.OK:
                    return reply.error
        return None

    async def _send(self, request: httpx2.Request, is_call: bool) -> httpx2.Response:
        """Connect to an address that the guard passed. The Host header and the certificate still go by the name."""
        url, host = request.url, request.url.raw_host.decode()
        try:
            if not self._addresses:
                self._addresses = await self._egress.resolve(host, url.port or (443 if url.scheme == "https" else 80))
        except EgressRefused as refusal:
            raise self._failure(str(refusal)) from None
        for address in self._addresses:
            pinned = httpx2.Request(
                request.method,
                url.copy_with(host=address),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host},
            )
            if is_call:
                if self.abandoned:
                    raise self._failure("the call was abandoned")
                self.call_may_have_arrived = True
            try:
                response = await self._inner.handle_async_request(pinned)
            except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
                if is_call:
                    self.call_may_have_arrived = False
                self.fault = f"connecting failed ({str(error) or 'timed out'})"
            except httpx2.TransportError:
                raise self._failure("the connection broke") from None
            else:
                self._addresses, self.fault = [address], None
                return response
        raise httpx2.TransportError(str(self.fault))

    def _failure(self, fault: str) -> httpx2.TransportError:
        self.fault = fault
        return httpx2.TransportError(fault)


class _Body(httpx2.AsyncByteStream):
    """No generator, which the SDK would leave unfinished for the garbage collector to close."""

    def __init__(self, next_message: Callable[[], Awaitable[bytes]], stream: httpx2.AsyncByteStream) -> None:
        self._next_message, self._stream = next_message, stream

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        await asyncio.sleep(0)  # one chunk can hold thousands of events
        if message := await self._next_message():
            return message
        raise StopAsyncIteration

    async def aclose(self) -> None:
        await self._stream.aclose()
