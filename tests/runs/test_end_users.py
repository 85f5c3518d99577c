"""An end user's token reaches only what was meant for it, and can do only what it was minted for."""

import asyncio

import pytest

from tests.support.model_server import Call, Fail, Reply
from tests.support.runs import Api, end_user, ok, refused, steps_of, waits_for
from tests.support.unattended import finished, items, results, start_eval
from tests.support.waiting import eventually

REFUND = Call("shop__refund", {"orderId": "A1"})


@pytest.fixture
async def ann(api, stack, shop):
    await api.agent(tools=["shop__*", "memory_save", "memory_search"], requireApproval=["shop__refund"])
    return await end_user(api, stack, "ann", metadata={"plan": "free"}, allow=["fork", "resume"])


def heard(script):
    return str(script.requests[0].messages)


async def test_a_backends_run_is_out_of_its_subjects_reach_unless_it_is_made_visible(api, ann, model):
    hidden = await api.run(model.script(REFUND, task="Assess fraud."), subject="ann")
    shown = await api.run(model.script(), subject="ann", visibleToSubject=True)
    own = await ann.run(model.script(), visibleToSubject=False)
    assert [run["visibleToSubject"] for run in (hidden, shown, own)] == [False, True, True]

    path = f"/runs/{hidden['id']}"
    for url in (path, f"{path}?wait=1", f"{path}/steps", f"{path}/stream"):
        refused(await ann.http.get(url), 404, "not_found")
    for action, body in {"cancel": None, "resume": None, "fork": {"fromStep": 0}, "feedback": {"kind": "flag"}}.items():
        refused(await ann.http.post(f"{path}/{action}", json=body), 404, "not_found")
    assert [run["id"] for run in await items(ann.http, "/runs")] == [own["id"], shown["id"]]
    assert await items(ann.http, "/approvals", status="all") == await items(ann.http, "/runs", effect="not_run") == []
    assert (await api.get(hidden))["status"] == "suspended"


async def test_a_hidden_run_neither_enters_nor_blocks_its_subjects_thread_but_a_reviewer_hears_of_it(api, ann, model):
    chat = {"subject": "ann", "threadId": "chat"}
    paid = await api.approve(await api.run(model.script(REFUND, "SECRET", task="SECRET"), **chat))
    busy = await api.start(model.script(Reply(hold=(release := asyncio.Event()))), **chat)

    run = await ann.run(script := model.script(REFUND, task="Hello."), **chat)
    assert (len(script.requests[0].messages), waits_for(run)) == (1, ("review", None))
    assert waits_for(await api.get(run)) == ("review", (paid["id"], "done"))
    release.set()
    await api.wait(busy)
    await api.run(script := model.script(), **chat)
    assert "SECRET" in heard(script) and "Hello." in heard(script)


async def test_what_a_hidden_run_saved_to_memory_reaches_only_other_hidden_runs(api, ann, model):
    await api.run(model.script(Call("memory_save", {"text": "SECRET"}), "Saved."), subject="ann")
    await ann.run(model.script(Call("memory_save", {"text": "Likes tea."}), "Saved."))
    recall = model.script(Call("memory_search"), "Done.")
    for caller, knows in ((ann, False), (api, True)):
        await caller.run(recall, subject="ann")
        [found] = recall.requests[-1].tool_results
        assert ("SECRET" in found, "Likes tea." in found) == (knows, True)


async def test_a_fork_is_as_visible_as_its_source_unless_it_tries_another_version(api, ann, model):
    hidden, shown = await api.run(model.script(), subject="ann"), await ann.run(model.script())
    await api.agent(systemPrompt="A trial.", details={"activate": False})

    async def forked(source, **body):
        return ok(await api.http.post(f"/runs/{source['id']}/fork", json={"fromStep": 0, **body}))["visibleToSubject"]

    assert [await forked(hidden), await forked(shown), await forked(shown, version=2)] == [False, True, False]


