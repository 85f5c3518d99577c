"""Stored steps outlive releases, so each type of step keeps its row and each row its type."""

import json
from datetime import timedelta
from pathlib import Path
from typing import get_args

import pytest

from ports_common.base.text import dump_json
from ports_common.database import schema
from ports_common.runs import steps
from ports_common.runs.conversation import UserMessage
from ports_common.runs.status import RunStatus
from ports_common.runs.steps import EffectState, read_step, step_row
from ports_worker.loop.effects import PastCall
from ports_worker.loop.history import Turn
from ports_worker.loop.prompt import Prompt
from ports_worker.loop.transcript import Size, Transcript
from tests.contract import database_fixture
from tests.contract.releases import every_release

FIRST_FORMAT = json.loads(Path(__file__).with_name("stored_run_1.json").read_text())
SIGNED = {
    "role": "assistant",
    "tool_calls": [{"id": "a", "type": "function", "function": {"name": "pay", "arguments": "{}"}, "signature": "S"}],
    "thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "T", "cache_control": None}],
}
APPROVAL = {"approvalId": "00000000-0000-0000-0000-000000000001", "reason": "review", "decision": "deny"}
APPROVAL |= {"decidedBy": "key", "actor": None, "note": None, "output": None, "repeats": None}
WAIT = {"waitId": APPROVAL["approvalId"], "kind": "question", "outcome": "answered", "lost": False, "answeredBy": "key"}
WHY = {"reason": "why", "message": "Why."}


def row(kind, name, status, output, *, call_id=None, **documents):
    documents = {"input": None, "output": output, "replay": None, "effects": None} | documents
    as_text = {column: None if value is None else dump_json(value) for column, value in documents.items()}
    return {"kind": kind, "name": name, "status": status, "call_id": call_id, **as_text}


def model_row(status, purpose, replay=None, calls=(), **output):
    output = {"purpose": purpose, "text": "", "toolCalls": calls, **output}
    return row("model_call", "fake", status, output, replay=replay)


ROWS = {
    steps.Reply: model_row(
        "ok",
        "turn",
        {"message": SIGNED, "promptHash": "h", "providerIds": ["a"]},
        [{"callId": "0-0", "name": "pay", "input": {"to": None}}],
    ),
    steps.Compaction: model_row("ok", "compaction", {"handover": "Notes."}, note="Notes."),
    steps.Judgment: model_row("error", "groundedness", {"handover": ""}, code="model_refused"),
    steps.FailedCall: model_row("error", "groundedness", code="model_rejected", error="No."),
    steps.AbortedCall: model_row("cancelled", "turn"),
    steps.ToolResult: row("mcp_call", "pay", "ok", None, call_id="0-0", input={}, effects={"0-0": "done"}),
    steps.Verdict: row("guardrail", "injection", "ok", {"verdict": "flag", "reasons": ["Why."]}, call_id="0-0"),
    steps.ApprovalDecision: row("approval", "pay", "denied", APPROVAL, call_id="0-0", input={"to": None}),
    steps.WaitClosed: row("wait", "ask_user", "ok", WAIT, call_id="0-0", input="Blue."),
    steps.Steer: row(
        "message", "message", "ok", {"text": "And this.", "attachments": []}, replay={"briefing": "[Noon]"}
    ),
    steps.ModelRetry: row("retry", "model_call", "error", WHY | {"attempt": 1, "delayMs": 0}),
    # A tool may have the name of another type of retry.
    steps.ToolRetry: row(
        "retry", "resume", "error", WHY | {"attempt": 1, "delayMs": 9}, call_id="0-0", effects={"0-0": "in_doubt"}
    ),
    steps.LostWorker: row("retry", "worker_lost", "error", WHY),
    steps.Correction: row("retry", "citations", "ok", WHY | {"attempt": 1, "correction": "Cite."}),
    steps.Resume: row("retry", "resume", "ok", {"after": "model_rejected", "resumedBy": "key"}),
}


def rewritten(stored):
    """The columns that hold JSON as text are compared as text, since providers sign and hashes cover the bytes."""
    again = step_row(stored.get("index", 0), read_step(stored))
    again["effects"] = again["effects"] and dump_json(again["effects"])
    return {column: again.get(column, value) for column, value in stored.items()}


@pytest.mark.parametrize("member", get_args(steps.Step), ids=lambda member: member.__name__)
def test_each_type_of_step_is_read_from_its_row_and_written_as_the_same_row(member):
    assert type(read_step(ROWS[member])) is member
    assert rewritten(ROWS[member]) == ROWS[member]


@every_release
async def test_every_step_of_a_release_is_read_and_loses_nothing(release, servers):
    urls = await servers.new_database(migrated=False)
    await database_fixture.load(urls.owner, release.json("migrations.json"), release.text("database.sql"), timedelta())
    await schema.migrate(urls.owner)
    admin = await schema.connect_to(urls.admin)
    try:
        rows = [dict(each) for each in await admin.fetch("SELECT * FROM run_steps")]
    finally:
        await admin.close()

    assert {type(read_step(each)) for each in rows} >= {steps.Reply, steps.ToolResult, steps.Verdict}
    for stored in rows:
        stored["effects"] = stored["effects"] and dump_json(json.loads(stored["effects"]))  # jsonb has its own spacing
        expected = dict(stored)
        if stored["kind"] == "approval":  # 0.1.0 had no `repeats`
            outcome = json.loads(stored["output"])
            expected["output"] = dump_json(outcome | {"repeats": outcome.get("repeats")})
        again = rewritten(stored)
        if stored["kind"] == "wait":  # SQL writes these, with jsonb's order of keys
            again["output"], expected["output"] = json.loads(again["output"]), json.loads(stored["output"])
        assert again == expected


def test_the_earlier_turns_of_a_thread_keep_the_hash_that_replies_are_signed_under():
    prompt = Prompt.model_validate(json.loads(FIRST_FORMAT["prompt"]) | {"historyRoom": {"words": 1000, "calls": 1000}})
    paid = PastCall("0-0", "pay", {"size": 1}, "{}", EffectState.DONE)
    transcript = Transcript(UserMessage(("Do the task.",)), [Turn("Pay.", RunStatus.SUCCEEDED, "Paid.", (paid,))])

    assert transcript.prompt_hash(prompt) == "0efd9cbc47ffa21b7aee57e136f502fe-81bdd1b4d87fc2a9"
    assert transcript.size(prompt) == Size(bound=1329, estimate=443)
