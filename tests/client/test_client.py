"""Both clients against the real stack. The blocking one runs in a thread, behind the async one's interface."""

import asyncio
import pickle
import re
import time
from collections.abc import Iterator
from types import MappingProxyType
from uuid import uuid4

import pytest

from ports_cli.loopback import Reservations
from ports_client import AsyncPorts, DeltaFrame, FinalFrame, LiveText, Ports, PortsError, SuspendedFrame
from tests.client.faulty_network import FaultyNetwork
from tests.support.model_server import Call, Reply
from tests.support.waiting import eventually

SEARCH = Call("kb_search", {"query": "refunds"})


class InThreads:
    def __init__(self, *arguments, **options):
        self._ports = Ports(*arguments, **options)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self._ports.close()

    def __getattr__(self, name):
        method = getattr(self._ports, name)
        if name.startswith(("list_", "stream_")):
            return lambda *arguments, **options: self._iterate(method(*arguments, **options))
        return lambda *arguments, **options: asyncio.to_thread(method, *arguments, **options)

    async def _iterate(self, items):
        assert isinstance(items, Iterator)
        while (item := await asyncio.to_thread(next, items, None)) is not None:
            yield item


@pytest.fixture(params=[InThreads, AsyncPorts], ids=["blocking", "async"])
def client_class(request):
    return request.param


@pytest.fixture
async def network(stack):
    async with FaultyNetwork(stack.process("gateway").port) as network:
        yield network


@pytest.fixture
async def ports(client_class, network, tenant):
    async with client_class(network.url, tenant.key) as ports:
        await ports.add_document("refunds.md", "# Refunds\n\nRefunds take 30 days.")
        await ports.put_agent("helper", {"systemPrompt": "Help."})
        await ports.put_agent("gated", {"systemPrompt": "Help.", "requireApproval": ["kb_search"]})
        yield ports


async def test_a_run_streams_typed_frames_and_ends_with_its_cited_answer(ports, model):
    answer = "Within\u2028 30 days [1]."
    run = await ports.create_run("helper", model.script(SEARCH, answer).task, metadata={"a b": "c&d"})
    call, tool, _, final = [frame async for frame in ports.stream_run(run.id)]
    assert call.tool_calls[0].call_id == tool.call_id and tool.output["results"][0]["path"] == "refunds.md"
    assert (final.answer, final.citations[0].title) == (answer, "Refunds")
    assert [frame.type async for frame in ports.stream_run(run.id, after=tool.index)] == ["model_call", "final"]

    await ports.record_feedback(run.id, "thumbs_up")
    assert (await ports.get_run(run.id)).steps == [step async for step in ports.list_steps(run.id)]
    assert [each.id async for each in ports.list_runs(metadata={"a b": "c&d"})] == [run.id]
    await ports.delete_run(run.id)
    assert [each async for each in ports.list_runs()] == []


async def test_creating_a_run_can_wait_for_its_end_or_its_approval(ports, model):
    metadata = MappingProxyType({"plan": "pro"})
    run = await ports.create_run("helper", model.script("Done.").task, metadata=metadata, wait=60)
    assert (run.answer, run.metadata, run.budgets.max_steps) == ("Done.", metadata, 20)
    gated = await ports.create_run("gated", model.script(SEARCH).task, subject="a/b?c", wait=60)
    assert [each.id async for each in ports.list_approvals(subject="a/b?c")] == [gated.pending_approval.id]
    assert [each async for each in ports.list_approvals(subject="a")] == []
    await ports.erase_subject("a/b?c")
    assert [each.id async for each in ports.list_runs()] == [run.id]


async def test_a_lost_reply_does_not_start_a_second_run(ports, network, model):
    network.cut_before = b"HTTP/1.1 202"
    run = await ports.create_run("helper", model.script().task)
    assert network.sent.count(b"POST /api/v1/agents/helper/runs") == 2
    assert [each.id async for each in ports.list_runs()] == [run.id]


async def test_a_lost_reply_to_what_cannot_be_repeated_is_an_error(ports, network):
    network.cut_before = b"HTTP/1.1 201"
    with pytest.raises(PortsError) as lost:
        await ports.create_key("once")
    assert lost.value.code == "unreachable"
    assert [key.name async for key in ports.list_keys()] == ["admin", "once"]


