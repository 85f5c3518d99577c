"""Bad input gets a 4xx that names the cause, or is cleaned. It never gets a 500, and leaves nothing behind."""

import base64
import json
from uuid import UUID, uuid4

import pytest

from tests.support.model_server import Call
from tests.support.runs import Api, ok, refused

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
async def api(stack):
    api = Api((await stack.tenant()).http)
    await api.agent()
    return api


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"input": "hi"', "not valid JSON"),
        (b'{"input": "\xff"}', "utf-8"),
        (b"", "required"),
        (b"[]", "object"),
        (b"{}", "input"),
        (b'{"input": 5}', "input"),
        (b'{"input": "  "}', "blank"),
        (b'{"input": "hi", "treadId": "t"}', "treadId: unknown field"),
        (b'{"input": "hi", "\\ud800": 1}', "unknown field"),
        (b'{"input": "hi", "thread_id": "t"}', "thread_id: unknown field"),
        (b'{"input": "hi", "subject": "a\\n"}', "control character"),
        (b'{"input": "hi", "deltas": "yes"}', "deltas: must be true or false, without quotes"),
        (b'{"input": "hi", "deltas": 1}', "deltas: must be true or false"),
        (b'{"input": "hi", "version": true}', "version: must be a number"),
        (b'{"input": "hi", "trigger": "schedule"}', "trigger"),
        (b'{"input": "hi", "version": 99999999999}', "version"),
        (b'{"input": "hi", "version": NaN}', "finite"),
        (b'{"input": "hi", "version": ' + b"9" * 5000 + b"}", "digits"),
        (b'{"input": "hi", "metadata": {"n": 1}}', "metadata.n"),
        (b'{"input": "hi", "metadata": ' + b"[" * 100 + b"]" * 100 + b"}", "64 levels"),
        (b"[" * 100_000, "64 levels"),
        (json.dumps({"input": "x" * 200_001}).encode(), "200000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_run_request_names_its_fault_and_starts_nothing(api, body, cause):
    assert cause in refused(
        await api.http.post("/agents/helper/runs", content=body, headers=JSON), 422, "invalid_request"
    )
    assert ok(await api.http.get("/runs"))["items"] == []


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"systemPrompt": None}, "systemPrompt"),
        ({"runtimeTier": "fast"}, "runtimeTier"),
        ({"modelSlot": "missing"}, "default, extractive"),
        ({"tools": ["kb_serch"]}, "kb_search"),
        ({"tools": ["nowhere__*"]}, "nowhere"),
        ({"budgets": {"maxSteps": 0}}, "maxSteps"),
        ({"budgets": {"maxSteps": "5"}}, "config.budgets.maxSteps: must be a number"),
        ({"budgets": {"maxCostUsd": "0.5"}}, "config.budgets.maxCostUsd: must be a number"),
        ({"budgets": {"maxCostUsd": 1e-12}}, "maxCostUsd"),
        ({"budgets": {"maxCostUsd": -1}}, "maxCostUsd"),
        ({"budgets": {"maxCostUsd": "1e999999"}}, "maxCostUsd"),
        ({"budgets": {"maxCost": 1}}, "maxCost: unknown field"),
        ({"outputSchema": {"type": "thing"}}, "outputSchema"),
        ({"outputSchema": {"$ref": "other.json"}}, "$ref"),
        ({"outputSchema": {"title": "x", "$ref": "#/title"}}, "$ref"),
        ({"outputSchema": {"$defs": {"a": {"$schema": DRAFT_4, "id": 5}}, "$ref": "#x"}}, "$ref"),
        ({"outputSchema": {"pattern": "a{99999999999999999999}"}}, "pattern"),
        ({"outputSchema": {"pattern": "(" * 3000 + ")" * 3000}}, "pattern"),
        ({"budgets": {"max_steps": 3}}, "max_steps: unknown field"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_config_names_its_fault_and_leaves_no_agent(api, config, cause):
    response = await api.http.put("/agents/new", json={"config": {"systemPrompt": "Help.", **config}})
    assert cause in refused(response, 422, "invalid_request")
    refused(await api.http.get("/agents/new/versions"), 404, "not_found")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("/runs/7", "id"),
        (f"/runs/{UUID(int=1)}?wait=61", "wait"),
        (f"/runs/{UUID(int=1)}?wait=nan", "wait"),
        (f"/runs/{UUID(int=1)}/stream?after=x", "after"),
        ("/runs?limit=0", "limit"),
        ("/runs?subject=a%00b", "NUL"),
        ("/runs?createdAfter=yesterday", "createdAfter"),
        ("/runs?createdAfter=2025", "createdAfter: write a time as"),
        ("/runs?createdAfter=0001-01-01T00:00:00%2B14:00", "time"),
        ("/agents/a%00b", "NUL"),
        ("/agents/helper%2Fversions", "slash"),
        ("/runs?subject=", "empty"),
        ("/approvals?subject=", "empty"),
        ("/approvals?subjet=ann", "unknown filter"),
        ("/agents/-a", "slug"),
    ],
)
async def test_a_bad_url_names_its_fault(api, url, cause):
    assert cause in refused(await api.http.get(url), 422, "invalid_request")


