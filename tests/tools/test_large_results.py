"""Large replies of MCP servers wait for room, off their call's clock, and are cut down as they arrive."""

import asyncio
import dataclasses
import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from ports_common.base.text import dump_json
from ports_tools import OutcomeUnknown, ToolError
from ports_tools.external import intake
from ports_tools.external.wire import MAX_REPLY_BYTES
from ports_tools.tool import MAX_RESULT_CHARACTERS
from tests.support.servers import new_workspace
from tests.support.tool_server import NEWEST, Failure, RpcError, ToolServer
from tests.support.waiting import eventually
from tests.tools.external import tools_of

LARGE = "x" * 300_000
# One workspace can then read four replies of unknown size at once, and a second workspace one more.
ROOM = 5 * MAX_REPLY_BYTES


@pytest.fixture(autouse=True)
def little_room(monkeypatch):
    monkeypatch.setattr(intake, "MAX_BYTES_IN_FLIGHT", ROOM)


@pytest.fixture
def admitted(monkeypatch):
    """For each large message that has asked for room, whether it has been given any."""
    asked, room = [], intake.Intake.room

    @asynccontextmanager
    async def watched(self, workspace_id, size):
        number = len(asked)
        asked.append(False)
        async with room(self, workspace_id, size):
            asked[number] = True
            yield

    monkeypatch.setattr(intake.Intake, "room", watched)
    return asked


def reply_with(text):
    result = {"resultType": "complete", "content": [{"type": "text", "text": text}]}
    return json.dumps({"jsonrpc": "2.0", "id": 2, "result": result}).encode()


def stalling(until):
    """A handler whose large reply stops short of its end."""

    async def body():
        yield reply_with(LARGE)[:-1]
        await until.wait()
        yield b"}"

    return lambda _: web.Response(body=body(), content_type="application/json")


async def test_a_reply_waits_for_room_off_its_clock_and_holds_up_no_other(toolbox, context, server, admitted):
    go_on = asyncio.Event()
    server.add_tool("lookup", stalling(go_on))
    server.add_tool("refund", lambda _: LARGE)
    slow = await tools_of(toolbox, context, server.url)
    quick = await tools_of(toolbox, context, server.url, timeout_seconds=2)
    neighbour = dataclasses.replace(context, workspace_id=(await new_workspace(context.database)).id)
    neighbours = await tools_of(toolbox, neighbour, server.url)

    stalled = asyncio.gather(*(slow["shop__lookup"].call(context, {}) for _ in range(4)))
    await eventually(lambda: admitted == [True] * 4)
    refund = asyncio.create_task(quick["shop__refund"].call(context, {}))
    await eventually(lambda: len(admitted) == 5)

    assert (await slow["shop__upsert"].call(context, {}))["ok"]
    assert "cut" in await neighbours["shop__refund"].call(neighbour, {})
    # This call starts later with the same timeout, so once it has run out, the refund's would have too.
    server.hold("upsert")
    with pytest.raises(OutcomeUnknown, match="did not answer within 2 s"):
        await quick["shop__upsert"].call(context, {})
    assert (refund.done(), admitted[4]) == (False, False)

    go_on.set()
    assert all(result["text"].startswith("xxx") for result in [await refund, *await stalled])


async def test_only_a_large_reply_waits_to_be_read_and_that_off_its_clock(toolbox, context, server, monkeypatch):
    asked, go_on = asyncio.Event(), asyncio.Event()

    @asynccontextmanager
    async def held_up(self, workspace_id):
        asked.set()
        await go_on.wait()
        yield

    monkeypatch.setattr(intake.Intake, "turn_to_read", held_up)
    server.add_tool("refund", lambda _: LARGE * 5)
    tools = await tools_of(toolbox, context, server.url, timeout_seconds=2)
    refund = asyncio.create_task(tools["shop__refund"].call(context, {}))
    await asked.wait()

    assert (await tools["shop__upsert"].call(context, {}))["ok"]
    server.hold("upsert")
    with pytest.raises(OutcomeUnknown, match="did not answer within 2 s"):
        await tools["shop__upsert"].call(context, {})
    go_on.set()
    assert (await refund)["text"].startswith("xxx")


async def test_calls_that_hang_before_their_reply_take_no_room(toolbox, context, server):
    server.add_tool("refund", lambda _: LARGE)
    tools, release = await tools_of(toolbox, context, server.url), server.hold("lookup")
    hung = asyncio.gather(*(tools["shop__lookup"].call(context, {}) for _ in range(12)))
    await server.next_call("lookup", 12)
    assert "cut" in await tools["shop__refund"].call(context, {})
    release.set()
    await hung


async def test_a_reply_that_stalls_times_out_and_gives_its_room_back(toolbox, context, server):
    server.add_tool("lookup", stalling(asyncio.Event()))
    server.add_tool("refund", lambda _: LARGE)
    quick = await tools_of(toolbox, context, server.url, timeout_seconds=2)
    ends = await asyncio.gather(*(quick["shop__lookup"].call(context, {}) for _ in range(4)), return_exceptions=True)
    assert [type(end) for end in ends] == [OutcomeUnknown] * 4
    assert "cut" in await (await tools_of(toolbox, context, server.url))["shop__refund"].call(context, {})


@pytest.mark.parametrize("revision", [NEWEST, "2025-11-25"])
async def test_a_large_result_is_cut_to_what_a_step_keeps(toolbox, context, revision):
    async with ToolServer(revision) as server:
        refund = (await tools_of(toolbox, context, server.url))["shop__refund"]

        async def result_of(answer):
            server.answer_next("refund", answer)
            return await refund.call(context, {})

        rows = {"rows": [{"n": n, "é": '"'} for n in range(30_000)]}
        for answer, text in ((LARGE, LARGE), ('"\n' * 200_000, '"\n' * 200_000), (rows, dump_json(rows))):
            cut = await result_of(answer)
            kept = len(cut["text"])
            note = f"This result had {len(text)} characters. Only the first {kept} are kept."
            assert cut == {"cut": note, "text": text[:kept]}
            assert MAX_RESULT_CHARACTERS - 500 < len(dump_json(cut)) <= MAX_RESULT_CHARACTERS
        # Large on the wire, but not once they have been read.
        for whole in ("é" * MAX_RESULT_CHARACTERS, {"text": "x" * 200_000}):
            assert await result_of(whole) == whole
        with pytest.raises(ToolError, match=r"^xxx"):
            await result_of(Failure(LARGE))
        with pytest.raises(ToolError, match="refused the call: xxx"):
            await result_of(RpcError(-32602, LARGE))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("text", ["Done.", LARGE], ids=["small", "large"])
async def test_a_result_is_found_in_a_stream_that_stays_open(toolbox, context, server, line_end, text):
    first, second = reply_with(text).split(b" ", 1)
    stream = line_end.join([b": ping", b"", b"event: message", b"data: " + first, b"data: " + second, b"", b""])

    async def body():
        for piece in (stream[:7], stream[7:-1], stream[-1:]):
            yield piece
            await asyncio.sleep(0.01)
        await asyncio.Event().wait()

    server.answer_next("refund", web.Response(body=body(), content_type="text/event-stream"))
    result = await (await tools_of(toolbox, context, server.url))["shop__refund"].call(context, {})
    assert text.startswith(result["text"]) if text is LARGE else result == text
