-- Runs and steps as callers read them.

-- A run as callers see it. With a volatile function in it, a listing's ORDER BY and LIMIT would not reach an index.
CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.id, r.agent, r.agent_version, r.config_hash, r.model, r.status, r.trigger, r.input, r.metadata, r.subject,
       r.thread_id, r.forked_from, r.deltas, r.max_steps, r.max_tokens, r.max_cost_usd, r.max_wall_clock_ms,
       r.next_index, r.tokens_in, r.tokens_out, r.cost_usd, r.cost_estimated, r.answer, r.output, r.citations,
       r.error_code, r.error_message, r.budget_exceeded, r.created_at, r.started_at, r.finished_at,
       r.client_metadata, r.visible_to_subject, r.restored_at,
       CASE WHEN r.next_index > 0 THEN effects_of(r.id, (r.lease_expires_at >= statement_timestamp()) IS TRUE) END AS effects,
       coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       approval.id AS approval_id, approval.call_id AS approval_call_id, approval.tool_name AS approval_tool_name, approval.input AS approval_input,
       approval.reason AS approval_reason, approval.approver_scope AS approval_approver_scope, approval.expires_at AS approval_expires_at,
       CASE WHEN approval.id IS NOT NULL THEN repeats_of(r.id, approval.call_id) END AS approval_repeats
FROM agent_runs r
LEFT JOIN LATERAL (
    SELECT * FROM run_approvals a WHERE r.status = 'suspended' AND a.run_id = r.id AND a.status = 'pending' LIMIT 1
) approval ON true;
GRANT SELECT ON run_summaries TO ports_service;

-- An approval as callers see it. While it is pending, `repeats` follows what becomes of the other call.
CREATE VIEW approval_summaries WITH (security_invoker) AS
SELECT a.id, a.run_id, r.agent, r.subject, r.visible_to_subject, a.call_id, a.tool_name, a.input, a.reason, a.status,
       a.approver_scope, a.decided_by, a.actor, a.note, a.created_at, a.expires_at, a.decided_at,
       CASE WHEN a.status = 'allowed' THEN coalesce(a.edited_input, a.input) END AS decided_input,
       CASE WHEN a.status = 'pending' THEN repeats_of(a.run_id, a.call_id) ELSE a.repeats END AS repeats
FROM run_approvals a JOIN agent_runs r ON r.id = a.run_id;
GRANT SELECT ON approval_summaries TO ports_service;

CREATE FUNCTION read_run(_workspace uuid, _run uuid) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;

-- Steps from `_first` on, until `_count` of them or, after the first, `_max_bytes`.
CREATE FUNCTION read_steps(_workspace uuid, _run uuid, _first integer, _count integer, _max_bytes integer)
RETURNS TABLE (
    index integer, kind text, name text, call_id text, status text, input text, output text, tokens_in bigint,
    tokens_out bigint, cost_usd numeric, cost_estimated boolean, latency_ms integer, inherited boolean,
    created_at timestamptz, truncated boolean
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY
    SELECT s.index, s.kind, s.name, s.call_id, s.status, s.input, s.output, s.tokens_in, s.tokens_out, s.cost_usd,
           s.cost_estimated, s.latency_ms, s.inherited, s.created_at,
           CASE WHEN s.kind IN ('tool_call', 'mcp_call') THEN s.replay::json -> 'shownCharacters' END IS NOT NULL
    FROM (
        SELECT t.*, sum(coalesce(octet_length(t.input), 0) + coalesce(octet_length(t.output), 0))
                        OVER (ORDER BY t.index) AS bytes_so_far
        FROM run_steps t WHERE t.run_id = _run AND t.index >= _first AND t.index < _first::bigint + _count
    ) s
    WHERE s.index = _first OR s.bytes_so_far <= _max_bytes
    ORDER BY s.index;
END $$;

-- A queued run that is waiting out an outage is not due, and no worker would help it.
CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, due bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), count(*) FILTER (WHERE queued_at <= now()), greatest(extract(epoch FROM now() - min(queued_at)), 0)
    FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;
