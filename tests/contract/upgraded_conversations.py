"""What the sample's second workspace must still do once its database has been migrated."""

from uuid import UUID

from tests.contract import sample_conversations as sample
from tests.support.model_server import Call
from tests.support.runs import Api, ok, refused, steps_of, waits_for


async def they_go_on(cluster, old, runs, model, shop):
    api, user = (Api(cluster.client(old.conversations["keys"][name])) for name in ("admin", "endUser"))
    refused(await api.post(sample.GREET), 409, "workspace_paused")
    operator = cluster.client(old.facts["keys"]["operator"])
    workspace = ok(await operator.put(f"/workspaces/{old.conversations['workspace']}", json={"paused": False}))
    assert (workspace["monthlySpendUsdPerSubject"], workspace["maxStored"]["documents"]) == (50, 7)
    await the_thread_reads_its_message_once_and_takes_its_next_turn(user, runs, model)
    await every_wait_is_answered(cluster, workspace, api, user, runs["waiting"])
    await the_tree_finishes(api, runs)
    await nothing_is_done_twice(api, runs)
    await what_is_the_subjects_own_still_serves(api, user, runs, model, shop)


async def the_thread_reads_its_message_once_and_takes_its_next_turn(user, runs, model):
    message = {"threadId": sample.THREAD, "onBusy": "steer", "headers": {"Idempotency-Key": sample.MESSAGE_KEY}}
    assert (await user.start(sample.STEER, **message))["id"] == runs["steered"]["id"]
    steered, enqueued = await user.wait(runs["steered"]), await user.wait(runs["enqueued"])
    assert [steered["answer"], enqueued["answer"]] == [*sample.TURNS[sample.STEER], *sample.TURNS[sample.FOLLOW]]
    [request] = [request for request in model.requests if request.last.text == sample.FOLLOW]
    heard = str([message.text for message in request.messages])
    assert (heard.count(sample.STEER), heard.count(sample.RECEIPT), len(request.messages[0].files)) == (1, 1, 1)
    assert '"plan":"pro"' in request.last.briefing


async def every_wait_is_answered(cluster, workspace, api, user, run):
    waits = {wait["toolName"]: wait for wait in run["waits"]}
    ok(await user.answer(waits["ask_user"], "A1"))
    ok(await user.answer(waits["pick_address"], "Home"))
    [call] = await api.claim()
    ok(await api.answer(call, "In stock"))
    ok(await api.http.post(f"/runs/{run['id']}/events", json={"name": "shipped", "data": "Today"}))
    async with cluster.database.workspace(UUID(workspace["id"])) as connection:
        await connection.execute("UPDATE run_waits SET expires_at = now() WHERE kind = 'timer'")
    run = await api.wait(run)
    results = {step["callId"]: step for step in steps_of(run, "tool_call")}.values()
    assert (run["answer"], [step["status"] for step in results]) == ("All heard.", ["ok"] * 6)
    assert all(word in str(results) for word in ("Home", "In stock", "Today", "Kept."))


async def the_tree_finishes(api, runs):
    [question] = runs["child"]["waits"]
    ok(await api.answer(question, "Since Monday."))
    parent, child = await api.wait(runs["parent"]), await api.get(runs["child"])
    assert (parent["answer"], child["answer"], child["agentVersion"]) == ("The clerk found it.", "Found.", 2)
    assert round(parent["totalCostUsd"] - parent["costUsd"], 9) == child["costUsd"] > runs["child"]["costUsd"]


async def nothing_is_done_twice(api, runs):
    refused(await api.post(sample.GREET, headers={"Idempotency-Key": sample.SPENT_KEY}), 422, "idempotency_key_reused")
    assert waits_for(runs["fork"]) == ("repeat", (runs["paid"]["id"], "done"))
    assert (await api.approve(runs["fork"], "deny"))["status"] == "succeeded"
    assert waits_for(await api.run(sample.PAY)) == ("repeat", (runs["paid"]["id"], "done"))


async def what_is_the_subjects_own_still_serves(api, user, runs, model, shop):
    assert (await user.http.get(f"/files/{runs['greeted']['attachments'][1]['id']}")).text == sample.RECEIPT
    for subject, paths in ((sample.SUBJECT, ["hers.md"]), ("bo", [])):
        run = await api.run(model.script(Call("kb_search", {"query": "money back"}), "Found."), subject=subject)
        [search] = steps_of(run, "tool_call")
        assert [passage["path"] for passage in search["output"]["results"]] == paths
    await api.run(model.script(Call("shop__lookup", {"orderId": "A1"}), "Found."), "personal", subject=sample.SUBJECT)
    assert sample.CREDENTIALS["X-User"] in shop.calls[-1].headers.values()
    assert ok(await api.http.get(f"/subjects/{sample.SUBJECT}/export"))["files"]
