"""How every driver classifies a failed call, and above all whether it may have been billed."""

import asyncio
import json
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from ports_common.runs.conversation import UserMessage
from ports_models.bills import Progress
from ports_models.calls import ModelFailure, ModelRequest
from ports_models.drivers.failures import refused
from tests.models.conversation import only_openai_wire, wide_matrix
from tests.support.model_server import Fail, Overflow, Reply


@pytest.mark.parametrize(
    ("entry", "kind", "maybe_billed"),
    [
        (Fail(400), "rejected", False),
        (Fail(401), "rejected", False),
        (Fail(422, message="unknown field: roles must alternate"), "rejected", False),
        (Fail(429), "rate_limited", False),
        (Fail(429, message="insufficient_quota"), "rejected", False),
        (Fail(500), "unavailable", False),
        (Fail(502), "unavailable", False),
        (Fail(503), "unavailable", False),
        (Fail(504), "timeout", True),
        (Fail(529), "unavailable", False),
        (Overflow(), "context_window", False),
    ],
    ids=lambda value: str(getattr(value, "status", "")),
)
@wide_matrix
async def test_an_error_is_classified_and_never_retried(provider, entry, kind, maybe_billed):
    script, chat = provider.start([entry, "This would be a retry."])
    failure = await chat.failure()

    assert (failure.kind, failure.maybe_billed, failure.retry_after_seconds) == (kind, maybe_billed, None)
    assert getattr(entry, "message", "tokens") in str(failure)
    assert len(script.requests) == 1


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (529, "Overloaded", "unavailable"),
        (429, "Rate limit reached", "rate_limited"),
        (429, "insufficient_quota", "rejected"),
        (400, "invalid_request_error: a tool's schema is wrong", "rejected"),
    ],
)
async def test_an_error_that_follows_a_200_before_any_output_costs_nothing(provider, status, message, kind):
    failure = await provider.start(Fail(status, message=message, after_200=True))[1].failure()
    assert (failure.kind, failure.maybe_billed, message in str(failure)) == (kind, False, True)


async def test_a_call_that_was_never_sent_costs_nothing(model, open_slot, monkeypatch, tmp_path):
    monkeypatch.setenv("VERTEXAI_CREDENTIALS", str(tmp_path / "missing.json"))
    monkeypatch.setenv("VERTEXAI_PROJECT", "none")
    slot = {"model": "vertex_ai/gemini-2.5-flash", "apiBase": model.url}
    vertex = await open_slot(slot | {"inputUsdPerMTok": 1, "outputUsdPerMTok": 1})
    with pytest.raises(ModelFailure) as failure:
        await vertex.complete(ModelRequest([UserMessage(("Hello.",))], 100), None, progress := Progress())
    assert (failure.value.kind, failure.value.maybe_billed, progress.sent_at) == ("rejected", False, None)


async def test_retry_after_is_passed_on(provider):
    _, chat = provider.start(Fail(429, retry_after=7))
    assert (await chat.failure()).retry_after_seconds == 7


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "1.5"}, "", 1.5),
        ({"retry-after": "9", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({"retry-after": "-3"}, "", 0),
        ({"retry-after": "soon"}, "", None),
        ({"retry-after": "12:xx"}, "", None),
        ({"retry-after": "nan"}, "", None),
        ({}, '{"error": {"details": [{"retryDelay": "12s"}]}}', 12),
    ],
)
def test_every_spelling_of_a_delay_is_read(headers, body, seconds):
    assert refused(429, headers, body, ()).retry_after_seconds == seconds


def test_a_date_to_retry_at_becomes_seconds():
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert refused(503, {"retry-after": date}, "", ()).retry_after_seconds == pytest.approx(3600, abs=120)


@pytest.mark.parametrize("break_by", ["drop", "end", "error"])
async def test_a_reply_that_breaks_off_may_have_been_billed(provider, break_by):
    script, chat = provider.start(Reply("one two three four", break_after_chunks=2, break_by=break_by))
    failure = await chat.failure()

    assert (failure.kind, failure.maybe_billed) == ("unavailable", True)
    assert len(script.requests) == 1


@wide_matrix
async def test_a_provider_that_cannot_be_reached_costs_nothing(provider, open_slot):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        model = await open_slot(provider.slot(apiBase=f"http://127.0.0.1:{unanswered.getsockname()[1]}/v1"))
        failure = await provider.start(model=model)[1].failure()
    assert (failure.kind, failure.maybe_billed) == ("unavailable", False)
    assert "127.0.0.1" in str(failure) and "ssl:" not in str(failure)


