"""Live tokens, and the text that a client puts together from them."""

import asyncio
from uuid import UUID

import nats

from ports_common.service.bus import run_subject
from tests.harness.runs import SEARCH, cost, retries
from tests.support.model_server import Reply

ANSWER = "Café 😀 語 and then the rest."


class Screen:
    """Assembles deltas as a client is meant to."""

    def __init__(self, frames):
        self._frames, self._attempt = frames, None
        self.text = ""

    async def read_until(self, text):
        async with asyncio.timeout(30):
            while self.text != text:
                frame = await anext(self._frames)
                if frame["type"] != "delta":
                    continue
                if (frame["index"], frame["attempt"]) != self._attempt:
                    self._attempt, self.text = (frame["index"], frame["attempt"]), ""
                assert (frame["offset"], "_id" in frame) == (len(self.text), False)
                self.text += frame["text"]

    async def rest(self):
        return [frame async for frame in self._frames if frame["type"] != "delta"]


async def watched(api, model, *attempts):
    """A run that stands at an approval, so that a reader can be attached before the reply begins."""
    await api.agent(requireApproval=["kb_search"])
    script = model.script(SEARCH, list(attempts))
    return script, await api.run(script, deltas=True)


async def attach(api, run, frames):
    assert [(await anext(frames))["type"] for _ in range(2)] == ["model_call", "suspended"]
    await api.decide(run, "allow")
    return Screen(frames)


async def test_after_a_broken_stream_and_a_retry_the_assembled_text_is_the_answer(api, model):
    breaks, goes_on = asyncio.Event(), asyncio.Event()
    script, run = await watched(
        api,
        model,
        Reply("A false start that is lost", hold=breaks, hold_after_chunks=3, break_after_chunks=3),
        Reply(ANSWER, hold=goes_on, hold_after_chunks=len(ANSWER.split())),
    )
    async with api.stream(run, follow=True) as frames:
        screen = await attach(api, run, frames)
        await screen.read_until("A false start ")
        breaks.set()
        await screen.read_until(ANSWER)
        goes_on.set()
        step, final = await screen.rest()

    run = await api.get(run)
    assert step["text"] == final["answer"] == run["answer"] == ANSWER
    assert (retries(run), run["costEstimated"]) == (["unavailable"], True)
    assert cost(run) >= script.bill
    assert "delta" not in [frame["type"] for frame in await api.frames(run)]


async def test_a_late_joiner_catches_up_and_offsets_count_code_points(api, model):
    goes_on, ends = asyncio.Event(), asyncio.Event()
    _, run = await watched(api, model, Reply(ANSWER, hold=goes_on, hold_after_chunks=3, hold_at_end=ends))
    async with api.stream(run, follow=True) as frames:
        early = await attach(api, run, frames)
        await early.read_until("Café 😀 語 ")
        async with api.stream(run) as late_frames:
            late = Screen(late_frames)
            await late.read_until("Café 😀 語 ")
            goes_on.set()
            await early.read_until(ANSWER)
            await late.read_until(ANSWER)
            ends.set()
            assert (await late.rest())[-1]["answer"] == ANSWER


async def test_a_first_reader_catches_up_on_text_that_no_streamer_was_following(api, model, cluster):
    _, run = await watched(api, model, Reply(ANSWER, hold=(goes_on := asyncio.Event()), hold_after_chunks=3))
    async with await nats.connect(cluster.nats_url) as bus:
        published = await bus.subscribe(run_subject(UUID(run["id"]), "delta"))
        await bus.flush()
        await api.decide(run, "allow")
        while "語".encode() not in (await published.next_msg(30)).data:
            pass
    async with api.stream(run) as frames:
        screen = Screen(frames)
        await screen.read_until("Café 😀 語 ")
        goes_on.set()
        assert (await screen.rest())[-1]["answer"] == ANSWER


async def test_a_cancelled_reply_keeps_the_text_that_was_shown(api, model):
    _, run = await watched(api, model, Reply(ANSWER, hold=asyncio.Event(), hold_after_chunks=2))
    async with api.stream(run, follow=True) as frames:
        screen = await attach(api, run, frames)
        await screen.read_until("Café 😀 ")
        await api.cancel(run)
        step, error = await screen.rest()
    assert (step["status"], step["text"], step["costUsd"] > 0, error["code"]) == (
        "cancelled",
        screen.text,
        True,
        "cancelled",
    )


async def test_a_run_that_asks_for_no_deltas_streams_nothing_from_its_provider(api, model):
    await api.agent()
    frames = await api.frames(await api.start(script := model.script(ANSWER)))
    assert ([frame["type"] for frame in frames], script.requests[0].stream) == (["model_call", "final"], False)
