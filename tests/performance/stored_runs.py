"""Many workspaces and runs, written straight into the tables by a superuser's connection."""

from decimal import Decimal
from uuid import uuid4

from ports_admission.store.runs import Admission, Replay
from ports_common.agents.config import AgentConfig
from ports_common.runs.requests import NewRun
from ports_streamer.store.listings import RunFilter

AGENT = "helper"


async def add_workspaces(admin, count):
    """Each has one agent. Returns their ids."""
    ids = [uuid4() for _ in range(count)]
    await admin.execute(
        """
        WITH workspace AS (
            INSERT INTO workspaces (id, external_id, name, max_active_runs, monthly_spend_usd)
            SELECT id, id, id, 100000, 1000000 FROM unnest($1::uuid[]) id RETURNING id
        ), agent AS (
            INSERT INTO agents (workspace_id, slug, name, current_version) SELECT id, $2, $2, 1 FROM workspace
        ), config AS (
            INSERT INTO agent_configs (workspace_id, hash, config, max_steps, max_tokens, max_cost_usd,
                                       max_wall_clock_ms)
            SELECT id, repeat('0', 64), $3, 20, 500000, 1, 600000 FROM workspace
        )
        INSERT INTO agent_versions (workspace_id, agent, version, config_hash, created_by)
        SELECT id, $2, 1, repeat('0', 64), 'fill' FROM workspace
        """,
        ids,
        AGENT,
        AgentConfig(system_prompt="Help.").model_dump_json(),
    )
    return ids


async def add_runs(admin, workspaces, each, status="succeeded", *, tagged=False):
    """`each` runs of one step in every workspace, interleaved as they would have arrived.

    A `tagged` run has its own subject, thread and idempotency key, and an approval, a verdict, feedback and a citation.
    """
    async with admin.transaction():
        await admin.execute("SET LOCAL session_replication_role = replica")  # skips the foreign-key checks
        await admin.execute(
            """
            WITH run AS (
                INSERT INTO agent_runs (
                    workspace_id, id, status, agent, agent_version, config_hash, trigger, input, metadata, deltas,
                    subject, thread_id, idempotency_key, max_steps, max_tokens, max_cost_usd, max_wall_clock_ms,
                    next_index, answer, lease_expires_at, finished_at
                )
                SELECT workspace_id, id, $3, $4, 1, repeat('0', 64), 'api', 'What is the refund policy?', '{}', false,
                       tag, tag, tag, 20, 500000, 1, 600000, 1, CASE WHEN $3 = 'succeeded' THEN 'Thirty days.' END,
                       CASE WHEN $3 = 'running' THEN now() + interval '1 day' END,
                       CASE WHEN $3 NOT IN ('queued', 'running', 'suspended') THEN now() END
                FROM (
                    SELECT ($1::uuid[])[1 + n % cardinality($1)] AS workspace_id, gen_random_uuid() AS id,
                           CASE WHEN $5 THEN gen_random_uuid()::text END AS tag
                    FROM generate_series(1, $2 * cardinality($1::uuid[])) n
                ) new
                RETURNING workspace_id, id
            ), approval AS (
                INSERT INTO run_waits (workspace_id, run_id, call_id, tool_name, input, input_schema, reason,
                                           answer_scope, status, expires_at, decided_at)
                SELECT workspace_id, id, '0-0', 'refund', '{}', '{}', 'review', 'agents:run',
                       CASE WHEN $3 = 'suspended' THEN 'pending' ELSE 'allowed' END, now() + interval '1 day',
                       CASE WHEN $3 <> 'suspended' THEN now() END
                FROM run WHERE $5
            ), verdict AS (
                INSERT INTO guardrail_verdicts (workspace_id, run_id, step_index, guardrail, verdict)
                SELECT workspace_id, id, 0, 'citations', 'pass' FROM run WHERE $5
            ), given AS (
                INSERT INTO feedback (workspace_id, run_id, kind, given_by)
                SELECT workspace_id, id, 'thumbs_up', 'fill' FROM run WHERE $5
            ), citation AS (
                INSERT INTO run_citations (workspace_id, doc_id, run_id) SELECT workspace_id, id, id FROM run WHERE $5
            )
            INSERT INTO run_steps (workspace_id, run_id, index, latency_ms, tokens_in, tokens_out, cost_estimated,
                                   cost_usd, kind, status, name, output)
            SELECT workspace_id, id, 0, 1, 100, 20, false, 0, 'model_call', 'ok', 'mock', '{"text":"Thirty days."}'
            FROM run
            """,
            workspaces,
            each,
            status,
            AGENT,
            tagged,
        )


def admission(workspace_id, idempotency_key=None, **new):
    return Admission(
        workspace_id=workspace_id,
        agent=AGENT,
        new=NewRun(input="What is the refund policy?", **new),
        any_version=False,
        replay=Replay(idempotency_key, b"request") if idempotency_key else None,
        step_ceiling=200,
        cost_ceiling_usd=Decimal(25),
        trace_context=None,
    )


def run_filter(**given):
    unset = dict.fromkeys(["agent", "trigger", "subject", "thread_id", "created_after", "created_before"])
    return RunFilter(**{**unset, "statuses": [], "metadata": {}, **given})
