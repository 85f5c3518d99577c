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

-- The constant defaults of a table's columns, which fill what a request leaves out. A process that is older than a
-- column leaves it out. IMMUTABLE has it worked out once for each plan, and altering the table makes a new plan.
CREATE FUNCTION column_defaults(_table regclass) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    defaults jsonb;
BEGIN
    EXECUTE (
        SELECT format('SELECT jsonb_build_object(%s)', string_agg(format('%L, %s', attname, expression), ', '))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum), pg_get_expr(adbin, adrelid) expression
        WHERE adrelid = _table AND expression NOT LIKE '%()'
    ) INTO defaults;
    RETURN defaults;
END $$;

-- Queues a run, or returns the one that an earlier request with the same idempotency key queued.
-- `_request` holds the run's columns by name, and `any_version`, `step_ceiling` and `cost_ceiling_usd`.
CREATE FUNCTION admit_run(_request jsonb) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    run agent_runs := jsonb_populate_record(NULL::agent_runs, column_defaults('agent_runs') || _request);
    workspace workspaces;
    chosen agents;
    earlier record;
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
    SELECT c.hash, c.max_steps, c.max_tokens, c.max_cost_usd, c.max_wall_clock_ms
    INTO run.config_hash, run.max_steps, run.max_tokens, run.max_cost_usd, run.max_wall_clock_ms
    FROM agent_versions v JOIN agent_configs c ON c.hash = v.config_hash
    WHERE v.agent = run.agent AND v.version = run.agent_version;
    IF NOT FOUND THEN
        PERFORM refuse('not_found', format('The agent %L has no version %s.', run.agent, run.agent_version));
    END IF;

    run.max_steps := least(run.max_steps, (_request -> 'step_ceiling')::integer);
    run.wanted_usd := least(run.max_cost_usd, (_request ->> 'cost_ceiling_usd')::numeric);
    run.max_cost_usd := check_caps(workspace, chosen, run, run.wanted_usd);
    run.wanted_usd := nullif(run.wanted_usd, run.max_cost_usd);
    IF run.thread_id IS NOT NULL THEN
        run.history := history_for(run);
    END IF;
    run.created_at := clock_timestamp();
    run.queued_at := run.created_at;
    INSERT INTO agent_runs VALUES (run.*);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = run.id;
END $$;

-- Logs a step that costs nothing, for a locked run that no worker holds.
CREATE FUNCTION append_step(_run uuid, _step jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH moved AS (UPDATE agent_runs SET next_index = next_index + 1 WHERE id = _run RETURNING next_index)
    INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output,
                           latency_ms, tokens_in, tokens_out, cost_usd, cost_estimated)
    SELECT _run, next_index - 1, kind, name, call_id, status, input, output, 0, 0, 0, 0, false
    FROM moved, jsonb_populate_record(NULL::run_steps, _step);
END $$;

-- Closes a pending approval with the columns in `_decision`, and queues its run. Decisions, cancels and expiry all wait
-- for the run's lock, so exactly one of them finds it pending. The others get no row.
CREATE FUNCTION decide_approval(_workspace uuid, _decision jsonb, _step jsonb) RETURNS SETOF run_summaries
LANGUAGE plpgsql AS $$
DECLARE
    d run_approvals := jsonb_populate_record(NULL::run_approvals, _decision);
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM FROM agent_runs WHERE id = d.run_id FOR NO KEY UPDATE;
    UPDATE run_approvals
    SET status = d.status, decided_by = d.decided_by, actor = d.actor, note = d.note, edited_input = d.edited_input,
        repeats = d.repeats, decided_at = clock_timestamp()
    WHERE id = d.id AND (status = 'pending' AND (expires_at <= clock_timestamp()) = (d.status = 'expired')) IS TRUE;
    IF FOUND THEN
        UPDATE agent_runs SET status = 'queued', queued_at = clock_timestamp() WHERE id = d.run_id;
        PERFORM append_step(d.run_id, _step);
        RETURN QUERY SELECT * FROM run_summaries WHERE id = d.run_id;
    END IF;
END $$;

-- Queues a failed or interrupted run again, past all that a new one must pass, for what is left of its budget.
CREATE FUNCTION resume_run(_workspace uuid, _run uuid, _step jsonb, _any_version boolean, _by_token boolean)
RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    workspace workspaces;
    run agent_runs;
    chosen agents;
BEGIN
    PERFORM enter_workspace(_workspace);
    workspace := lock_workspace();
    SELECT * INTO run FROM agent_runs WHERE id = _run FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF run.status NOT IN ('failed', 'interrupted') THEN
        PERFORM refuse('invalid_state', format('This run is %s. Only a failed or interrupted run resumes.', run.status));
    END IF;
    chosen := find_live_agent(run.agent);
    IF run.agent_version IS DISTINCT FROM chosen.current_version THEN
        PERFORM require_any_version(_any_version);
    END IF;
    run.started_by_token := _by_token;
    run.wanted_usd := greatest(coalesce(run.wanted_usd, run.max_cost_usd), run.cost_usd);
    run.max_cost_usd := run.cost_usd + check_caps(workspace, chosen, run, run.wanted_usd - run.cost_usd);
    UPDATE agent_runs
    SET status = 'queued', queued_at = clock_timestamp(), crashes = 0, finished_at = NULL, error_code = NULL,
        error_message = NULL, max_cost_usd = run.max_cost_usd, wanted_usd = nullif(run.wanted_usd, run.max_cost_usd),
        started_by_token = _by_token
    WHERE id = _run;
    PERFORM append_step(_run, _step);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;
