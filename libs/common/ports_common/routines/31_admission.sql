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

-- Queues a run, or returns the one that an earlier request with the same idempotency key queued.
CREATE FUNCTION admit_run(
    _workspace uuid, _run uuid, _agent text, _version integer, _any_version boolean, _trigger text, _input text,
    _metadata jsonb, _subject text, _thread text, _deltas boolean, _idempotency_key text, _request_hash bytea,
    _trace_context text, _step_ceiling integer, _cost_ceiling numeric
) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    workspace workspaces;
    chosen agents;
    earlier record;
    budgets record;
    granted_usd numeric;
    history uuid[];
BEGIN
    PERFORM enter_workspace(_workspace);
    workspace := lock_workspace();
    IF _idempotency_key IS NOT NULL THEN
        SELECT id, request_hash INTO earlier FROM agent_runs WHERE idempotency_key = _idempotency_key;
        IF FOUND AND earlier.request_hash = _request_hash THEN
            RETURN QUERY SELECT * FROM run_summaries WHERE id = earlier.id;
            RETURN;
        ELSIF FOUND THEN
            PERFORM refuse('idempotency_key_reused', 'This idempotency key belongs to a different request.');
        END IF;
    END IF;

    chosen := find_live_agent(_agent);
    _version := coalesce(_version, chosen.current_version);
    IF _version IS NULL THEN
        PERFORM refuse('invalid_state', 'Every version of this agent is staged. Promote one first.');
    ELSIF _version IS DISTINCT FROM chosen.current_version AND NOT _any_version THEN
        PERFORM refuse('missing_scope', 'Running a version that is not current needs the scope agents:write.');
    END IF;
    SELECT c.hash, c.max_steps, c.max_tokens, c.max_cost_usd, c.max_wall_clock_ms INTO budgets
    FROM agent_versions v JOIN agent_configs c ON c.hash = v.config_hash
    WHERE v.agent = _agent AND v.version = _version;
    IF NOT FOUND THEN
        PERFORM refuse('not_found', format('The agent %L has no version %s.', _agent, _version));
    END IF;

    granted_usd := check_caps(workspace, chosen, _subject, _thread, least(budgets.max_cost_usd, _cost_ceiling));
    IF _thread IS NOT NULL THEN
        SELECT array_agg(id ORDER BY created_at) INTO history FROM (
            SELECT id, created_at FROM agent_runs
            WHERE thread_id = _thread AND agent = _agent AND subject IS NOT DISTINCT FROM _subject AND answer <> ''
            ORDER BY created_at DESC LIMIT 50
        ) latest;
    END IF;
    INSERT INTO agent_runs (
        id, agent, agent_version, config_hash, trigger, input, metadata, subject, thread_id, thread_runs, deltas,
        idempotency_key, request_hash, trace_context, max_steps, max_tokens, max_cost_usd, max_wall_clock_ms
    ) VALUES (
        _run, _agent, _version, budgets.hash, _trigger, _input, _metadata, _subject, _thread, history, _deltas,
        _idempotency_key, _request_hash, _trace_context, least(budgets.max_steps, _step_ceiling),
        budgets.max_tokens, granted_usd, budgets.max_wall_clock_ms
    );
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;
