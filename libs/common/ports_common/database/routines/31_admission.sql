-- How a run becomes active.

CREATE FUNCTION find_live_agent(_slug text) RETURNS agents LANGUAGE plpgsql AS $$
DECLARE
    agent agents;
BEGIN
    SELECT * INTO agent FROM agents WHERE slug = _slug AND archived_at IS NULL;
    IF NOT FOUND THEN
        PERFORM refuse('not_found', format('There is no agent %L.', _slug));
    END IF;
    RETURN agent;
END $$;

-- An old version may lack an approval rule that the current one has.
CREATE FUNCTION require_any_version(_granted boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT _granted THEN
        PERFORM refuse('missing_scope', 'Running a version that is not current needs the scope agents:write.');
    END IF;
END $$;

-- The earlier turns that a new run of a thread is shown: the latest 50, and those with the latest 200 effects. A turn
-- that is not over can still grow, so each is pinned to its number of steps, and its calls without a result to their state.
CREATE FUNCTION history_for(_run agent_runs) RETURNS jsonb LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'runId', r.id, 'steps', r.next_index, 'status', r.status, 'errorCode', r.error_code,
            'restoredAt', r.restored_at,
            'openCalls', (SELECT jsonb_object_agg(call_id, state) FROM run_effects
                          WHERE run_id = r.id AND state IN ('asked', 'waiting', 'started', 'in_doubt'))
        )) ORDER BY r.created_at)
        FROM (
            (SELECT id FROM agent_runs
             WHERE thread_id = _run.thread_id AND agent = _run.agent AND subject IS NOT DISTINCT FROM _run.subject
               AND (visible_to_subject OR NOT _run.visible_to_subject)
             ORDER BY created_at DESC LIMIT 50)
            UNION
            (SELECT run_id FROM run_effects
             WHERE thread_key = thread_key(_run.agent, _run.subject, _run.thread_id) AND state NOT IN ('asked', 'not_run')
             ORDER BY changed_at DESC LIMIT 200)
        ) chosen, LATERAL (SELECT * FROM agent_runs WHERE id = chosen.id LIMIT 1) r
        WHERE r.visible_to_subject OR NOT _run.visible_to_subject);
END $$;

-- Queues a run, or returns the one that an earlier request with the same idempotency key queued.
-- `_request` holds the run's columns by name, and `any_version`, `step_ceiling` and `cost_ceiling_usd`.
CREATE FUNCTION admit_run(_request jsonb) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    run agent_runs := jsonb_populate_record(NULL::agent_runs, _request);
    workspace workspaces;
    chosen agents;
    earlier record;
    budgets record;
BEGIN
    PERFORM enter_workspace(run.workspace_id);
    workspace := lock_workspace();
    IF run.idempotency_key IS NOT NULL THEN
        SELECT id, request_hash INTO earlier FROM agent_runs WHERE idempotency_key = run.idempotency_key;
        IF FOUND AND earlier.request_hash = run.request_hash THEN
            RETURN QUERY SELECT * FROM run_summaries WHERE id = earlier.id;
            IF FOUND THEN
                RETURN;
            END IF;
        ELSIF FOUND THEN
            PERFORM refuse('idempotency_key_reused', 'This idempotency key belongs to a different request.');
        END IF;
        PERFORM refuse('idempotency_key_reused', 'This idempotency key has started a run, which has since been deleted.')
        FROM spent_idempotency_keys WHERE key_hash = sha256(convert_to(run.idempotency_key, 'UTF8'));
    END IF;

    chosen := find_live_agent(run.agent);
    run.agent_version := coalesce(run.agent_version, chosen.current_version);
    IF run.agent_version IS NULL THEN
        PERFORM refuse('invalid_state', 'Every version of this agent is staged. Promote one first.');
    END IF;
    IF run.agent_version IS DISTINCT FROM chosen.current_version THEN
        PERFORM require_any_version((_request -> 'any_version')::boolean);
    END IF;
    SELECT c.hash, c.max_steps, c.max_tokens, c.max_cost_usd, c.max_wall_clock_ms INTO budgets
    FROM agent_versions v JOIN agent_configs c ON c.hash = v.config_hash
    WHERE v.agent = run.agent AND v.version = run.agent_version;
    IF NOT FOUND THEN
        PERFORM refuse('not_found', format('The agent %L has no version %s.', run.agent, run.agent_version));
    END IF;

    run.wanted_usd := least(budgets.max_cost_usd, (_request ->> 'cost_ceiling_usd')::numeric);
    run.max_cost_usd := check_caps(workspace, chosen, run, run.wanted_usd);
    IF run.thread_id IS NOT NULL THEN
        run.history := history_for(run);
    END IF;
    INSERT INTO agent_runs (
        id, agent, agent_version, config_hash, trigger, input, metadata, client_metadata, subject, visible_to_subject,
        started_by_token, thread_id, history, deltas, idempotency_key, request_hash, trace_context, restored_at,
        max_steps, max_tokens, max_cost_usd, wanted_usd, max_wall_clock_ms
    ) VALUES (
        run.id, run.agent, run.agent_version, budgets.hash, run.trigger, run.input, run.metadata, run.client_metadata,
        run.subject, run.visible_to_subject, run.started_by_token, run.thread_id, run.history, run.deltas,
        run.idempotency_key, run.request_hash, run.trace_context, run.restored_at,
        least(budgets.max_steps, (_request -> 'step_ceiling')::integer), budgets.max_tokens, run.max_cost_usd,
        nullif(run.wanted_usd, run.max_cost_usd), budgets.max_wall_clock_ms
    );
    RETURN QUERY SELECT * FROM run_summaries WHERE id = run.id;
END $$;

-- Passes an ended run through all that a new one must pass, for what is left of its budget. Both locks must be held.
CREATE FUNCTION readmit_run(_run uuid, _any_version boolean, _by_token boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    run agent_runs;
    chosen agents;
BEGIN
    SELECT * INTO run FROM agent_runs WHERE id = _run;
    chosen := find_live_agent(run.agent);
    IF run.agent_version IS DISTINCT FROM chosen.current_version THEN
        PERFORM require_any_version(_any_version);
    END IF;
    run.started_by_token := _by_token;
    run.wanted_usd := greatest(coalesce(run.wanted_usd, run.max_cost_usd), run.cost_usd);
    run.max_cost_usd := run.cost_usd + check_caps(lock_workspace(), chosen, run, run.wanted_usd - run.cost_usd);
    UPDATE agent_runs
    SET max_cost_usd = run.max_cost_usd, wanted_usd = nullif(run.wanted_usd, run.max_cost_usd), started_by_token = _by_token
    WHERE id = _run;
END $$;
