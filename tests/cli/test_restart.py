"""A run that waits for a person outlives the whole stack."""

import json

import pytest

from tests.cli.supervised import up
from tests.support.model_server import Call
from tests.support.runs import kinds, ok


@pytest.mark.slow
async def test_a_run_suspended_before_a_restart_is_approved_after_it(tmp_path, model):
    models = tmp_path / "models.yaml"
    models.write_text(json.dumps({"default": model.slot()}))
    script = model.script(Call("kb_search", {"query": "refund"}), "Within 30 days [1].")
    config = {"systemPrompt": "Help.", "requireApproval": ["kb_search"]}

    async with up(tmp_path, "--models", str(models)) as stack:
        ok(await stack.request("POST", "/documents", json={"path": "a.md", "text": "A refund takes 30 days."}))
        ok(await stack.request("PUT", "/agents/helper", json={"config": config}))
        url = "/runs/" + ok(await stack.request("POST", "/agents/helper/runs", json={"input": script.task}))["id"]
        approval = ok(await stack.request("GET", url, params={"wait": 60}))["pendingApproval"]

    async with up(tmp_path, "--models", str(models)) as stack:
        ok(await stack.request("POST", f"{url}/approve", json={"approvalId": approval["id"], "decision": "allow"}))
        run = ok(await stack.request("GET", url, params={"wait": 60}))
    assert (run["status"], len(run["citations"]), len(script.requests)) == ("succeeded", 1, 2)
    assert kinds(run) == ["model_call", "approval", "tool_call", "model_call"]
