-- Runs and steps as callers read them.

-- A run as callers see it. With a volatile function in it, a listing's ORDER BY and LIMIT would not reach an index.
CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.id, r.agent, r.agent_version, r.config_hash, r.model, r.status, r.trigger, r.input, r.metadata, r.subject,
       r.thread_id, r.forked_from, r.deltas, r.max_steps, r.max_tokens, r.max_cost_usd, r.max_wall_clock_ms,
       r.next_index, r.tokens_in, r.tokens_out, r.cost_usd, r.cost_estimated, r.answer, r.output, r.citations,
       r.error_code, r.error_message, r.budget_exceeded, r.created_at, r.started_at, r.finished_at,
       coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       gate.id AS gate_id, gate.call_id AS gate_call_id, gate.tool_name AS gate_tool_name, gate.input AS gate_input,
       gate.reason AS gate_reason, gate.approver_scope AS gate_approver_scope, gate.expires_at AS gate_expires_at
FROM agent_runs r
LEFT JOIN LATERAL (
    SELECT * FROM run_approvals a WHERE r.status = 'suspended' AND a.run_id = r.id AND a.status = 'pending' LIMIT 1
) gate ON true;
GRANT SELECT ON run_summaries TO ports_service;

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
    created_at timestamptz
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY
    SELECT s.index, s.kind, s.name, s.call_id, s.status, s.input, s.output, s.tokens_in, s.tokens_out, s.cost_usd,
           s.cost_estimated, s.latency_ms, s.inherited, s.created_at
    FROM (
        SELECT t.*, sum(coalesce(octet_length(t.input), 0) + coalesce(octet_length(t.output), 0))
                        OVER (ORDER BY t.index) AS bytes_so_far
        FROM run_steps t WHERE t.run_id = _run AND t.index >= _first AND t.index < _first::bigint + _count
    ) s
    WHERE s.index = _first OR s.bytes_so_far <= _max_bytes
    ORDER BY s.index;
END $$;

CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), extract(epoch FROM now() - min(queued_at))
    FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;
