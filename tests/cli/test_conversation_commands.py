"""`ports chat`, `ports waits` and `ports threads`, and `ports run` when its run waits."""

import asyncio
import json
import signal

import pytest

from tests.cli.terminal import on_a_terminal
from tests.support.model_server import Call, Fail, Reply
from tests.support.runs import ok
from tests.support.waiting import eventually

WHICH = Call("ask_user", {"question": "Which order?", "choices": ["The lamp", "The desk"]})
PAID = Call("wait_for_event", {"name": "paid", "timeoutSeconds": 600})
SEARCH = Call("kb_search", {"query": "refunds"})
HOSTILE = "[bold red]loud[/] \x1b]0;title\x07\x1b[2J\u202eback"
SHOWN = r"[bold red]loud[/] \x1b]0;title\x07\x1b[2J\u202eback"


@pytest.fixture(autouse=True)
async def agent(api):
    await api.document("refunds.md", "# Refunds\n\nRefunds take 30 days.")
    tools = ["kb_search", "ask_user", "wait_for_event", "sleep"]
    await api.agent(tools=tools, requireApproval=["kb_search"], allowRunTools=True)


def lines(*typed):
    return "".join(f"{line}\n" for line in typed)


def in_order(text, *parts):
    places = [text.index(part) for part in parts]
    return places == sorted(places)


async def test_a_piped_chat_answers_decides_attaches_and_is_continued_with_its_history(ports, model, tmp_path):
    (notes := tmp_path / "my notes.txt").write_text("The code is 4711.")
    first = model.script(Reply("Let me see.", [WHICH, SEARCH]), "Within 30 days [1].")
    second, third = model.script("I have read it.", task="/etc is full"), model.script("Welcome back.")
    typed = lines(first.task, "2", "allow", "", f"/attach {notes}", f"/{second.task}")
    chat = await ports("chat", "helper", "--subject", "ada", "--context", '{"page": "/cart"}', typed=typed)
    assert in_order(chat.out, "Let me see.", "Within 30 days [1].", "[1] Refunds", "I have read it.")
    assert in_order(chat.err, "Which order?", "2. The desk", "kb_search needs approval")
    assert "The desk" in first.requests[-1].tool_results[0] and "/cart" in first.requests[0].last.briefing
    assert second.requests[0].last.text.startswith("/etc is full") and "4711" in str(second.requests[0].body)

    assert "no thread without a subject" in (await ports("chat", "helper", "--continue", code=1)).cause
    again = await ports("chat", "helper", "--subject", "ada", "--continue", typed=lines(third.task, "/quit", "Unsent"))
    assert in_order(again.out, first.task, "Which order?", "you> The desk", "[my notes.txt]", "Welcome back.")
    assert "I have read it." in [message.text for message in third.requests[0].messages] and len(third.requests) == 1


async def test_a_script_that_is_out_of_step_approves_nothing_and_a_later_chat_takes_the_turn_up(ports, model):
    script = model.script(SEARCH, "Done.")
    stopped = await ports("chat", "helper", "--thread", "t", typed=lines(script.task, "And shipping?", "yes"), code=7)
    [approval] = (await ports("approvals", "--json")).json["items"]
    assert f"--approval {approval['id']}" in stopped.err
    assert in_order((await ports("chat", "helper", "--thread", "t", typed=lines("a"))).out, script.task, "Done.")


async def test_a_piped_chat_stops_at_a_failed_turn(ports, model):
    unsent = model.script("Never.")
    result = await ports("chat", "helper", typed=lines(model.script(Fail(400)).task, unsent.task), code=3)
    assert "model_rejected" in result.out and unsent.requests == []


@pytest.mark.slow
async def test_on_a_terminal_text_is_live_ctrl_c_cancels_and_a_message_replaces_what_was_left(ports, model):
    release = asyncio.Event()
    slow = model.script(Reply("Early words come first, late ones after.", hold=asyncio.Event(), hold_after_chunks=3))
    gated = model.script(Reply(calls=[SEARCH], hold=release), "As you wish.")
    with on_a_terminal("chat", "helper") as (process, screen, type_):

        async def sees(text, times=1):
            await eventually(lambda: screen().count(text) >= times)

        await sees("you> ")
        type_(lines(slow.task))
        await sees("Early words")
        process.send_signal(signal.SIGINT)
        await sees("you> ", 2)
        type_(lines("/attach missing.txt"))
        await sees("missing.txt: No such file")
        await sees("you> ", 3)
        type_(lines(gated.task))
        await gated.wait_for_request()
        type_(lines("yes"))  # before there is anything to say yes to
        release.set()
        await sees("[l]ater?")
        type_(lines("l"))
        await sees("you> ", 4)
        type_(lines("/continue"))
        await sees("[l]ater?", 2)
        type_(lines("l"))
        await sees("you> ", 5)
        type_(lines("Do not search."))
        await sees("you> ", 6)
        type_(lines("/quit"))
        await eventually(lambda: process.poll() is not None)
        assert process.returncode == 0 and "As you wish." in screen() and "late ones" not in screen()
    runs = (await ports("runs", "list", "--json")).json["items"]
    assert [run["status"] for run in runs] == ["succeeded", "cancelled"]
    assert [each["status"] for each in (await ports("approvals", "--decided", "--json")).json["items"]] == ["cancelled"]