async def test_a_lost_reply_starts_no_second_eval_and_does_not_hide_a_lost_secret(ports, network, model):
    await ports.put_golden_set("golden", [{"input": model.script().task, "expect": {"contains": "done"}}])
    network.cut_before = b"HTTP/1.1 202"
    started = await ports.create_eval("golden", "helper")
    assert network.sent.count(b"POST /api/v1/evals") == 2
    assert [each.id async for each in ports.list_evals()] == [started.id]

    network.cut_before = b"HTTP/1.1 200"
    with pytest.raises(PortsError):
        await ports.put_webhook("hook", model.url, ["schedule.refused"])
    assert (await ports.get_webhook("hook")).secret is None


async def test_a_stream_cut_within_a_frame_resumes_by_id_with_nothing_lost_or_repeated(ports, network, model):
    run = await ports.create_run("helper", model.script(SEARCH, "Cut here [1].").task)
    whole = [frame async for frame in ports.stream_run(run.id)]
    network.cut_before = b"here [1]"
    assert [frame async for frame in ports.stream_run(run.id)] == whole
    assert re.findall(rb"Last-Event-ID: (\d+)", network.sent) == [str(whole[1].index).encode()]


async def test_following_goes_past_an_approval(ports, model):
    run = await ports.create_run("gated", model.script(SEARCH, "Done.").task)
    assert [frame.type async for frame in ports.stream_run(run.id)] == ["model_call", "suspended"]
    [pending] = [approval async for approval in ports.list_approvals(run_id=run.id)]
    types = []
    async for frame in ports.stream_run(run.id, follow=True):
        types.append(frame.type)
        if isinstance(frame, SuspendedFrame):
            await ports.resolve_approval(run.id, pending.id, "allow")
    assert types == ["model_call", "suspended", "tool_call", "model_call", "final"]


async def test_live_text_drops_a_broken_attempt_and_ends_as_the_answer(ports, model):
    attached, seen_draft = asyncio.Event(), asyncio.Event()
    broken = Reply("A false start that breaks off", hold=seen_draft, hold_after_chunks=3, break_after_chunks=4)

    async def once_attached(_):
        await attached.wait()
        return broken

    script = model.script(SEARCH, [once_attached, "The real answer."])
    run = await ports.create_run("helper", script.task, deltas=True)
    live = LiveText()
    async for frame in ports.stream_run(run.id):
        attached.set()
        text = live.add(frame)
        assert broken.text.startswith(text) or "The real answer.".startswith(text)
        if isinstance(frame, DeltaFrame) and text.startswith("A false"):
            seen_draft.set()
    assert isinstance(frame, FinalFrame) and seen_draft.is_set() and live.text == "The real answer."


@pytest.mark.slow
async def test_a_full_workspace_is_asked_again_no_sooner_than_it_said(client_class, stack, network, model):
    tenant, release = await stack.tenant(max_active_runs=1), asyncio.Event()
    async with (
        client_class(stack.url, tenant.key, max_retries=0) as hasty,
        client_class(network.url, tenant.key) as patient,
    ):
        await hasty.put_agent("helper", {"systemPrompt": "Help."})
        await hasty.create_run("helper", model.script(Reply("Done.", hold=release)).task)
        with pytest.raises(PortsError) as full:
            await hasty.create_run("helper", "One too many.")
        assert (full.value.code, full.value.status) == ("too_many_active_runs", 429)

        began = time.monotonic()
        second = asyncio.create_task(patient.create_run("helper", model.script().task))
        await eventually(lambda: network.sent.count(b"POST") >= 2)
        assert time.monotonic() - began >= full.value.retry_after
        release.set()
        assert (await second).agent == "helper"


async def test_lists_fetch_every_page(ports):
    await ports.add_document("a.txt", b"Bytes are a file.")
    await ports.add_document("b.md", "A lone \ud800 surrogate.")
    assert [each.path async for each in ports.list_documents(page_size=1)] == ["a.txt", "b.md", "refunds.md"]


async def test_refusals_carry_their_code(ports):
    with pytest.raises(PortsError) as refused:
        await anext(ports.stream_run(uuid4()))
    assert (refused.value.code, refused.value.status) == ("not_found", 404)
    assert str(pickle.loads(pickle.dumps(refused.value))) == str(refused.value)
    for slug in ("..", "../keys", "helper?x=1"):
        with pytest.raises(PortsError):
            await ports.get_agent(slug)


