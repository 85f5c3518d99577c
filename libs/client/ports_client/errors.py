"""The one error that the client raises, and the one that a served function raises."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Self

import httpx


class PortsError(Exception):
    """`code` is the API's stable code, or one of the client's own: `unreachable`, `bad_response`, `not_configured`.

    `status` is the HTTP status, if there was a reply, and `retry_after` the seconds that it asked us to wait.
    """

    def __init__(self, code: str, detail: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(code, detail, status, retry_after)
        self.code = code
        self.detail = detail
        self.status = status
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"

    @classmethod
    def from_response(cls, response: httpx.Response) -> Self:
        status, retry_after = response.status_code, _seconds(response.headers.get("Retry-After", ""))
        with suppress(ValueError):
            match response.json():
                case {"code": str(code), "detail": str(detail)}:
                    return cls(code, detail, status, retry_after)
        detail = f"{_origin(response.url)} answered {status} {response.reason_phrase}, but not as Ports does."
        return cls("bad_response", detail, status, retry_after)

    @classmethod
    def unreachable(cls, url: httpx.URL, cause: Exception) -> Self:
        return cls("unreachable", f"No answer from {_origin(url)}: {str(cause) or type(cause).__name__}")


class ToolError(Exception):
    """Raised by a served function to say that the call failed and nothing took effect. The model reads the message."""


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _seconds(retry_after: str) -> float | None:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
