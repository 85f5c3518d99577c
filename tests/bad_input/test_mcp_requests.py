"""A malformed MCP request gets a client error, and leaves no traceback in the log."""

import json

import pytest

from tests.support.furnished import MARK, furnish
from tests.support.runs import ok

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
# JSON-RPC's: not JSON, not a request, no such method, bad parameters. Then MCP's, for headers and revisions.
CLIENT_ERRORS = {-32700, -32600, -32601, -32602, -32020, -32021, -32022}
LATEST = "2026-07-28"
BAD_VALUES = [None, True, -1, 10**30, 0.5, "", "\0", "\ud800", "'\\%:*|&!(", "é" * 5000, [[]], {"\0": "\ud800"}]


def request(method="tools/call", **members):
    return {"jsonrpc": "2.0", "id": 1, "method": method, **members}


def call(name, /, **arguments):
    return request(params={"name": name, "arguments": arguments})


@pytest.fixture(scope="module")
async def furnished(stack, model):
    return await furnish(stack, model)


@pytest.fixture(scope="module")
async def post(stack, furnished):
    processes = [stack.process("gateway"), stack.process("mcp")]
    before = [process.log().count("Traceback") for process in processes]

    async def post(body, revision=None, headers=None):
        if revision and isinstance(body, dict) and isinstance(params := body.get("params", {}), dict):
            meta = {
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            body = {**body, "params": {"_meta": meta, **params}}
            named = {"Mcp-Method": body.get("method"), "Mcp-Name": params.get("name")}
            headers = {
                name: text
                for name, text in named.items()
                if str(text).isascii() and str(text).isprintable() and isinstance(text, str)
            } | (headers or {})
        sent = HEADERS | ({"MCP-Protocol-Version": revision} if revision else {}) | (headers or {})
        content = body if isinstance(body, bytes) else json.dumps(body)
        return await furnished.tenant.http.post(f"{stack.url}/api/mcp", content=content, headers=sent)

    yield post
    assert [process.log().count("Traceback") for process in processes] == before, [p.log() for p in processes]


def is_client_error(response):
    if response.status_code != 200:
        return 400 <= response.status_code < 500
    return response.json().get("error", {}).get("code") in CLIENT_ERRORS


MALFORMED = {
    "empty": b"",
    "cut off": b'{"jsonrpc": "2.0"',
    "not UTF-8": b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}',
    "deep": b"[" * 500_000,
    "deep arguments": json.dumps(call("kb_search", query=0)).replace("0}", "[" * 900 + "]" * 900 + "}").encode(),
    "long number": b'{"jsonrpc": "2.0", "method": "x", "id": ' + b"9" * 5000 + b"}",
    "too large": b" " * (1024 * 1024 + 1),
    "scalar": 7,
    "batch": [request("ping")],
    "other version": request("ping", jsonrpc="1.0"),
    "no method": {"jsonrpc": "2.0", "id": 1},
    "unknown method": request("tools/\0"),
    "half a character": request("\ud800"),
    "half a character as id": request("x", id="\ud800"),
    "list as params": request(params=[1]),
    "no params": request(),
    "number as name": call(7),
    "unknown tool": call("\0"),
    "half a character as tool": call("\ud800"),
    "list as arguments": request(params={"name": "kb_search", "arguments": [1]}),
    "number as meta": request(params={"name": "kb_search", "_meta": 7}),
    "number as cursor": request("tools/list", params={"cursor": 7}),
    "empty initialize": request("initialize", params={}),
}


@pytest.mark.parametrize("revision", [None, LATEST])
async def test_a_malformed_message_is_a_client_error(post, revision):
    replies = {name: await post(body, revision) for name, body in MALFORMED.items()}
    faults = {
        name: (reply.status_code, reply.text[:200]) for name, reply in replies.items() if not is_client_error(reply)
    }
    assert not faults, "\n".join(map(str, faults.items()))


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Type": "text/plain"},
        {"Accept": "text/html"},
        {"MCP-Protocol-Version": b"\xff"},
        {"Mcp-Method": "ping"},
        {"Mcp-Name": "=?base64?!!?="},
        {"Origin": b"http://\xff.example"},
        {"X-Workspace-Id": "7"},
    ],
    ids=lambda headers: next(iter(headers)),
)
async def test_a_bad_header_is_a_client_error(post, headers):
    assert ok(await post(call("kb_list_docs"), LATEST))["result"]["structuredContent"]
    assert is_client_error(reply := await post(call("kb_list_docs"), LATEST, headers)), reply.text


async def test_no_argument_of_any_tool_makes_it_fail(post, furnished):
    valid = {"query": MARK, "name": MARK, "entity": MARK, "docId": furnished.ids["documents"]}
    faults, count = [], 0
    for tool in ok(await post(request("tools/list")))["result"]["tools"]:
        fields = tool["inputSchema"]["properties"] if tool["name"] != "eli_query" else ()
        required = {name: valid[name] for name in fields if name in valid}
        for name, value in ((name, value) for name in fields for value in BAD_VALUES):
            reply, count = await post(call(tool["name"], **required | {name: value}), LATEST), count + 1
            if not is_client_error(reply) and ('"result"' not in reply.text or "operator's log" in reply.text):
                faults.append((tool["name"], name, ascii(value)[:30], reply.status_code, reply.text[:100]))
    assert not faults, "\n".join(map(str, faults))
    assert count > 200