@only_openai_wire
@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"not HTTP\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 6\r\n\r\n<html>",
        b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n[]",
        b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 15\r\n\r\n{"choices": []}',
    ],
    ids=["hang-up", "noise", "html", "array", "no-choice"],
)
async def test_nonsense_after_the_request_went_out_may_have_been_billed(provider, open_slot, answer):
    connections = []

    async def serve(reader, writer):
        connections.append(await reader.readuntil(b"(script-"))
        writer.write(answer)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as listener:
        model = await open_slot(provider.slot(apiBase=f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"))
        failure = await provider.start(model=model)[1].failure()
    assert (failure.kind, failure.maybe_billed, len(connections)) == ("unavailable", True, 1)


@wide_matrix
async def test_the_deadline_ends_a_call(provider, open_slot, monkeypatch):
    """A short real deadline could pass while litellm prepares the call in a thread, so this one is brought forward."""
    deadlines, timeout = {}, asyncio.timeout

    def remembered(seconds):
        deadlines[seconds] = timeout(seconds)
        return deadlines[seconds]

    model = await open_slot(provider.slot(timeoutSeconds=123))
    monkeypatch.setattr(asyncio, "timeout", remembered)
    script, chat = provider.start(Reply("one two", hold=asyncio.Event(), hold_after_chunks=1), model=model)
    call = asyncio.create_task(chat.failure())
    await script.wait_for_request()
    deadlines[123].reschedule(asyncio.get_running_loop().time())
    failure = await call
    assert (failure.kind, failure.maybe_billed) == ("timeout", True)


@pytest.mark.parametrize("chunks", [0, 1])
async def test_cancelling_a_call_closes_its_connection(provider, chunks):
    script, chat = provider.start(Reply("one two", hold=asyncio.Event(), hold_after_chunks=chunks))
    call = asyncio.create_task(chat.call())
    request = await script.wait_for_request()
    while provider.streamed and len(chat.pieces) < chunks:
        await asyncio.sleep(0.001)
    call.cancel()

    with pytest.raises(asyncio.CancelledError):
        await call
    await request.wait_for_hang_up()
    assert script.bill > 0


@wide_matrix
async def test_a_key_is_sent_and_never_repeated(provider, open_slot, monkeypatch, caplog, capfd):
    monkeypatch.setenv("MY_MODEL", " hunter2-hunter2\n")
    model = await open_slot(provider.slot(apiKeyEnv="MY_MODEL"))
    script, chat = provider.start(Fail(401, message="Wrong key hunter2-hunter2, or sk-abc***wxyz1234"), model=model)
    failure = await chat.failure()

    assert any(value.endswith("hunter2-hunter2") for value in script.requests[0].headers.values())
    assert str(failure) == "The model provider answered 401: Wrong key [key], or [key]"
    assert "hunter2" not in caplog.text + "".join(capfd.readouterr())


@wide_matrix
async def test_a_providers_own_key_does_not_go_to_another_server(provider, open_slot, monkeypatch):
    monkeypatch.setenv(f"{provider.wire.upper()}_API_KEY", "the-real-key")
    script, chat = provider.start("Yes.", model=await open_slot(provider.slot()))
    await chat.call()
    assert "the-real-key" not in str(dict(script.requests[0].headers))


async def test_a_limit_that_the_provider_would_raise_is_refused_unsent(provider):
    script, chat = provider.start("Yes.")
    failure = await chat.failure(max_tokens=provider.model.min_output_tokens - 1)
    assert (failure.kind, failure.maybe_billed, script.requests) == ("rejected", False, [])


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ({"message": "Please reduce the length of the messages or completion."}, "context_window"),
        ({"message": "Invalid request: Your request exceeded model token limit: 8192"}, "context_window"),
        ({"code": "1261", "message": "Prompt exceeds max length"}, "context_window"),
        ({"message": "Range of input length should be [1, 30720]"}, "context_window"),
        ({"message": "Failed to call a function.", "code": "tool_use_failed"}, "malformed"),
        ({"message": "max_tokens must be positive"}, "rejected"),
    ],
)
def test_each_providers_words_are_understood(error, kind):
    assert refused(400, {}, json.dumps({"error": error}), ()).kind == kind


def test_a_routers_error_gives_the_cause_behind_it():
    raw = json.dumps({"error": {"message": "prompt is too long: 300000 tokens"}})
    failure = refused(
        400, {}, json.dumps({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}}), ()
    )
    assert (failure.kind, str(failure)) == (
        "context_window",
        "The model provider answered 400: prompt is too long: 300000 tokens",
    )
