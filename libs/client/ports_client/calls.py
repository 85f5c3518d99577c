"""A request to the API described without I/O, and the rules for repeating it. Both clients carry these out."""

import json
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Generic, Self, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx
from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from ports_client.errors import PortsError
from ports_client.frames import parse_frame
from ports_client.models import ErrorFrame, FinalFrame, SuspendedFrame, WaitingFrame
from ports_client.shapes import Frame, Id, StepFrame, TaggedReply, api_name

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)

FIRST_DELAY_SECONDS = 0.25
MAX_DELAY_SECONDS = 5.0
# A longer Retry-After is the caller's to wait out.
MAX_RETRY_AFTER_SECONDS = 60.0
# The server writes a comment every 15 s, so a stream that is silent for this long is dead.
STREAM_SILENCE_SECONDS = 45.0
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)


@dataclass(frozen=True)
class Call(Generic[T]):
    method: str
    path: str
    parse: Callable[[httpx.Response], T]
    query: Mapping[str, Any] = field(default_factory=dict)
    body: object = None
    form: Mapping[str, str] | None = None
    file: tuple[str, bytes] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    # Whether doing it twice is the same as doing it once. By default that goes by the method.
    repeatable: bool | None = None
    # How long the server may take on purpose, beyond the client's timeout.
    patience_seconds: float = 0

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        has_body, read = self.body is not None, http.timeout.read
        return http.build_request(
            self.method,
            self.path,
            params={name: _query_value(value) for name, value in self.query.items()},
            # Escaped to ASCII, so that text with a lone surrogate reaches the server, which cleans it.
            content=json.dumps(self.body, allow_nan=False, default=_plain) if has_body else None,
            data=self.form,
            files={"file": self.file} if self.file else None,
            headers={**self.headers, **({"Content-Type": "application/json"} if has_body else {})},
            timeout=httpx.Timeout(read and read + self.patience_seconds, connect=http.timeout.connect),
        )

    def result(self, response: httpx.Response) -> T:
        if not response.is_success:
            raise PortsError.from_response(response)
        try:
            return self.parse(response)
        except ValueError as error:
            raise _bad_response(f"The reply to {self.method} {self.path}", error) from error

    def may_repeat_after(self, error: PortsError) -> bool:
        """After a lost reply or a 503 the request may have been carried out. After a 429 it was not."""
        if error.status == httpx.codes.TOO_MANY_REQUESTS or isinstance(error.__cause__, _NEVER_SENT):
            return True
        repeatable = self.method in ("GET", "PUT", "DELETE") if self.repeatable is None else self.repeatable
        return is_outage(error) and repeatable

    def only_if(self, if_match: str | None, if_none_match: str | None = None) -> Self:
        """It is not repeated after a lost reply: its own first write would look like somebody else's."""
        conditions = {"If-Match": if_match, "If-None-Match": if_none_match}
        headers = {name: value for name, value in conditions.items() if value is not None}
        return replace(self, headers={**self.headers, **headers}, repeatable=False) if headers else self

    def at_cursor(self, cursor: str) -> Self:
        return replace(self, query={**self.query, "cursor": cursor})


class Backoff:
    def __init__(self, max_retries: int) -> None:
        self._max_retries = max_retries
        self._retries = 0

    def delay_after(self, error: PortsError) -> float:
        """Seconds to wait before trying again. Raises `error` when it is time to give up."""
        if self._retries >= self._max_retries or (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS:
            raise error
        self._retries += 1
        return backoff_seconds(self._retries - 1, error)


def backoff_seconds(earlier_retries: int, error: PortsError) -> float:
    own = min(FIRST_DELAY_SECONDS * 2.0 ** min(earlier_retries, 10), MAX_DELAY_SECONDS)
    return max(error.retry_after or 0, own) * random.uniform(1, 1.2)


class StreamCursor:
    """Where a reader is in a run's stream, through any number of connections."""

    def __init__(self, run_id: Id, after: int | None, follow: bool, *, max_retries: int, max_reconnects: int) -> None:
        self._path = path("runs", run_id, "stream")
        self._after = after
        self._follow = follow
        self._max_reconnects = max_reconnects
        self._backoff = Backoff(max_retries)
        self._announced: list[str] | None = None
        self.closed = False

    def request(self, http: httpx.Client | httpx.AsyncClient) -> httpx.Request:
        resume = {} if self._after is None else {"Last-Event-ID": str(self._after)}
        return http.build_request(
            "GET",
            self._path,
            params={"follow": "true"} if self._follow else None,
            headers={"Accept": "text/event-stream", **resume},
            timeout=httpx.Timeout(STREAM_SILENCE_SECONDS, connect=http.timeout.connect),
        )

    def connected(self) -> None:
        self._backoff = Backoff(self._max_reconnects)

    def accept(self, event_id: str, data: str) -> Frame | None:
        """The frame in an event, unless the reader has had it already."""
        if not data:
            return None
        try:
            frame = parse_frame(data)
        except ValueError as error:
            raise _bad_response("A frame", error) from error
        if isinstance(frame, StepFrame) and self._after is not None and frame.index <= self._after:
            return None
        if event_id.isdecimal():
            self._after = int(event_id)
        if isinstance(frame, SuspendedFrame | WaitingFrame):
            awaited = [frame.approval_id] if isinstance(frame, SuspendedFrame) else [wait.id for wait in frame.waits]
            if awaited == self._announced:
                return None
            self._announced, self.closed = awaited, not self._follow
        elif isinstance(frame, FinalFrame | ErrorFrame):
            self.closed = True
        return frame

    def delay_after(self, error: PortsError) -> float:
        if not is_outage(error) and error.status != httpx.codes.TOO_MANY_REQUESTS:
            raise error
        return self._backoff.delay_after(error)


def idempotent_post(route: str, shape: type[M], body: Mapping[str, Any], idempotency_key: str | None) -> Call[M]:
    """It always carries a key, which is what makes it safe to repeat."""
    headers = {"Idempotency-Key": idempotency_key or str(uuid4())}
    return Call("POST", route, as_(shape), body=body, headers=headers, repeatable=True)


def path(*segments: object) -> str:
    """Each argument stays one segment, whatever it holds."""
    quoted = [quote(str(segment), safe="", errors="replace") for segment in segments]
    return "/" + "/".join(each.replace(".", "%2E") if each in (".", "..") else each for each in quoted)


def given(**fields: Any) -> dict[str, Any]:
    """The fields that are not None, by their names in the API."""
    return {api_name(name): value for name, value in fields.items() if value is not None}


def as_(shape: type[M]) -> Callable[[httpx.Response], M]:
    def parse(response: httpx.Response) -> M:
        reply = shape.model_validate_json(response.content)
        return reply._with_etag(etag_of(response)) if isinstance(reply, TaggedReply) else reply

    return parse


def etag_of(response: httpx.Response) -> str:
    return str(response.headers.get("ETag", ""))


def nothing(_: httpx.Response) -> None:
    return None


def _plain(value: object) -> object:
    """For what `json` does not know: any mapping, and such values as a UUID or a time."""
    return dict(value) if isinstance(value, Mapping) else to_jsonable_python(value)


def _query_value(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return value.astimezone().isoformat() if isinstance(value, datetime) else value


def is_outage(error: PortsError) -> bool:
    return error.code == "unreachable" or error.status in (502, 503, 504)


def _bad_response(what: str, error: ValueError) -> PortsError:
    first = error.errors()[0] if isinstance(error, ValidationError) else None
    cause = " ".join([*map(str, first["loc"]), first["msg"]]) if first else str(error)
    return PortsError("bad_response", f"{what} is not what Ports sends: {cause}")