@pytest.mark.parametrize("visible", [False, True])
async def test_a_scheduled_run_is_visible_only_if_its_schedule_says_so(api, ann, model, visible):
    schedule = {"agent": "helper", "input": model.script().task, "cron": "* * * * * *", "subject": "ann"}
    saved = ok(await api.http.put("/schedules/check", json=schedule | ({"visibleToSubject": True} if visible else {})))
    await eventually(lambda: items(api.http, "/runs"))
    ok(await api.http.delete("/schedules/check"))
    assert saved["visibleToSubject"] is bool(await items(ann.http, "/runs")) is visible


async def test_an_eval_is_hidden_from_the_subject_that_it_names_and_reads_none_of_their_memory(api, ann, model):
    await ann.run(model.script(Call("memory_save", {"text": "SECRET"}), "Saved."))
    script = model.script(Call("memory_search"), "Done.")
    evaluation = await start_eval(api.http, [{"input": script.task, "subject": "ann", "expect": {"contains": "Done"}}])
    [[result]] = (await results(api.http, await finished(api.http, evaluation))).values()

    refused(await ann.http.get(f"/runs/{result['runId']}"), 404, "not_found")
    [recalled] = steps_of(await api.get({"id": result["runId"]}), "tool_call")
    assert recalled["output"] == {"results": []}
    await ann.run(script)
    assert "SECRET" in script.requests[-1].tool_results[0]


async def test_a_token_forks_and_resumes_only_if_it_was_minted_to(api, ann, stack, model):
    failed = await ann.run(model.script([Fail(400), "Done."]))
    plain = await end_user(api, stack, "ann")
    for action, body in {"fork": {"fromStep": 0}, "resume": None}.items():
        url = f"/runs/{failed['id']}/{action}"
        assert action in refused(await plain.http.post(url, json=body), 403, "missing_scope")
        assert (await ann.wait(ok(await ann.http.post(url, json=body), 202)))["status"] == "succeeded"
    mistyped = await api.http.post("/tokens", json={"subject": "ann", "agents": ["helper"], "allow": ["approve"]})
    assert "allow" in refused(mistyped, 422, "invalid_request")


async def test_a_tool_server_can_tell_minted_metadata_from_a_browsers(api, ann, model, shop):
    run = await ann.run(model.script(Call("shop__lookup"), "Done."), metadata={"role": "admin"})
    await ann.wait(ok(await ann.http.post(f"/runs/{run['id']}/fork", json={"fromStep": 0})))

    told = [(call.context["metadata"], call.context["clientMetadata"]) for call in shop.calls]
    assert told == [({"plan": "free"}, {"role": "admin"})] * 2
    assert await items(api.http, "/runs", **{"metadata.role": "admin"}) == []


async def test_one_end_user_cannot_fill_the_workspace(api, ann, stack, model):
    script = model.script(REFUND)
    backends = await api.run(script, subject="ann")
    replies = await asyncio.gather(*(ann.post(script) for _ in range(15)))
    assert sorted(reply.status_code for reply in replies) == [202] * 10 + [429] * 5

    again = await end_user(api, stack, "ann")
    assert "10 active runs" in refused(await again.post(script), 429, "too_many_active_runs")
    await (await end_user(api, stack, "bob")).start(script)
    await api.start(script, subject=backends["subject"])
    ok(await api.http.patch("/agents/helper", json={"maxActiveRunsPerSubject": 13}))
    await ann.start(script)
    refused(await ann.post(script), 429, "too_many_active_runs")


async def test_an_end_user_gets_at_most_half_of_a_small_workspace(stack, model):
    api = Api((await stack.tenant(max_active_runs=4)).http)
    await api.agent(requireApproval=["kb_list_docs"])
    ann, script = await end_user(api, stack, "ann"), model.script(Call("kb_list_docs"))
    assert [(await ann.post(script)).status_code for _ in range(3)] == [202, 202, 429]
