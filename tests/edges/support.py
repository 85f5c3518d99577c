"""What the tests of every protocol say to the agent `helper`."""

import asyncio

from tests.support.model_server import Call, Reply
from tests.support.runs import ok
from tests.support.waiting import eventually

HANDBOOK = "# Returns\n\nLamps can be returned within 30 days."
SOURCE = "https://shop.example/returns"
CITED = "You have 30 days [1]."
LONG = "One two three four five six."
SEARCH = Reply("Let me look.", [Call("kb_search", {"query": "return lamps"})])
REFUND = Call("shop__refund", {"orderId": "A1"})
ASK = Call("ask_user", {"question": "Which order?"})
LOCATE = {"description": "Where the user is.", "parameters": {"type": "object", "properties": {}}}
AI_SDK, AG_UI, A2A = (f"/agents/helper/{name}" for name in ("ai-sdk", "ag-ui", "a2a"))
VERSION = {"A2A-Version": "1.0"}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def halting(text=LONG, **fields):
    """A reply that stops after three words, and the event that lets it go on."""
    go_on = asyncio.Event()
    return Reply(text, hold=go_on, hold_after_chunks=3, **fields), go_on


async def runs_of(api):
    return ok(await api.http.get("/runs"))["items"]


async def only_run(api):
    [run] = await eventually(lambda: runs_of(api))
    return run


async def token_for(api, subject, agents=("helper",)):
    return ok(await api.http.post("/tokens", json={"subject": subject, "agents": agents}))["token"]


def said(request):
    """All the text of a request to the model."""
    return " ".join(message.text + message.briefing for message in request.messages)