async def test_an_end_user_token_reads_its_own_run(client_class, ports, stack, model):
    token = await ports.create_token("ada", ["helper"])
    async with client_class(f"{stack.url}/api/v1/", token.token) as browser:
        run = await browser.create_run("helper", model.script(SEARCH, "Done.").task)
        _, tool, _, final = [frame async for frame in browser.stream_run(run.id)]
        assert (tool.output, final.answer, (await browser.get_run(run.id)).subject) == (None, "Done.", "ada")


async def test_an_absent_server_and_a_server_that_is_not_ports_are_told_apart(client_class, stack):
    with Reservations() as reservations:
        absent, other = f"http://127.0.0.1:{reservations.reserve()}", stack.process("gateway").ops_url
        for url, code in ((absent, "unreachable"), (other, "bad_response")):
            async with client_class(url, "eli_sk_x", max_retries=1) as ports:
                with pytest.raises(PortsError, match=url) as failed:
                    await ports.get_usage()
            assert failed.value.code == code


async def test_a_stream_closes_at_a_wait_and_goes_on_after_answers_events_and_messages(ports, model, network):
    await ports.put_agent("asker", {"systemPrompt": "Help.", "tools": ["ask_user", "wait_for_event"]})
    question, paid = (
        Call("ask_user", {"question": "Which?"}),
        Call("wait_for_event", {"name": "paid", "timeoutSeconds": 99}),
    )
    script = model.script(Reply(calls=[question, paid]), question, "Done.")
    run = await ports.create_run("asker", script.task, thread_id="t")
    *_, waiting = [frame async for frame in ports.stream_run(run.id)]
    assert [wait.kind for wait in waiting.waits] == ["question", "event"]
    [asked] = [wait async for wait in ports.list_waits(kind="question", run_id=run.id)]

    network.cut_before = b"configHash"
    await ports.answer_wait(run.id, asked.id, output=None)
    with pytest.raises(PortsError, match="another answer"):
        await ports.answer_wait(run.id, asked.id, error="No.")
    await ports.post_event(run.id, "paid", {"total": 7})
    await script.wait_for_request(2)
    assert (await ports.get_run(run.id, wait=60)).pending_approval is None
    assert (await ports.create_run("asker", "Never mind.", thread_id="t", on_busy="steer")).id == run.id

    frames = [frame async for frame in ports.stream_run(run.id, follow=True)]
    [message] = [frame for frame in frames if frame.type == "message"]
    assert (message.text, frames[-1].answer) == ("Never mind.", "Done.") and "7" in script.requests[1].tool_results[1]
    assert "message" not in [frame.type async for frame in ports.stream_run(run.id, after=message.index)]


async def test_a_thread_with_a_file_is_read_titled_and_erased(ports, model):
    thread, script = ("helper", "a/b c?"), model.script("Read.")
    file = await ports.upload_file("notes.txt", b"The code is 4711.", subject="ada")
    history = [{"role": "user", "text": "I like tea."}, {"role": "assistant", "text": "Noted."}]
    turn = {"subject": "ada", "thread_id": thread[1], "wait": 60}
    await ports.create_run(
        "helper", script.task, attachments=[file.id], context={"page": "/cart"}, history=history, **turn
    )
    await ports.create_run("helper", "And then?", **turn)
    assert all(part in str(script.requests[0].body) for part in ("4711", "/cart", "I like tea."))
    assert await ports.download_file(file.id) == b"The code is 4711."

    turns = [turn async for turn in ports.list_turns(*thread, subject="ada", order="newest", page_size=1)]
    assert [turn.input for turn in turns] == ["And then?", script.task] and turns[1].attachments == [file]
    await ports.title_thread(*thread, "Codes", subject="ada")
    assert (await ports.get_thread(*thread, subject="ada")).title == "Codes"
    assert (await ports.title_thread(*thread, None, subject="ada")).title == script.task
    assert [each.thread_id async for each in ports.list_threads(subject="ada")] == [thread[1]]
    await ports.delete_thread(*thread, subject="ada")
    assert [each async for each in ports.list_threads()] == []
