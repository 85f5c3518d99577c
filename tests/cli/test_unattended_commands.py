"""`ports schedules`, `webhooks`, `feedback`, `golden` and `eval`, and with them the client's methods."""

import asyncio
import itertools
import json
from xml.etree import ElementTree

import pytest
from standardwebhooks import Webhook

from tests.support.model_server import Fail, Reply
from tests.support.receiver import Receiver
from tests.support.runs import Api
from tests.support.unattended import case, items
from tests.support.waiting import eventually

HOSTILE = "No idea \x1b[2J\uffff ]]> <b>&"


@pytest.fixture
async def api(tenant):
    api = Api(tenant.http)
    await api.agent()
    return api


@pytest.fixture
def golden(tmp_path):
    def write(*cases):
        (tmp_path / "refunds.jsonl").write_text("\n".join(map(json.dumps, cases)))
        return tmp_path / "refunds.jsonl"

    return write


async def test_a_worse_version_is_shown_beside_the_baseline_and_fails_the_command(ports, api, model, golden, tmp_path):
    await api.agent(systemPrompt="Be brief.", details={"activate": False})
    window = model.script(lambda request: HOSTILE if "Be brief" in request.system else "30 days.")
    judge = model.script('{"passed": true}')
    file = golden(case(window, 'win"dow', contains="30 days"), case(model.script(), "steady", rubric=judge.task))
    junit = tmp_path / "reports" / "eval.xml"
    result = await ports("eval", "run", file, "--agent", "helper", "--versions", "1,2", "--junit", junit, code=8)

    rows = {line.split("  ")[0]: line.split()[-4:] for line in result.out.splitlines()}
    assert (rows["pass rate"], rows["model-judged"][-2:]) == (["100%", "(2/2)", "50%", "(1/2)"], ["1", "1"])
    assert {"cost", "judge's cost", "latency p50", "latency p95", "Regressed"} <= rows.keys()
    assert "contains: 30 days\n    answer: No idea \\x1b[2J" in result.out
    assert "steady" not in result.out
    assert result.out.endswith("Version 2 has 1 regression and 0 improvements against version 1.\n")
    assert "4 of 4 done, 1 failed" in result.err
    good, worse = ElementTree.parse(junit).getroot()
    assert [(suite.get("name"), suite.get("tests"), suite.get("failures")) for suite in (good, worse)] == [
        ("refunds.helper.v1", "2", "0"),
        ("refunds.helper.v2", "2", "1"),
    ]
    failure = worse.find("testcase[@name='win\"dow']/failure")
    assert failure.attrib == {"type": "regressed", "message": "contains: 30 days"}
    assert worse.find("testcase/system-out").text.endswith("]]> <b>&")

    better = (await ports("eval", "run", "refunds", "--agent", "helper", "--versions", "v2, v1", "--json")).json
    assert [one["results"][1]["change"] for one in better["cases"]] == ["improved", None]
    assert "Improved" in (await ports("eval", "show", better["id"])).out
    assert "completed, regressed  v1 2/2, v2 1/2" in (await ports("eval", "list", "--set", "refunds")).out


@pytest.mark.slow
async def test_a_failure_of_one_version_and_a_missing_verdict_do_not_pass_for_success(ports, api, model, golden):
    file = golden(case(model.script("No."), contains="yes"))
    assert "passed 0 of 1 case" in (await ports("eval", "run", file, "--agent", "helper", code=8)).out
    file = golden(case(model.script(Fail(400)), contains="yes"))
    assert "model_rejected" in (await ports("eval", "run", file, "--agent", "helper", code=9)).out

    file = golden(case(model.script(Reply(hold=asyncio.Event())), contains="yes"))
    eval_id = (await ports("eval", "run", file, "--agent", "helper", "--detach")).out.strip()
    await ports("eval", "cancel", eval_id)
    assert "The eval was cancelled." in (await ports("eval", "show", eval_id, code=9)).out


@pytest.mark.parametrize(
    ("answers", "code", "tags"),
    [
        (("Yes.", "No.", "Yes."), 0, ["flakyFailure"]),
        (("No.", "Yes.", "No."), 8, ["failure", "failure"]),
        (("Yes.", "No."), 8, ["failure"]),
    ],
)
async def test_the_reports_and_the_exit_code_all_follow_the_majority(
    ports, api, model, golden, tmp_path, answers, code, tags
):
    turns, junit = itertools.cycle(answers), tmp_path / "eval.xml"
    file = golden(case(model.script(lambda _: next(turns)), contains="yes"))
    options = ("--agent", "helper", "--repeats", str(len(answers)), "--junit", junit)
    shown = (await ports("eval", "run", file, *options, code=code)).out
    [suite] = ElementTree.parse(junit).getroot()
    assert [outcome.tag for outcome in suite.findall("testcase/*[@message='contains: yes']")] == tags
    assert (suite.get("tests"), suite.get("failures")) == (str(len(answers)), str(tags.count("failure")))
    assert ("Failed" in shown) == bool(code)