@pytest.mark.parametrize("url", ["/runs", "/approvals", "/keys", "/agents", "/agents/helper/versions"])
async def test_a_cursor_that_ports_did_not_issue_is_refused(api, url):
    for forged in ("%%%", "é", *(base64.urlsafe_b64encode(text).decode() for text in (b"{}", b'["x", 1]', b"\xff"))):
        assert "cursor" in refused(await api.http.get(url, params={"cursor": forged}), 422, "invalid_request")
    for extreme in (b"9" * 30, b'"\\u0000"', b'["0001-01-01T00:00:00", "%s"]' % str(uuid4()).encode()):
        response = await api.http.get(url, params={"cursor": base64.urlsafe_b64encode(extreme).decode()})
        assert response.status_code in (200, 422), response.text


async def test_a_whole_number_may_have_a_point_and_a_query_is_read_as_people_type_it(tenant):
    agent = await Api(tenant.http).agent(budgets={"maxSteps": 5.0, "maxCostUsd": 2})
    assert agent["config"]["budgets"].items() >= {"maxSteps": 5, "maxCostUsd": 2}.items()
    assert ok(await tenant.http.get("/agents?archived=yes&limit=5"))["items"] == []
    assert ok(await tenant.http.get("/runs?createdAfter=2025-01-31T09:30:00+01:00"))["items"] == []


async def test_a_body_past_its_limit_is_too_large_whether_or_not_it_says_its_length(api):
    async def chunks():
        for _ in range(49):
            yield b" " * 65_536

    for content in (b" " * (3 * 1024 * 1024 + 1), chunks()):
        response = await api.http.post("/agents/helper/runs", content=content, headers=JSON)
        assert "3145728 bytes" in refused(response, 413, "too_large")


async def test_a_url_without_its_scheme_is_told_so(api):
    for route, more in (("/mcp-servers/shop", {}), ("/webhooks/shop", {"events": ["run.ended"]})):
        response = await api.http.put(route, json={"url": "shop.example/x", **more})
        assert "url: it must start with http://" in refused(response, 422, "invalid_request")


async def test_a_form_body_and_a_wrong_route_or_method_are_explained(api):
    form = await api.http.post("/agents/helper/runs", data={"input": "hi"})
    assert "Content-Type" in refused(form, 422, "invalid_request")
    refused(await api.http.get("/nothing"), 404, "not_found")
    response = await api.http.post("/agents/helper")
    refused(response, 405, "method_not_allowed")
    assert response.headers["Allow"] == "DELETE, GET, PATCH, PUT"


async def test_nul_and_lone_surrogates_are_cleaned_wherever_they_enter(tenant, model, shop):
    api, dirty, clean = Api(tenant.http), "a\x00b\ud800c", "a\ufffdb\ufffdc"

    async def send(method, url, body):
        return ok(await api.http.request(method, url, content=json.dumps(body), headers=JSON))

    config = {"systemPrompt": dirty, "tools": ["shop__lookup"], "requireApproval": ["shop__lookup"]}
    assert (await send("PUT", "/agents/helper", {"name": dirty, "config": config}))["name"] == clean
    shop.answer_next("lookup", "a\x00b")
    script = model.script(Call("shop__lookup", {"orderId": "a\x00b"}), dirty)
    body = {"input": dirty + script.task, "subject": dirty, "threadId": dirty, "metadata": {dirty: dirty}}
    run = await api.wait(await send("POST", "/agents/helper/runs", body))
    assert (run["subject"], run["threadId"], run["metadata"]) == (clean, clean, {clean: clean})
    decision = {"approvalId": run["pendingApproval"]["id"], "decision": "allow", "note": dirty, "actor": dirty}
    run = await api.wait(await send("POST", f"/runs/{run['id']}/approve", decision))
    assert (run["status"], run["answer"], run["steps"][2]["output"]) == ("succeeded", clean, "a\ufffdb")
    assert (await send("POST", f"/runs/{run['id']}/feedback", {"kind": "flag", "comment": dirty}))["comment"] == clean
