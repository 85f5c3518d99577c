"""What a provider's error means for a run: whether to try again, when, and whether the call may have been billed."""

import re
from collections.abc import Iterable, Mapping

from ports_common.base.retry_after import seconds_in
from ports_common.base.text import clean_text, load_json, shorten
from ports_models.calls import FailureKind, ModelFailure

MAX_DETAIL_CHARACTERS = 500

_CONTEXT_WINDOW = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (model|prompt|allowed input) length"
    r"|(input|prompt) token count.{0,40}exceeds|too many input tokens|request_too_large|exceeded model token limit"
    r"|reduce the length of the messages|prompt exceeds max length|range of input length|tokens \+ `max_new_tokens`",
    re.IGNORECASE,
)
_MALFORMED = re.compile(r"tool_use_failed|output_parse_failed|json_validate_failed|(parse|parsing) tool call", re.I)
_OUT_OF_CREDIT = re.compile("insufficient_quota|billing_hard_limit")
# Gemini puts the delay in the body, as google.rpc.RetryInfo.
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_CREDENTIAL = re.compile(
    r"(?i:bearer\s+|[?&](?:api[-_]?)?key=)[^\s\"'&]+|\b(?:sk-|AIza|gsk_|xai-|hf_)[\w*.-]{8,}|(?<=://)[^\s/@]+(?=@)"
)
_RATE_LIMIT = re.compile(r"rate[ _]?limit|resource_exhausted|too many requests|\b429\b", re.IGNORECASE)
_TIMED_OUT = re.compile(r"time[ds_ ]*out|deadline_exceeded|\b(408|504|524)\b", re.IGNORECASE)
_REQUEST_AT_FAULT = re.compile(
    r'"(code|status)":\s*"?(40[0-5]|422)\b|invalid_(request|argument|prompt|api_key)|(authentication|permission)_error'
    r"|permission_denied|unauthenticated|content_(policy|filter)",
    re.IGNORECASE,
)
_NETWORK = re.compile(r"connect|transport|resolve|unreachable|time[ds_ ]*out|temporar", re.IGNORECASE)
# aiohttp prints this after the address, with a Python object's own address in it.
_TLS_SETTING = re.compile(r" ssl:(<[^>]*>|\w+)")
# Something in between stopped waiting, and the provider behind it may have done the work.
_GAVE_UP = frozenset({408, 499, 504, 524})


def redact(text: str, secrets: Iterable[str]) -> str:
    """One short line without credentials, which some providers quote in their errors."""
    for secret in secrets:
        text = text.replace(secret, "[key]")
    return shorten(clean_text(" ".join(_CREDENTIAL.sub("[key]", text).split())), MAX_DETAIL_CHARACTERS)


def refused(status: int, headers: Mapping[str, str], body: str, secrets: Iterable[str]) -> ModelFailure:
    """The failure for an HTTP error. `headers` must find names in lower case."""
    return ModelFailure(
        _kind(status, body),
        f"The model provider answered {status}: {redact(_explanation(body), secrets)}",
        maybe_billed=status in _GAVE_UP,
        retry_after_seconds=_retry_after_seconds(headers, body),
    )


def refused_in_reply(error: str, secrets: Iterable[str]) -> ModelFailure:
    """For an error that comes after the status 200 and before any output. `error` is all of it, as JSON."""
    if _OUT_OF_CREDIT.search(error) or _RATE_LIMIT.search(error):
        status = 429
    else:
        status = 504 if _TIMED_OUT.search(error) else 400 if _REQUEST_AT_FAULT.search(error) else 503
    message = f"The model provider reported an error: {redact(_explanation(error), secrets)}"
    return ModelFailure(_kind(status, error), message, maybe_billed=status in _GAVE_UP)


def never_sent(error: Exception, secrets: Iterable[str]) -> ModelFailure:
    """Such as for want of credentials, which only a network's fault makes worth trying again."""
    detail = str(error).partition("Traceback (most recent")[0].replace("litellm.APIConnectionError: ", "")
    kind: FailureKind = "unavailable" if _NETWORK.search(detail) else "rejected"
    return ModelFailure(kind, f"The model call could not be sent: {redact(detail, secrets)}", maybe_billed=False)


def unreachable(error: Exception, secrets: Iterable[str]) -> ModelFailure:
    message = f"The model provider cannot be reached: {redact(_TLS_SETTING.sub('', str(error)), secrets)}"
    return ModelFailure("unavailable", message, maybe_billed=False)


def broken(error: Exception, secrets: Iterable[str]) -> ModelFailure:
    """The request went out, and what came back was cut off, unreadable, or an error after the reply had begun."""
    detail = str(error).partition("Traceback (most recent")[0] or type(error).__name__
    message = f"The model's reply broke off: {redact(_explanation(detail), secrets)}"
    return ModelFailure(_kind(503, detail), message, maybe_billed=True)


def _kind(status: int, body: str) -> FailureKind:
    if status == 429:
        return "rejected" if _OUT_OF_CREDIT.search(body) else "rate_limited"
    if status in (408, 504, 524):
        return "timeout"
    if _MALFORMED.search(body):
        return "malformed"
    if status == 413 or _CONTEXT_WINDOW.search(body):
        return "context_window"
    return "unavailable" if status in (409, 499) or (status >= 500 and status != 501) else "rejected"


def _explanation(body: str) -> str:
    try:
        value = load_json(body)
    except ValueError:
        return body or "(no explanation)"
    match value[0] if isinstance(value, list) and value else value:
        case {"error": {"metadata": {"raw": str(raw)}}} | {"metadata": {"raw": str(raw)}}:  # a router's upstream
            return _explanation(raw)
        case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)} | str(text):
            return text
    return body


def _retry_after_seconds(headers: Mapping[str, str], body: str) -> float | None:
    if milliseconds := headers.get("retry-after-ms"):
        return (asked := seconds_in(milliseconds)) and asked / 1000
    in_body = _RETRY_DELAY.search(body)
    return seconds_in(headers.get("retry-after") or (in_body[1] if in_body else ""))