async def test_a_mistake_is_found_before_any_run_is_paid_for(ports, api, tenant, model, golden, monkeypatch):
    good = case(model.script(), contains="done")
    run = ("eval", "run", golden(good, {**good, "expect": {"matches": "("}}), "--agent", "helper")
    assert "refunds.jsonl: line 2, case 2: expect.matches.0: not a regular" in (await ports(*run, code=1)).cause
    file = golden(good)
    assert "such as 3,4" in (await ports(*run, "--versions", "3..4", code=2)).err
    await ports(*run, "--junit", file / "report.xml", code=1)
    monkeypatch.setenv("PORTS_API_KEY", await tenant.new_key("agents:write"))
    assert "reports:read" in (await ports(*run, code=1)).cause
    assert await items(api.http, "/evals") == await items(api.http, "/golden-sets") == []


async def test_a_correction_becomes_a_case_of_a_set_that_can_be_printed_and_imported_again(ports, api, model, tmp_path):
    run = await api.run(model.script(task="Order #12:\n\tno? 1.50 \x1b"), metadata={"tier": "2"})
    given = (await ports("feedback", "give", run["id"], "Correction", "It is 14 days.", "--json")).json
    for filters in (("--run", run["id"]), ("--agent", "helper", "--kind", "correction")):
        assert "helper v1  correction  It is 14 days." in (await ports("feedback", "list", *filters)).out
    header, row = (line.split() for line in (await ports("feedback", "summary", "helper")).out.splitlines())
    assert {name for name, count in zip(header, row, strict=True) if count == "1"} == {"VERSION", "RUNS", "CORRECTION"}
    await ports("feedback", "promote", given["id"], "--set", "fixes", "--name", "a/b", "--contains", "14")

    (tmp_path / "my copy.yaml").write_text((await ports("golden", "show", "fixes")).out)
    assert (await ports("golden", "import", tmp_path / "my copy.yaml")).out == "The set my-copy has 1 case.\n"
    [original], [copy] = [
        (await ports("golden", "show", name, "--json")).json["cases"] for name in ("fixes", "my-copy")
    ]
    assert (original["input"], copy) == (run["input"], {**original, "sourceRunId": None})
    await ports("golden", "delete", "fixes", "--case", "a/b")
    await ports("golden", "delete", "my-copy")
    assert [line.split()[:2] for line in (await ports("golden", "list")).out.splitlines()[1:]] == [["fixes", "0"]]


@pytest.mark.slow
async def test_a_schedule_and_a_webhook_are_set_up_and_followed(ports, api, model):
    async with Receiver() as receiver:
        secret = (await ports("webhooks", "set", "ops", receiver.url, "--event", "run.ended")).out.split()[-1]
        set_up = ("schedules", "set", "digest", "-", "--agent", "helper", "--timezone", "Asia/Tokyo", "--cron")
        assert "field 2, the hour" in (await ports(*set_up, "0 25 * * *", typed="Go.", code=1)).cause
        shown = (await ports(*set_up, "30 8 1 1 *", typed="Go.")).out
        assert ("in Asia/Tokyo" in shown, shown.count("-01-01 08:30")) == (True, 5)
        await ports(*set_up, "* * * * * *", typed=model.script().task)
        [post, *_] = await receiver.received()
        assert "paused" in (await ports("schedules", "pause", "digest")).out
        assert "paused" in (await ports("schedules", "list")).out
        run_id = Webhook(secret).verify(post.body, post.headers)["data"]["run"]["id"]
        assert f"succeeded  {run_id}" in (await ports("schedules", "history", "digest")).out

        await eventually(lambda: items(api.http, "/webhooks/ops/deliveries", status="delivered", runId=run_id))
        delivery_id = post.headers["webhook-id"]
        assert delivery_id in (await ports("webhooks", "deliveries", "ops", "--run", run_id)).out
        assert '"type": "run.ended"' in (await ports("webhooks", "delivery", "ops", delivery_id)).out
        await ports("webhooks", "redeliver", "ops", delivery_id)
        await eventually(lambda: [each.body for each in receiver.posts].count(post.body) == 2)
        assert receiver.url in (await ports("webhooks", "list")).out
        await ports("webhooks", "delete", "ops")
    assert (await ports("schedules", "resume", "digest", "--json")).json["paused"] is False
    assert (await ports("schedules", "run", "digest", "--json")).json["schedule"] == "digest"
    await ports("schedules", "delete", "digest")
    assert "no schedule" in (await ports("schedules", "show", "digest", code=1)).cause
    assert await items(api.http, "/webhooks") == []


async def test_a_sheet_is_run_with_repeats_and_comparing_nothing_fails_the_gate(ports, api, model, tmp_path):
    await api.agent(systemPrompt="Be brief.", details={"activate": False})
    sheet, junit = tmp_path / "cases.csv", tmp_path / "eval.xml"
    script = model.script(lambda request: Fail(401) if "Be brief" in request.system else "Done.")
    sheet.write_text("Question;Contains\n" + f"{script.task};done\n" * 10)
    options = ("--agent", "helper", "--versions", "2", "--baseline", "1", "--repeats", "2", "--junit", junit)
    shown = (await ports("eval", "run", sheet, *options, code=9)).out
    assert "was compared with version 1 on no case" in " ".join(shown.split())
    assert "100%" not in shown
    assert ElementTree.parse(junit).findall("testsuite")[1].get("errors") == "20"
