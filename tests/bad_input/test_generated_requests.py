"""Schemathesis sends what the OpenAPI document allows and what it forbids, and holds each reply to the document.

For a deeper search: FUZZ_SEED=7 FUZZ_EXAMPLES=200 make test-all ARGS=tests/bad_input/test_generated_requests.py
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, clean_environment
from tests.support.furnished import MARK, QUERIES, furnish
from tests.support.model_server import Call
from tests.support.receiver import Receiver
from tests.support.runs import Api, ok
from tests.support.tool_server import ToolServer

SEED, EXAMPLES = os.environ.get("FUZZ_SEED", "1"), os.environ.get("FUZZ_EXAMPLES", "4")
# These need something that has failed, or that an earlier deletion may have taken with it.
OUT_OF_REACH = {"resumeRun", "retryTask", "deleteGoldenCase", "deleteMemory", "deleteRelation", "deleteSchedule"}
ACCOUNT = {"headers": {"Authorization": "Bearer own"}}
CONFIG = Path(__file__).with_name("schemathesis.toml")


@pytest.mark.slow
@pytest.mark.timeout(300 + 10 * int(EXAMPLES))
async def test_no_request_gets_a_server_error_or_a_reply_outside_the_document(servers, model, tmp_path):
    slots = {"default": model.slot(), "extractive": {"model": "extractive"}}
    async with Cluster(servers, slots=slots) as stack, Receiver() as receiver, ToolServer() as tools:
        known = await known_values(stack, model, receiver, tools)
        (tmp_path / "known.json").write_text(json.dumps(known))
        # What is deleted is deleted last.
        for choice in ("exclude", "include"):
            # Each time, since they go when a request gives their server another URL.
            ok(await stack.client(known["key"]).put("/subjects/connected/credentials/tried", json=ACCOUNT))
            assert await schemathesis(stack, tmp_path, f"--{choice}-method=DELETE") == 0
        for [process] in stack.processes.values():
            assert "Traceback" not in process.log()
    replies = [line.split() for line in (tmp_path / "replies").read_text().splitlines()]
    never_succeeded = {name for name, _ in replies} - {name for name, status in replies if status < "300"}
    assert never_succeeded <= OUT_OF_REACH


async def known_values(stack, model, receiver, tools):
    furnished = await furnish(stack, model)
    named = dict.fromkeys(("slug", "name", "subject", "threadId"), MARK)
    api, asking = Api(furnished.tenant.http), model.script(Call("ask_user", {"question": "Which?"}))
    await api.agent("asking", tools=["ask_user"])
    answered, told = [await api.run(asking, "asking", threadId=MARK) for _ in range(2)]
    ok(await api.http.put("/mcp-servers/tried", json=tools.registration()))
    unforked = await api.run(model.script(), "asking")
    return {
        # Requests that hold whatever was generated, about things that no other operation can end first.
        "whole": {
            "answerWait": {"path": {"id": answered["id"], "waitId": answered["waits"][0]["id"]}, "body": {"output": 1}},
            "postEvent": {"path": {"id": told["id"]}, "body": {"name": MARK}},
            "tryMcpServer": {"path": {"name": "tried"}, "body": None},
            "callMcpTool": {"path": {"name": "tried"}, "body": {"tool": "lookup", "allowSideEffects": True}},
            "putCredentials": {"path": {"subject": "connected", "server": "tried"}, "body": ACCOUNT},
            "deleteCredentials": {"path": {"subject": "connected", "server": "tried"}, "body": None},
            "deleteRun": {"path": {"id": unforked["id"]}, "body": None},
            "deleteThread": {"path": {"slug": "asking", "threadId": MARK}, "body": None},
        },
        "key": furnished.tenant.key,
        "operatorKey": await stack.operator_key(),
        "ids": furnished.ids,
        "paths": named
        | {
            "chunkId": furnished.chunk_id,
            "externalId": (await stack.tenant()).external_id,
        },
        "queries": QUERIES,
        "urls": {"putWebhook": receiver.url, "putMcpServer": receiver.url, "putConnector": stack.urls.service},
        "bodies": {
            "resolveApproval": {"approvalId": furnished.bodies["resolveApproval"]["approvalId"]},
            "claimWaits": {"agent": MARK, "waitSeconds": 0},
            "putSchedule": {"agent": MARK, "cron": "@yearly", "timezone": "Europe/Paris"},
            "createToken": {"agents": [MARK]},
            "createEval": {"set": MARK, "agent": MARK, "versions": [], "judgeSlot": "default"},
            "putQuery": {"connector": MARK, "sql": "SELECT 1"},
            "putGoldenSet": furnished.bodies["putGoldenSet"],
            "putRelation": {"from": MARK, "to": "other"},
            "putSearchSettings": {"language": "german"},
        },
    }


async def schemathesis(stack, folder, selection):
    options = [f"--seed={SEED}", f"--max-examples={EXAMPLES}", selection, "--no-color"]
    hooks = {"SCHEMATHESIS_HOOKS": str(CONFIG.with_name("steering.py")), "STEERING_FOLDER": str(folder)}
    command = ["-m", "schemathesis.cli", f"--config-file={CONFIG}", "run", f"{stack.url}/openapi.json", *options]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, cwd=folder, env=clean_environment() | hooks
    )
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.kill()