async def test_a_run_that_waits_exits_with_7_and_is_answered_by_command(ports, model):
    script = model.script(Reply(calls=[WHICH, PAID]), Call("sleep", {"seconds": 0}), "Done.")
    stopped = await ports("run", "helper", script.task, "--json", code=7)
    run_id, question = stopped.json["id"], stopped.json["waits"][0]["id"]
    assert f"ports waits answer {run_id} {question}" in stopped.err and f"waits event {run_id} paid" in stopped.err
    listed = (await ports("waits", "--kind", "question")).out
    assert question in listed and "Which order?" in listed and "paid" not in listed
    assert in_order((await ports("runs", "show", run_id)).out, "OPEN WAIT", question, "paid")

    await ports("waits", "answer", run_id, question, code=2)
    await ports("waits", "answer", run_id, question, "12.10")
    assert "another answer" in (await ports("waits", "answer", run_id, question, "--error", "No.", code=1)).cause
    assert "not valid JSON" in (await ports("waits", "event", run_id, "paid", "--data", "1e999", code=1)).cause
    await ports("waits", "event", run_id, "paid", "--data", '{"total": 7}')
    await ports("runs", "watch", run_id)
    answer, event, _ = script.requests[-1].tool_results
    assert "12.10" in answer and json.loads(event) == {"total": 7}
    assert "answered: 12.10" in (await ports("runs", "show", run_id)).out


async def test_asking_takes_answers_and_results_and_waits_for_an_event(ports, model, tenant, tmp_path):
    async def only_the_event_is_left():
        waits = ok(await tenant.http.get("/waits"))["items"]
        return [wait["kind"] for wait in waits] == ["event"] and waits[0]["runId"]

    (tools := tmp_path / "tools.json").write_text('[{"name": "locate"}]')
    (history := tmp_path / "history.json").write_text('[{"role": "user", "text": "I like tea."}]')
    (notes := tmp_path / "notes.md").write_text("The code is 4711.")
    how_many = Call("ask_user", {"question": "How many?", "choices": ["2", "5"]})
    script = model.script(Reply(calls=[PAID, how_many, Call("locate")]), "Done.")
    options = ("--tools", tools, "--history", history, "--attach", notes, "--on-approval", "ask", "-q")
    running = asyncio.create_task(ports("run", "helper", script.task, *options, typed=lines("2", '{"city": "Oslo"}')))
    ok(await tenant.http.post(f"/runs/{await eventually(only_the_event_is_left)}/events", json={"name": "paid"}))
    assert (await running).out == "Done.\n"
    _, number, place = script.requests[-1].tool_results
    assert number.strip('"') == "2" and "Oslo" in place
    assert all(part in str(script.requests[0].body) for part in ("I like tea.", "4711"))


async def test_threads_are_listed_titled_and_erased(ports, model):
    thread = ("helper", "t 1", "--subject", "ada")
    await ports("run", "helper", model.script("Hello.").task, "--thread", "t 1", "--subject", "ada")
    await ports("threads", "title", *thread, "Greetings")
    assert in_order((await ports("threads", "list", "--agent", "helper")).out, "t 1", "ada", "Greetings")
    assert [turn["answer"] for turn in (await ports("threads", "show", *thread, "--json")).json["items"]] == ["Hello."]
    assert "not_found" in (await ports("threads", "show", "helper", "t 1", code=1)).cause
    assert "Do the task." in (await ports("threads", "title", *thread, "")).out
    await ports("threads", "delete", *thread)
    assert (await ports("threads", "list", "--json")).json == {"items": []}


async def test_questions_and_messages_stay_text(ports, model):
    question = Call("ask_user", {"question": HOSTILE, "choices": [HOSTILE]})
    script = model.script(Reply(HOSTILE, [question]), HOSTILE)
    asked = await ports("run", "helper", script.task, HOSTILE, "--thread", "t", code=7)
    shown = [asked, await ports("waits"), await ports("threads", "show", "helper", "t")]
    steered = await ports("run", "helper", HOSTILE, "--thread", "t", "--on-busy", "steer")
    [run] = (await ports("runs", "list", "--json")).json["items"]
    steps = await ports("runs", "show", run["id"])
    assert f"user  {SHOWN}" in steered.out
    assert [line for line in steps.out.splitlines() if " message " in line and SHOWN in line]
    for result in (*shown, steered, steps, await ports("chat", "helper", "--thread", "t")):
        assert SHOWN in result.out
        assert (result.out + result.err).replace("\n", "").isprintable()
