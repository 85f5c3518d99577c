"""An eval says how much it compared, and nothing changes what it said."""

import asyncio
import itertools
import json

import pytest

from tests.support.model_server import Fail, Reply
from tests.support.runs import Api, ok, refused
from tests.support.unattended import case, finished, items, results, start_eval

STAGED = {"activate": False}


async def test_a_version_whose_calls_are_refused_fails_the_eval_and_stops_it(api, http, model):
    await api.agent(systemPrompt="Be brief.", details=STAGED)
    script = model.script(lambda request: Fail(401) if "Be brief" in request.system else "Done.")
    report = await finished(http, await start_eval(http, [case(script, contains="done")] * 40, versions=[1, 2]))

    assert (report["status"], report["error"]["code"], report["caseCount"]) == ("failed", "incomplete", 40)
    assert "On version 2: The run ended with model_rejected" in report["error"]["message"]
    baseline, broken = report["versions"]
    assert (baseline["passRate"], broken["passRate"], broken["compared"], broken["passed"]) == (None, None, 0, 0)
    assert baseline["passed"] >= 3
    assert len(await items(http, "/runs", limit=100)) < 30


async def test_one_result_without_a_verdict_keeps_an_eval_from_reading_as_completed(api, http, model):
    cases = [case(model.script(), contains="done"), case(model.script(Fail(401)), contains="done")]
    report = await finished(http, await start_eval(http, cases))
    assert (report["status"], report["versions"][0]["passRate"]) == ("failed", None)
    assert report["error"]["message"].startswith("1 of 2 results have a verdict. On version 1:")


@pytest.mark.slow
async def test_the_repeats_of_one_bad_case_stop_nothing(api, http, model):
    cases = [case(model.script(Fail(401)), contains="done"), *[case(model.script(), contains="done")] * 2]
    [version] = (await finished(http, await start_eval(http, cases, repeats=3, concurrency=1)))["versions"]
    assert (version["errors"], version["passed"]) == (3, 6)


async def test_an_eval_that_lost_a_result_with_its_run_under_an_older_release_says_so(api, http, tenant, model):
    await api.agent(systemPrompt="Two.")
    report = await finished(http, await start_eval(http, [case(model.script(), contains="done")] * 2, versions=[1, 2]))
    for lost, left in (("place = 1", 3), ("true", 2)):
        async with tenant.cluster.database.workspace(tenant.id) as connection:
            await connection.execute(f"DELETE FROM eval_results WHERE version = 2 AND {lost}")
        now = ok(await http.get(f"/evals/{report['id']}"))
        assert (now["status"], [version["passRate"] for version in now["versions"]]) == ("failed", [1, None])
        assert now["error"]["message"] == f"{left} of 4 results have a verdict."


@pytest.mark.slow
async def test_a_judge_that_cannot_be_paid_stops_the_runs(stack, model):
    http = (await stack.tenant(monthly_spend_usd=0.003)).http
    await Api(http).agent(tools=[], budgets={"maxCostUsd": 0.002})
    cases = [case(model.script(), rubric="It is kind. " * 2000)] * 10
    report = await finished(http, await start_eval(http, cases))
    assert (report["status"], report["versions"][0]["errors"], report["versions"][0]["skipped"]) == ("failed", 3, 7)
    assert "monthly cap" in report["error"]["message"]


@pytest.mark.slow
async def test_runs_get_only_so_far_ahead_of_a_judge_that_hangs(api, http, model):
    release = asyncio.Event()
    judge = model.script(Reply(json.dumps({"passed": True}), hold=release))
    evaluation = await start_eval(http, [case(model.script(), rubric=judge.task)] * 4, concurrency=1)
    await judge.wait_for_request(2)
    # The runner has looked at the first eval again by the time that it has finished a later one.
    await finished(http, await start_eval(http, [case(model.script(), contains="done")]))
    assert len(await items(http, "/runs", **{"metadata.evalId": evaluation["id"]})) == 2
    release.set()
    assert (await finished(http, evaluation))["versions"][0]["passRate"] == 1


