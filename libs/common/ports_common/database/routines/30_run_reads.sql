-- Runs and steps as callers read them.

-- An approval as callers see it. While it is pending, `repeats` follows what becomes of the other call.
CREATE VIEW approval_summaries WITH (security_invoker) AS
SELECT a.id, a.run_id, r.agent, r.subject, r.visible_to_subject, a.call_id, a.tool_name, a.input, a.reason, a.status,
       a.visible, a.answer_scope AS approver_scope, a.decided_by, a.actor, a.note, a.created_at, a.expires_at, a.decided_at,
       CASE WHEN a.status = 'allowed' THEN coalesce(a.edited_input, a.input) END AS decided_input,
       CASE WHEN a.status = 'pending' THEN repeats_of(a.run_id, a.call_id) ELSE a.repeats END AS repeats
FROM run_waits a JOIN agent_runs r ON r.id = a.run_id WHERE a.kind = 'approval';
GRANT SELECT ON approval_summaries TO ports_service;

CREATE FUNCTION pending_approval_of(_run uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT to_json(a) FROM approval_summaries a WHERE run_id = _run AND status = 'pending'
            ORDER BY string_to_array(call_id, '-')::integer[] LIMIT 1);
END $$;

CREATE VIEW wait_summaries WITH (security_invoker) AS
SELECT w.id, w.run_id, r.agent, r.subject, r.visible_to_subject, w.kind, w.call_id, w.tool_name, w.input, w.reason,
       w.status, w.visible, w.answer_scope, w.context, w.created_at, w.expires_at, w.decided_at, w.claimed_at,
       CASE WHEN w.kind = 'tool_result' THEN CASE w.answer_scope WHEN 'tools:serve' THEN 'server' ELSE 'user' END END AS run_by
FROM run_waits w JOIN agent_runs r ON r.id = w.run_id;
GRANT SELECT ON wait_summaries TO ports_service;

CREATE FUNCTION open_waits_of(_run uuid) RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT jsonb_agg(to_jsonb(w) - 'context' ORDER BY string_to_array(call_id, '-')::integer[])
            FROM wait_summaries w WHERE run_id = _run AND status = 'pending');
END $$;

-- Whether a run with this wait open is `suspended` to its callers. Nobody has to act for a timer or a served tool.
CREATE FUNCTION needs_somebody(_wait run_waits) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN _wait.kind <> 'timer' AND _wait.answer_scope <> 'tools:serve';

-- A run's row, with what callers see beside it. With a volatile function in it, a listing's ORDER BY and LIMIT would
-- not reach an index.
CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.*, r.next_index AS step_count, coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       CASE WHEN r.next_index > 0 THEN effects_of(r.id, (r.lease_expires_at >= statement_timestamp()) IS TRUE) END AS effects,
       CASE WHEN r.status = 'suspended' THEN pending_approval_of(r.id) END AS pending_approval,
       CASE WHEN r.has_waited AND r.finished_at IS NULL THEN open_waits_of(r.id) END AS waits
FROM agent_runs r;
GRANT SELECT ON run_summaries TO ports_service;

CREATE FUNCTION read_run(_workspace uuid, _run uuid) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;

-- Steps from `_first` on, until `_count` of them or, after the first, `_max_bytes`.
CREATE FUNCTION read_steps(_workspace uuid, _run uuid, _first integer, _count integer, _max_bytes integer)
RETURNS TABLE (
    index integer, kind text, name text, call_id text, status text, input_json text, output_json text,
    tokens_in bigint, tokens_out bigint, cost_usd numeric, cost_estimated boolean, latency_ms integer, inherited boolean,
    created_at timestamptz, truncated boolean, visible_to_subject boolean
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY
    SELECT s.index, s.kind, s.name, s.call_id, s.status, s.input, s.output, s.tokens_in, s.tokens_out, s.cost_usd,
           s.cost_estimated, s.latency_ms, s.inherited, s.created_at,
           result.replay -> 'shownCharacters' IS NOT NULL, result.replay -> 'visible' IS NOT NULL OR s.kind = 'message'
    FROM (
        SELECT t.*, sum(coalesce(octet_length(t.input), 0) + coalesce(octet_length(t.output), 0))
                        OVER (ORDER BY t.index) AS bytes_so_far
        FROM run_steps t WHERE t.run_id = _run AND t.index >= _first AND t.index < _first::bigint + _count
    ) s, LATERAL (SELECT CASE WHEN s.kind IN ('tool_call', 'mcp_call') THEN s.replay::json END) result (replay)
    WHERE s.index = _first OR s.bytes_so_far <= _max_bytes
    ORDER BY s.index;
END $$;

-- A queued run that is waiting out an outage is not due, and no worker would help it.
CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, due bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), count(*) FILTER (WHERE queued_at <= now()), greatest(extract(epoch FROM now() - min(queued_at)), 0)
    FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;
