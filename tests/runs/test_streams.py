"""A run's stream: replay, following, resuming and closing."""

import asyncio
from uuid import UUID

from ports_common.base.settings import ServiceSettings
from ports_common.service.bus import Bus
from ports_streamer import run_tail
from ports_streamer.tails import Tails
from tests.support.model_server import Call, Fail, Reply
from tests.support.runs import Api, ok, refused
from tests.support.waiting import eventually

SEARCH = Call("kb_search", {"query": "refund"})


def types(frames):
    return [frame["type"] for frame in frames]


async def test_a_live_reader_and_a_late_one_get_the_same_frames(api, model):
    await api.document("refunds.md", "Refunds take 30 days.")
    await api.agent()
    run = await api.start(model.script(SEARCH, Reply("30 days\u2028[1].", hold=(release := asyncio.Event()))))
    async with api.stream(run) as frames:
        live = [await anext(frames), await anext(frames)]
        release.set()
        live += [frame async for frame in frames]
    assert live == await api.frames(run)

    model_call, tool_call, _, final = live
    run = await api.get(run)
    assert [frame.get("_id") for frame in live] == [0, 1, 2, None]
    assert model_call["toolCalls"] == [{"callId": "0-0", "name": "kb_search", "input": SEARCH.arguments}]
    assert (tool_call["type"], tool_call["output"]) == ("tool_call", run["steps"][1]["output"])
    shared = ("status", "answer", "output", "citations", "tokensIn", "tokensOut", "costUsd")
    assert {name: final[name] for name in shared} == {name: run[name] for name in shared}


async def test_a_reader_resumes_by_event_id_or_by_after(api, model):
    await api.agent()
    run = await api.run(model.script(SEARCH, "Done."))
    everything = await api.frames(run)
    assert await api.frames(run, after=0) == everything[1:]
    assert await api.frames(run, {"Last-Event-ID": "1"}, after=0) == everything[2:]
    assert await api.frames(run, after=99) == everything[3:]


async def test_a_stream_closes_at_an_approval_and_goes_on_after_the_decision(api, model):
    await api.agent(requireApproval=["kb_search"])
    run = await api.start(model.script(SEARCH, "Done."))
    before = await api.frames(run)
    assert types(before) == ["model_call", "suspended"]
    assert (before[1]["toolName"], before[1]["reason"], before[1]["input"]) == ("kb_search", "review", SEARCH.arguments)

    async with api.stream(run, follow=True, after=0) as following:
        assert await anext(following) == before[1]
        ok(await api.decide({**run, "pendingApproval": {"id": before[1]["approvalId"]}}, "allow"))
        after = await api.frames(run, after=0)  # it joins a tail that has just seen the run suspended
        assert [frame async for frame in following] == after
    assert [(frame["type"], frame.get("index")) for frame in after] == [
        ("tool_call", 2),
        ("model_call", 3),
        ("final", None),
    ]


async def test_a_failed_or_cancelled_run_closes_with_an_error_frame(api, model):
    await api.agent()
    failed = (await api.frames(await api.start(model.script(Fail(400)))))[-1]
    assert (failed["type"], failed["status"], failed["code"]) == ("error", "failed", "model_rejected")

    script = model.script(Reply(hold=asyncio.Event()))
    run = await api.start(script)
    async with api.stream(run) as frames:
        await script.wait_for_request()
        await api.cancel(run)
        last = [frame async for frame in frames][-1]
    assert (last["type"], last["status"], last["code"]) == ("error", "cancelled", "cancelled")


async def test_revoking_a_key_closes_its_open_stream(api, stack, model):
    await api.agent(requireApproval=["kb_search"])
    run = await api.run(model.script(SEARCH))
    key = ok(await api.http.post("/keys", json={"name": "reader"}))
    reader = Api(stack.client(key["key"]))
    async with reader.stream(run, follow=True) as frames:
        ok(await api.http.delete(f"/keys/{key['id']}"), 204)
        assert types([frame async for frame in frames]) == ["model_call", "suspended"]
    refused(await reader.http.get(f"/runs/{run['id']}/stream"), 401, "unauthenticated")


async def test_a_run_larger_than_one_grpc_message_is_read_whole(api, model, shop):
    shop.add_tool("dump", lambda call: "é" * 240_000)
    await api.agent(tools=["shop__dump"], budgets={"maxTokens": 20_000})
    run = await api.run(model.script(Reply(calls=[Call("shop__dump", {"part": part}) for part in range(10)])))
    assert [len(step["output"]) for step in run["steps"][1:11]] == [240_000] * 10
    assert sum(frame["type"] == "tool_call" for frame in await api.frames(run)) == 10

    paged, cursor = [], None
    while not paged or cursor:
        page = ok(await api.http.get(f"/runs/{run['id']}/steps", params={"cursor": cursor or ""}))
        assert len(page["items"]) < 11
        paged, cursor = paged + page["items"], page["nextCursor"]
    assert paged == run["steps"]


async def test_a_cursor_beyond_the_log_does_not_leave_other_readers_to_the_poll(stack, tenant, api, model, monkeypatch):
    monkeypatch.setattr(run_tail, "POLL_SECONDS", 3600)
    await api.agent()
    first, second = asyncio.Event(), asyncio.Event()
    script = model.script(Reply(calls=[Call("kb_list_docs")], hold=first), Reply("Done.", hold=second))
    run = await api.start(script)
    await script.wait_for_request()

    async with Bus.open(ServiceSettings(database_url="unused", nats_url=stack.nats_url), "test") as bus:
        with Tails(stack.database, bus).open(tenant.id, UUID(run["id"]), first_step=500) as tail:
            await tail.join()
            await bus.client.flush()
            first.set()
            await eventually(lambda: tail.step_count == 2)
    second.set()
