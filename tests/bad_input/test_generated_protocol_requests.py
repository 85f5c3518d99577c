"""Spoiled requests in the four chat protocols, which the OpenAPI document leaves out.

For a deeper search, set FUZZ_SEED and FUZZ_EXAMPLES as for test_generated_requests.py.
"""

import asyncio
import json
import os
import re
from collections import Counter
from random import Random
from urllib.parse import quote

import pytest
from a2a.utils.errors import JSON_RPC_ERROR_CODE_MAP, InternalError
from openai.types import ErrorObject

from tests.bad_input import protocol_requests
from tests.bad_input.mutations import TEXTS, mutated
from tests.support.cluster import Cluster
from tests.support.model_server import Call, ModelServer, Reply
from tests.support.runs import Api, end_user, refused

SEED, EXAMPLES = os.environ.get("FUZZ_SEED", "1"), int(os.environ.get("FUZZ_EXAMPLES", "4"))
# Of each kind of request, for each example.
MUTATIONS = 3
HANG_SECONDS = 30
MAX_CAUSE_CHARACTERS = 2000
# Of a class, a member of a union, or a field as only Ports' code spells it.
INTERNAL_NAME = re.compile(r"instance of|list\[|\.(str|int):|thread_id|input_schema")
WAITING = Reply(calls=[Call("kb_list_docs"), Call("ask_user", {"question": "Which?"}), Call("locate")])
RPC_REFUSALS = {code for error, code in JSON_RPC_ERROR_CODE_MAP.items() if error is not InternalError}

pytestmark = [pytest.mark.slow, pytest.mark.timeout(180 + 5 * EXAMPLES)]


def openai_refusal(response):
    if response.is_success:
        return None
    return ErrorObject.model_validate(response.json()["error"]).message


def problem(response):
    return None if response.is_success else refused(response, response.status_code, response.json()["code"])


def rpc_refusal(response):
    if is_stream(response):
        return None
    reply = response.json()
    assert reply["jsonrpc"] == "2.0" and reply.keys() - {"result", "error"} == {"jsonrpc", "id"}
    if "result" in reply:
        return None
    assert reply["error"]["code"] in RPC_REFUSALS
    return reply["error"]["message"]


# The path, the valid requests, what a refusal says, and what the last event of a whole stream holds.
PROTOCOLS = {
    "openai": ("/v1/chat/completions", protocol_requests.openai, openai_refusal, r"^\[DONE\]$"),
    "ai-sdk": ("/api/v1/agents/helper/ai-sdk", protocol_requests.ai_sdk, problem, r"^\[DONE\]$"),
    "ag-ui": ("/api/v1/agents/helper/ag-ui", protocol_requests.ag_ui, problem, '"type":"RUN_FINISHED"'),
    "a2a": ("/api/v1/agents/helper/a2a", protocol_requests.a2a, rpc_refusal, "_STATE_(COMPLETED|INPUT_REQUIRED)"),
}


def is_stream(response):
    return response.headers["content-type"].startswith("text/event-stream")


@pytest.fixture(scope="module")
async def model():
    """A model that answers anything, and so is not the one that other tests share."""
    async with ModelServer() as model:
        model.unscripted = model.script("Done.")
        yield model


@pytest.fixture(scope="module")
async def cluster(servers, model):
    services = ("gateway", "admission", "streamer", "worker")
    async with Cluster(servers, services, slots={"default": model.slot(contextTokens=1_000_000)}) as cluster:
        yield cluster


def envelope(protocol, random, *, spoiled):
    """The query and the headers."""
    params = {"subject": "ann"} if protocol in ("ai-sdk", "ag-ui") else {}
    headers = {"A2A-Version": "1.0", "X-Stainless-Retry-Count": random.choice("001")}
    if spoiled:
        text = random.choice(TEXTS)[:1000].encode(errors="surrogatepass")
        if name := random.choice((None, "Idempotency-Key", "Content-Type", *headers)):
            headers[name] = re.sub(rb"[\0\s]", b"", text)
        else:
            params["subject"] = text
    return "&".join(f"{name}={quote(value)}" for name, value in params.items()), headers


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_request_is_answered_or_refused_in_the_protocols_words_without_a_run(cluster, model, protocol):
    path, valid_requests, refusal_in, ending = PROTOCOLS[protocol]
    tenant, random, outcomes = await cluster.tenant(), Random(f"{SEED} {protocol}"), Counter()
    api, locate = Api(tenant.http), {"name": "locate", "runBy": "user", "effect": "read_only"}
    await api.agent(
        tools=["kb_list_docs", "ask_user"], requireApproval=["kb_list_docs"], callerTools=[locate], allowRunTools=True
    )
    ann = await end_user(api, cluster, "ann")

    async def runs():
        async with cluster.database.workspace(tenant.id, read_only=True) as connection:
            return await connection.fetchval("SELECT count(*) FROM agent_runs")

    async def send(http, body, query, headers):
        """What the refusal says, if it is one."""
        before = await runs()
        async with asyncio.timeout(HANG_SECONDS):
            response = await http.post(f"{cluster.url}{path}?{query}", content=json.dumps(body), headers=headers)
        assert response.status_code < 500, response.text
        if (cause := refusal_in(response)) is not None:
            assert 0 < len(cause) <= MAX_CAUSE_CHARACTERS and not INTERNAL_NAME.search(cause), cause[:500]
            assert await runs() == before, cause
        elif is_stream(response):
            assert re.search(ending, re.findall("^data: (.*)", response.text, re.MULTILINE)[-1]), response.text[-500:]
        return cause

    async def waiting_run(last=None):
        """The last one, while it still has all its waits."""
        if last and len((await api.get(last))["waits"]) == len(WAITING.calls):
            return last
        if last:
            await api.http.post(f"/runs/{last['id']}/cancel")
        return await api.get(await ann.run(model.script(WAITING, "Done."), threadId="t", onBusy="enqueue"))

    run = await waiting_run()
    for kind in range(len(valid_requests(run, ""))):
        for number in range(1 + MUTATIONS * EXAMPLES):
            run = await waiting_run(run)
            valid = valid_requests(run, f"new-{kind}-{number}")[kind]
            body, changes = mutated(valid, random) if number else (valid, [])
            http = random.choice((api, api, ann)).http if number else api.http
            query, headers = envelope(protocol, random, spoiled=number % 10 == 9)
            try:
                cause = await send(http, body, query, headers)
                assert number or cause is None, "the first of each kind is valid"
            except Exception as error:
                error.add_note(f"Request {number} of kind {kind}, changed by {changes}, with {query!r} and {headers}")
                raise
            outcomes["refused" if cause else "answered"] += 1
    print(protocol, dict(outcomes))
    assert outcomes["refused"] and model.rejections == []
    for process in (process for replicas in cluster.processes.values() for process in replicas):
        assert "Traceback" not in process.log(), process.log()[-6000:]
