-- Runs and steps as callers read them.
--
-- A listing is planned afresh each time, so each function that these views call sets plan_cache_mode, or its own
-- statements would be planned again for every row. A wait's run is a lateral lookup, because a planner that believes a
-- workspace small would join by reading all of its runs.

-- Whether a run with this wait open is `suspended` to its callers. Nobody has to act for a timer, a child or a served tool.
CREATE FUNCTION needs_somebody(_wait run_waits) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN _wait.kind NOT IN ('timer', 'child') AND _wait.answer_scope <> 'tools:serve';

-- An approval as callers see it. While it is pending, `repeats` follows what becomes of the other call.
CREATE VIEW approval_summaries WITH (security_invoker) AS
SELECT a.id, a.run_id, r.agent, r.subject, r.visible_to_subject, a.call_id, a.tool_name, a.input, a.reason, a.status,
       a.visible, a.answer_scope AS approver_scope, a.decided_by, a.actor, a.note, a.created_at, a.expires_at, a.decided_at,
       CASE WHEN a.status = 'allowed' THEN coalesce(a.edited_input, a.input) END AS decided_input,
       CASE WHEN a.status = 'pending' THEN repeats_of(a.run_id, a.call_id) ELSE a.repeats END AS repeats,
       r.ancestor_ids, coalesce(r.ancestor_agents[1], r.agent) AS root_agent,
       CASE WHEN a.decided_by IS NOT NULL THEN name_of_actor(a.decided_by) END AS decided_by_name
FROM run_waits a, LATERAL (
    SELECT agent, subject, visible_to_subject, ancestor_ids, ancestor_agents FROM agent_runs WHERE id = a.run_id LIMIT 1) r
WHERE a.kind = 'approval';
GRANT SELECT ON approval_summaries TO ports_service;

-- The first of the first of these runs that has one.
CREATE FUNCTION pending_approval_of(_runs uuid[]) RETURNS text LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT to_json(first) FROM unnest(_runs) WITH ORDINALITY run (id, place), LATERAL (
            SELECT * FROM approval_summaries WHERE run_id = run.id AND status = 'pending'
            ORDER BY string_to_array(call_id, '-')::integer[] LIMIT 1
        ) first ORDER BY place LIMIT 1);
END $$;

CREATE VIEW wait_summaries WITH (security_invoker) AS
SELECT w.id, w.run_id, r.agent, r.subject, r.visible_to_subject, w.kind, w.call_id, w.tool_name, w.input, w.reason,
       w.status, w.visible, w.answer_scope, w.context, w.created_at, w.expires_at, w.decided_at, w.claimed_at,
       CASE WHEN w.kind = 'tool_result' THEN CASE w.answer_scope WHEN 'tools:serve' THEN 'server' ELSE 'user' END END AS run_by,
       needs_somebody(w), r.ancestor_ids, coalesce(r.ancestor_agents[1], r.agent) AS root_agent
FROM run_waits w, LATERAL (
    SELECT agent, subject, visible_to_subject, ancestor_ids, ancestor_agents FROM agent_runs WHERE id = w.run_id LIMIT 1) r;
GRANT SELECT ON wait_summaries TO ports_service;

-- Those of the first run, and then those of the others for which somebody must act, up to a megabyte of these.
CREATE FUNCTION open_waits_of(_runs uuid[]) RETURNS text LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(wait) FROM (
            SELECT to_jsonb(w) - 'context' AS wait, sum(octet_length(w.input)) FILTER (WHERE place > 1) OVER (
                ORDER BY place, string_to_array(call_id, '-')::integer[]
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
            FROM unnest(_runs) WITH ORDINALITY run (id, place), LATERAL (
                SELECT * FROM wait_summaries WHERE run_id = run.id AND status = 'pending' OFFSET 0) w
            WHERE place = 1 OR w.needs_somebody
        ) open WHERE coalesce(bytes_before, 0) < 1000000);
END $$;

-- A run's row, with what callers see beside it. With a volatile function in it, a listing's ORDER BY and LIMIT would
-- not reach an index.
CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.*, r.next_index AS step_count, coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       CASE WHEN r.descendant_count > 0 THEN effects_with_descendants(r.id, in_hand)
            WHEN r.next_index > 0 THEN effects_of(r.id, in_hand) END AS effects,
       CASE WHEN r.status = 'suspended' AND r.shown_as IS NULL THEN pending_approval_of(with_descendants(r.id)) END
           AS pending_approval,
       CASE WHEN r.has_waited AND r.finished_at IS NULL THEN open_waits_of(with_descendants(r.id)) END AS waits,
       r.cost_usd + CASE WHEN r.finished_at IS NULL AND r.descendant_count > 0 THEN cost_of_descendants(r.id)
                         ELSE r.delegated_usd END AS total_cost_usd,
       coalesce(r.ancestor_ids[1], r.id) AS root_run_id
FROM agent_runs r, LATERAL (SELECT (r.lease_expires_at >= statement_timestamp()) IS TRUE) lease (in_hand);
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

-- A queued run that is waiting out an outage or a pause is not due, and no worker would help it.
CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, due bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), count(*) FILTER (WHERE since <= now()), greatest(extract(epoch FROM now() - min(since)), 0)
    FROM agent_runs, LATERAL (
        SELECT CASE WHEN workspace_id NOT IN (SELECT id FROM workspaces WHERE paused) THEN queued_at END) due (since)
    WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;
