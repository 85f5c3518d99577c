"""Every route of the other protocols without a key, a scope or an agent, and at its limits."""

import base64
import json
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from ports_common.service.stream_limit import MAX_STREAMS_PER_END_USER
from ports_gateway.edges.bodies import MAX_BODY_BYTES
from tests.edges.support import A2A, AG_UI, AI_SDK, VERSION, halting, rpc, runs_of, token_for
from tests.support.runs import Api, refused
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("helper")


def first_messages(stack, text):
    return {
        f"{stack.url}/v1/chat/completions": {"model": "helper", "messages": [{"role": "user", "content": text}]},
        AI_SDK: {"id": "t", "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": text}]}]},
        AG_UI: {"threadId": "t", "runId": "r", "messages": [{"id": "m", "role": "user", "content": text}]},
        A2A: rpc("SendMessage", message={"messageId": "m", "parts": [{"text": text}]}),
    }


async def test_every_route_needs_a_key_its_scopes_and_an_agent_of_its_own(api, stack, tenant):
    await api.agent("other")
    reads = [f"{A2A}/.well-known/agent-card.json", f"{stack.url}/v1/models/helper"]
    posts = first_messages(stack, "Hello.")
    for key, status in ((None, 401), (await tenant.new_key("kb:read"), 403), (await stack.operator_key(), 403)):
        for url in (*reads, f"{stack.url}/v1/models", f"{AI_SDK}/t/stream"):
            assert (await stack.client(key).get(url)).status_code == status
    for scope in (None, "agents:run", "runs:read"):
        http = stack.client(scope and await tenant.new_key(scope))
        for url, body in posts.items():
            assert (await http.post(url, json=body, headers=VERSION)).status_code == (403 if scope else 401)
    for http in ((await stack.tenant()).http, stack.client(await token_for(api, "ann", ["other"]))):
        assert [(await http.get(url)).status_code for url in reads] == [404, 404]
        assert "helper" not in (await http.get(f"{stack.url}/v1/models")).text
        for url, body in posts.items():
            assert "There is no agent 'helper'" in (await http.post(url, json=body, headers=VERSION)).text
    bob = stack.client(await token_for(api, "bob"))
    for url in (AI_SDK, AG_UI):
        refused(await bob.post(url, json=posts[url], params={"subject": "ann"}), 403, "missing_scope")
    assert await runs_of(api) == []


async def test_two_subjects_with_the_same_ids_share_nothing(api, stack, model):
    script = model.script("Done.")
    for subject in ("ann", "bob"):
        await stack.client(await token_for(api, subject)).post(AI_SDK, json=first_messages(stack, script.task)[AI_SDK])
    assert [run["subject"] for run in await runs_of(api)] == ["bob", "ann"] and len(script.requests[1].messages) == 1


def variants(value):
    """`value` with each of its parts in turn replaced by something of another kind."""
    yield from (None, 7, [], {}, " ")
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for variant in variants(part):
            changed = value.copy()
            changed[key] = variant
            yield changed


async def test_a_bad_body_is_refused_by_name_and_is_never_a_fault(api, stack, model):
    await api.agent(details={"maxActiveRuns": 0})
    raw = [b"", b"\xff", b"[" * 5000, b'{"a": NaN}', b"[" + b"0," * 200_000 + b"0]"]
    for url, body in first_messages(stack, "A \0 and a lone \ud800").items():
        for content in (*raw, *(json.dumps(each) for each in (body, *variants(body)))):
            response = await api.http.post(url, content=content, headers=VERSION)
            assert response.status_code in (200, 400, 422, 429), (url, content[:200], response.text)
            assert response.json().get("detail") or response.json()["error"]["message"]


async def test_a_refusal_names_what_is_wrong_as_the_client_wrote_it(api, stack):
    async def cause(url, body):
        reply = (await api.http.post(url, json=body, headers=VERSION)).json()
        return reply.get("detail") or reply["error"]["message"]

    for text, fault in ((" ", "has no text and no file"), ("a" * 200_001, "may have 200,000 characters")):
        for url, body in first_messages(stack, text).items():
            assert await cause(url, body) == f"The user's message {fault}."
    for part, fault in (
        (7, ": Input should be an object"),
        ({}, ".type: Field required"),
        ({"type": "text", "text": 7}, ".text: Input should be a valid string"),
    ):
        for url, body in first_messages(stack, [part]).items():
            if url not in (AI_SDK, A2A):  # which have parts in place of `content`
                assert await cause(url, body) == f"messages.0.content.0{fault}"
    body = first_messages(stack, "Hello.")[AG_UI]
    assert (await cause(AG_UI, body | {"threadId": ""})).startswith("threadId: ")
    unknown = await cause(AG_UI, body | {"messages": [{"role": "zzz"}]})
    assert unknown.startswith("messages.0.role: Input should be one of") and "zzz" not in unknown
    message = {"messageId": "m", "contextId": "\n", "parts": [{"text": "Hello."}]}
    assert (await cause(A2A, rpc("SendMessage", message=message))).startswith("contextId: ")
    assert "too large for A2A" in await cause(A2A, rpc("SendMessage", metadata={"count": 10**400}))


async def test_a_body_may_hold_a_large_file_and_no_more_than_its_limit(api, stack, model):
    script = model.script("Seen.")
    body = first_messages(stack, script.task)[AI_SDK]
    earlier = {"type": "file", "url": f"data:image/png;base64,{base64.b64encode(bytes(4_000_000)).decode()}"}
    body["messages"].insert(0, {"id": "old", "role": "user", "parts": [earlier]})
    assert "Seen." in (await api.http.post(AI_SDK, json=body)).text
    for url in first_messages(stack, ""):
        response = await api.http.post(url, content=bytes(MAX_BODY_BYTES + 1), headers=VERSION)
        assert f"at most {MAX_BODY_BYTES} bytes" in response.text
        assert ("error" in response.json()) == (url not in (AI_SDK, AG_UI))


async def test_streams_count_against_the_limit_before_a_run_starts_and_are_given_back(api, stack, model):
    ann, (reply, go_on) = stack.client(await token_for(api, "ann")), halting()
    await Api(ann).start(model.script(reply), threadId="t")
    tokens = [stack.client(await token_for(api, "ann")) for _ in range(2)]  # each client has 100 connections
    async with AsyncExitStack() as held:
        for number in range(MAX_STREAMS_PER_END_USER):
            opened = await held.enter_async_context(tokens[number % 2].stream("GET", f"{AI_SDK}/t/stream"))
            assert opened.headers["x-vercel-ai-ui-message-stream"] == "v1"
        for url, body in first_messages(stack, "Hello.").items():
            response = await ann.post(url, json=body, headers=VERSION)
            assert response.status_code == 429 and "streams" in response.text
    assert len(await runs_of(api)) == 1
    go_on.set()

    async def idle():
        return (await ann.get(f"{AI_SDK}/t/stream")).status_code == 204

    await eventually(idle)


def test_the_gateway_starts_without_openais_types():
    check = "import sys, ports_gateway.main; assert 'openai' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)
