"""Limits on how many things a workspace may have, how large some of them may be, and how fast an end user may ask."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from ports_common.auth.callers import Authenticator
from ports_common.base import rate_limit
from ports_common.base.errors import Refusal
from ports_common.service.stream_limit import StreamLimit
from tests.support.receiver import Receiver
from tests.support.runs import Api, ok, refused


async def test_a_workspace_has_thirty_webhooks_and_can_still_change_them(tenant):
    async with Receiver() as receiver:
        body = {"url": receiver.url, "events": ["run.ended"]}
        for number in (*range(30), 0):
            ok(await tenant.http.put(f"/webhooks/w{number}", json=body))
        assert "30 webhooks" in refused(await tenant.http.put("/webhooks/more", json=body), 409, "invalid_state")


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        (
            f"POST /runs/{'0' * 32}/approve",
            {"approvalId": "0" * 32, "decision": "resolve", "output": "é" * 131_072},
            "262144 bytes",
        ),
        ("POST /entities", {"type": "team", "name": "a", "attributes": {"a": "x" * 16_000}}, "16,000 characters"),
        ("PUT /golden-sets/a", [{"input": "a", "expect": {"fields": {"a": "x" * 50_000}}}], "50000 bytes"),
        ("PUT /golden-sets/a", [{"input": "a", "expect": {"contains": ["a"] * 51}}], "at most 50 items"),
        ("POST /documents", {"path": "é" * 501, "text": "a"}, "1000 bytes"),
        ("POST /agents/a/runs", {"input": "a", "metadata": dict.fromkeys(map(str, range(33)), "")}, "at most 32 items"),
    ],
    ids=["decision", "attributes", "fields", "phrases", "path", "metadata"],
)
async def test_a_field_past_its_limit_names_the_limit(tenant, route, body, cause):
    assert cause in refused(await tenant.http.request(*route.split(), json=body), 422, "invalid_request")


@pytest.fixture
async def tokens(tenant):
    """Two of one end user's, and another's."""
    await Api(tenant.http).agent()
    minted = [await tenant.http.post("/tokens", json={"subject": name, "agents": ["helper"]}) for name in "aab"]
    return [f"Bearer {ok(response)['token']}" for response in minted]


async def test_an_end_user_has_one_rate_whatever_token_they_use(stack, tokens, monkeypatch):
    clock, authenticator, (first, second, other) = [0], Authenticator(stack.database), tokens
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    for allowed in (200, 100):
        for _ in range(allowed):
            await authenticator.caller(first)
        with pytest.raises(Refusal, match="An end user may make 100 requests a second"):
            await authenticator.caller(second)
        await authenticator.caller(other)
        clock[0] += 1


async def test_an_end_user_has_a_hundred_open_streams(stack, tokens):
    first, second, other = [await Authenticator(stack.database).caller(token) for token in tokens]
    limit = StreamLimit(10_000)
    with ExitStack() as streams:
        for caller in (*[first] * 100, other):
            streams.enter_context(limit.hold(caller))
        with pytest.raises(Refusal, match="An end user may have 100 streams"):
            streams.enter_context(limit.hold(second))