async def test_the_majority_of_repeats_decides_against_the_chosen_baseline(api, http, model):
    await api.agent(systemPrompt="Be brief.")

    def varying(*answers):
        turns = itertools.cycle(answers)
        return model.script(lambda request: next(turns) if "Be brief" in request.system else "Yes.")

    cases = [
        case(varying("Yes.", "No.", "Yes."), "wobbly", contains="yes"),
        case(varying("No.", "Yes.", "No."), "worse", contains="yes"),
    ]
    report = await finished(http, await start_eval(http, cases, baseline=1, repeats=3))

    assert (report["status"], report["caseCount"], report["repeats"]) == ("completed", 2, 3)
    shown = [
        [one[n] for n in ("version", "cases", "passRate", "compared", "regressions")] for one in report["versions"]
    ]
    assert shown == [[1, 6, 1, 2, 0], [2, 6, 0.5, 2, 1]]
    changed = await results(http, report, changed=True)
    assert [(one["version"], one["repeat"], one["change"]) for one in changed.pop("worse")] == [
        (version, repeat, change) for version, change in ((1, None), (2, "regressed")) for repeat in (1, 2, 3)
    ]
    assert changed == {}


async def test_a_case_is_asked_after_its_earlier_turns_and_with_its_context(api, http, model):
    script = model.script("The lamp.")
    history = [{"role": "user", "text": script.task}, {"role": "assistant", "text": "A lamp and a rug."}]
    turns = {"input": "Which is cheaper?", "history": history, "context": {"plan": "gold-plated"}}
    judge = model.script(json.dumps({"passed": True}))
    await finished(http, await start_eval(http, [turns | {"expect": {"rubric": judge.task}}]))
    judged = [request.last.text for request in (*script.requests, *judge.requests) if "rubric" in request.system]
    assert judged
    assert all("A lamp and a rug." in text and "gold-plated" in text for text in judged)
    said = " ".join(message.text + message.briefing for message in script.requests[0].messages)
    assert said.index("A lamp and a rug.") < said.index("Which is cheaper?")
    assert "gold-plated" in said
    [stored] = ok(await http.get("/golden-sets/golden"))["cases"]
    assert stored == stored | turns


async def corrected(api, run, comment, **promotion):
    feedback = ok(await api.http.post(f"/runs/{run['id']}/feedback", json={"kind": "correction", "comment": comment}))
    return await api.http.post(f"/feedback/{feedback['id']}/golden-case", json={"set": "golden", **promotion})


async def test_nothing_overwrites_a_corrections_case_unasked(api, http, model):
    run = await api.run(model.script())
    ok(await corrected(api, run, "It is 30 days.", name="window"))
    before = ok(await http.get("/golden-sets/golden"))

    assert "another case" in refused(await corrected(api, run, "It is 14.", name="window"), 409, "invalid_state")
    mine = {"name": "window", "input": "Mine.", "expect": {"contains": "mine"}}
    assert "'window'" in refused(await http.put("/golden-sets/golden", json=[mine]), 409, "invalid_state")
    assert ok(await http.get("/golden-sets/golden")) == before

    [edited] = ok(await http.put("/golden-sets/golden", json=[mine | {"sourceRunId": run["id"]}]))["cases"]
    assert (edited["input"], edited["sourceRunId"]) == ("Mine.", run["id"])


async def test_a_run_takes_its_case_only_if_asked_and_the_evals_figures_stay(api, http, model):
    run = await api.run(model.script("A secret."))
    ok(await corrected(api, run, "No.", name="secret", expect={"contains": "public"}))
    report = await finished(http, await start_eval(http, [case(model.script(), "plain", contains="done")]))
    assert report["versions"][0]["passRate"] == 0.5

    assert "'golden/secret'" in refused(await http.delete(f"/runs/{run['id']}"), 409, "invalid_state")
    ok(await http.delete(f"/runs/{run['id']}", params={"withCases": True}))

    assert ok(await http.get(f"/evals/{report['id']}")) == report
    cases = await items(http, f"/evals/{report['id']}/cases")
    assert [(one["name"], one["results"][0]["status"]) for one in cases] == [
        ("plain", "passed"),
        ("erased-2", "failed"),
    ]
    assert not [word for word in ("secret", "public", run["input"]) if word in json.dumps(cases)]
    golden = ok(await http.get("/golden-sets/golden"))
    assert (golden["caseCount"], golden["erasedCases"]) == (1, 1)
    assert ok(await http.put("/golden-sets/golden", json=golden))["erasedCases"] == 0
