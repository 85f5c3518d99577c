-- A worker's fenced writes to a run that it holds.

-- What a worker learns from each write. `held` is false once the run is no longer this worker's to execute.
-- `must_wait` is the reason for which an intent was not opened.
CREATE TYPE write_result AS (
    held boolean, cancel_requested boolean, intent_call_id text, capability_lock text[], must_wait text
);

-- Every write by a worker passes through here, many runs' at once. This is the fence: the epoch is matched in the
-- statement that locks the row. `first_index` tells a retry after a lost reply from a new write. Writing renews the lease.
-- It waits for no run: one that is locked gets no row, like one that the fence has refused.
CREATE FUNCTION record_writes(_workspace uuid, _writes jsonb) RETURNS TABLE (
    tag bigint, held boolean, cancel_requested boolean, intent_call_id text, capability_lock text[]
) LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM enter_workspace(_workspace);
    RETURN QUERY
    WITH fenced AS (
        SELECT w.tag, w.run_id, w.lease_seconds, w.running_ms, w.at_risk_usd, w.prompt_hash, w.prompt, w.model,
               r.ctid AS place,
               CASE WHEN r.next_index = w.first_index THEN w.steps ELSE '[]' END AS steps
        FROM jsonb_to_recordset(_writes) w (
            tag bigint, run_id uuid, epoch integer, lease_seconds float8, running_ms bigint, first_index integer,
            steps jsonb, at_risk_usd numeric, prompt_hash text, prompt text, model text
        ), LATERAL (
            SELECT ctid, next_index FROM agent_runs
            WHERE id = w.run_id AND epoch = w.epoch AND lease_expires_at IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED
        ) r
        -- A write that the worker gave up on can still arrive, behind its retry and later ones. It must undo none of them.
        WHERE r.next_index - w.first_index IN (0, jsonb_array_length(w.steps))
    ), moved AS (
        UPDATE agent_runs r
        SET next_index = r.next_index + added.steps,
            tokens_in = r.tokens_in + added.tokens_in,
            tokens_out = r.tokens_out + added.tokens_out,
            cost_usd = r.cost_usd + added.usd,
            estimated_usd = r.estimated_usd + added.estimated_usd,
            -- Each write has a later running_ms than the one before, so one that arrives behind it changes nothing here.
            at_risk_usd = CASE WHEN w.running_ms >= r.running_ms THEN w.at_risk_usd ELSE r.at_risk_usd END,
            cost_estimated = r.cost_estimated OR added.any_estimated,
            crashes = CASE WHEN added.any_completed_call THEN 0 ELSE r.crashes END,
            bill_in_doubt = r.bill_in_doubt AND added.steps = 0,
            intent_call_id = CASE WHEN r.intent_call_id = ANY (added.answered_calls) THEN NULL ELSE r.intent_call_id END,
            prompt_hash = coalesce(r.prompt_hash, w.prompt_hash),
            model = coalesce(w.model, r.model),
            running_ms = greatest(r.running_ms, w.running_ms),
            lease_expires_at = clock_timestamp() + make_interval(secs => w.lease_seconds)
        FROM fenced w, LATERAL (
            SELECT count(*) AS steps, coalesce(sum(tokens_in), 0) AS tokens_in,
                   coalesce(sum(tokens_out), 0) AS tokens_out, coalesce(sum(cost_usd), 0) AS usd,
                   coalesce(sum(cost_usd) FILTER (WHERE cost_estimated), 0) AS estimated_usd,
                   bool_or(cost_estimated) IS TRUE AS any_estimated,
                   bool_or(kind IN ('tool_call', 'mcp_call') OR kind = 'model_call' AND status = 'ok') AS any_completed_call,
                   array_agg(call_id) FILTER (WHERE kind IN ('tool_call', 'mcp_call', 'retry')) AS answered_calls
            FROM jsonb_to_recordset(w.steps) s (
                kind text, status text, call_id text, tokens_in bigint, tokens_out bigint, cost_usd numeric,
                cost_estimated boolean)
        ) added
        -- A join by id may be planned as a scan of the workspace. A row that changed just before it was locked is not
        -- at this place in the statement's snapshot, and so is left out like a locked one.
        WHERE r.ctid = w.place
        RETURNING w.tag, w.run_id, w.steps, w.prompt_hash, w.prompt, r.agent, r.cancel_requested, r.intent_call_id
    ), logged AS (
        INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay, effects,
                               tokens_in, tokens_out, cost_usd, cost_estimated, latency_ms)
        SELECT moved.run_id, index, kind, name, call_id, status, input, output, replay, effects,
               tokens_in, tokens_out, cost_usd, cost_estimated, latency_ms
        FROM moved, jsonb_populate_recordset(NULL::run_steps, moved.steps)
        RETURNING run_id, index, kind, name, CASE WHEN kind = 'guardrail' THEN output::json ->> 'verdict' END AS verdict
    ), verdicts AS (
        INSERT INTO guardrail_verdicts (run_id, step_index, guardrail, verdict)
        SELECT run_id, index, name, verdict FROM logged WHERE kind = 'guardrail'
    ), frozen AS (
        -- In order, because an insert waits for another worker's uncommitted insert of the same prompt.
        INSERT INTO prompts (hash, prompt)
        SELECT DISTINCT ON (prompt_hash) prompt_hash, prompt FROM moved WHERE prompt IS NOT NULL ORDER BY prompt_hash
        ON CONFLICT DO NOTHING
    )
    SELECT m.tag, true, m.cancel_requested, m.intent_call_id,
           (SELECT a.capability_lock FROM agents a WHERE a.slug = m.agent)
    FROM moved m;
END $$;

-- One run's write, which waits for the run's lock. So a result that is not held is the fence's own word.
CREATE FUNCTION record_progress(_write jsonb) RETURNS write_result LANGUAGE plpgsql AS $$
DECLARE
    workspace uuid := _write ->> 'workspace_id';
    result write_result;
BEGIN
    PERFORM enter_workspace(workspace);
    PERFORM FROM agent_runs WHERE id = (_write ->> 'run_id')::uuid FOR NO KEY UPDATE;
    SELECT held, cancel_requested, intent_call_id, capability_lock, NULL INTO result
    FROM record_writes(workspace, jsonb_build_array(_write));
    result.held := FOUND;
    RETURN result;
END $$;

-- This transition and the next two take the result of record_progress, so none can be reached around the fence.
-- Commits the intent to run a tool that changes something, unless the run has been cancelled or a person must look
-- first. `_harmless` is for a tool that nobody needs to be asked about.
CREATE FUNCTION open_intent(
    _result write_result, _run uuid, _call_id text, _tool_name text, _input text, _harmless boolean
) RETURNS write_result LANGUAGE plpgsql AS $$
DECLARE
    call record;
BEGIN
    IF NOT _result.held OR _result.cancel_requested THEN
        RETURN _result;
    END IF;
    -- The tool may have been read-only when the model asked.
    PERFORM set_effect(_run, _call_id, _tool_name, _input::jsonb, 'asked', NULL)
    WHERE NOT EXISTS (SELECT FROM run_effects WHERE run_id = _run AND call_id = _call_id);
    SELECT e.state, coalesce(encode(e.thread_key, 'hex'), e.family_id::text) AS circle, r.restored_at INTO call
    FROM run_effects e, agent_runs r WHERE e.run_id = _run AND e.call_id = _call_id AND r.id = _run;
    -- Runs that could repeat each other take turns, so the second sees the first's intent. No other lock follows this one.
    PERFORM pg_advisory_xact_lock(hashtextextended(current_workspace() || call.circle, 0));
    IF _harmless THEN
        NULL;
    ELSIF call.restored_at IS NOT NULL AND NOT EXISTS (
        SELECT FROM run_approvals
        WHERE run_id = _run AND call_id = _call_id AND status = 'allowed' AND created_at > call.restored_at
    ) THEN
        _result.must_wait := 'outcome_unknown';
    ELSIF call.state = 'asked' AND (
        (SELECT unknown_to_model FROM find_repeated(_run, _call_id)) OR follows_restored_turn(_run, _tool_name)
    ) THEN
        _result.must_wait := 'repeat';
    END IF;
    IF _result.must_wait IS NULL THEN
        PERFORM set_effect(_run, _call_id, _tool_name, _input::jsonb, 'started', NULL);
        UPDATE agent_runs SET intent_call_id = _call_id WHERE id = _run;
        _result.intent_call_id := _call_id;
    END IF;
    RETURN _result;
END $$;

-- Opens an approval, unless the run has been cancelled. An open intent passes to the approval, which a person now answers for.
CREATE FUNCTION suspend_run(
    _result write_result, _run uuid, _call_id text, _tool_name text, _input text, _input_schema text, _reason text,
    _approver_scope text, _ttl_ms bigint
) RETURNS write_result LANGUAGE plpgsql AS $$
DECLARE
    restored boolean;
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        UPDATE agent_runs
        SET status = 'suspended', lease_expires_at = NULL, intent_call_id = NULL, crashes = 0, bill_in_doubt = false
        WHERE id = _run RETURNING restored_at IS NOT NULL INTO restored;
        IF _reason <> 'review' OR EXISTS (SELECT FROM run_effects WHERE run_id = _run AND call_id = _call_id) THEN
            _reason := CASE WHEN restored THEN 'outcome_unknown' ELSE _reason END;
            PERFORM set_effect(_run, _call_id, _tool_name, _input::jsonb,
                               CASE _reason WHEN 'outcome_unknown' THEN 'in_doubt' ELSE 'waiting' END, NULL);
        END IF;
        INSERT INTO run_approvals (run_id, call_id, tool_name, input, input_schema, reason, approver_scope, expires_at)
        VALUES (_run, _call_id, _tool_name, _input, _input_schema, _reason, _approver_scope,
                clock_timestamp() + make_interval(secs => _ttl_ms / 1000.0));
        _result.held := false;
    END IF;
    RETURN _result;
END $$;

-- A worker returns a run to the queue, to drain or to wait out an outage. Unlike a rescue, this counts no crash.
-- A cancelled run is kept, to be ended now: there may be no other worker.
CREATE FUNCTION hand_back_run(_result write_result, _run uuid, _delay_ms bigint) RETURNS write_result
LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        UPDATE agent_runs
        SET status = 'queued', lease_expires_at = NULL, queued_at = clock_timestamp() + _delay_ms * interval '1 ms'
        WHERE id = _run;
        _result.held := false;
    END IF;
    RETURN _result;
END $$;

-- Records the last steps of some runs of one workspace and ends them, in one commit. A cancel that was accepted first
-- wins. A write that the fence refuses gets no row.
CREATE FUNCTION finish_runs(_writes jsonb) RETURNS TABLE (tag bigint, cancel_requested boolean)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    workspace uuid := _writes -> 0 ->> 'workspace_id';
    written record;
BEGIN
    PERFORM enter_workspace(workspace);
    PERFORM lock_runs(_writes);
    SELECT array_agg(r.tag) AS tags, array_agg(r.cancel_requested) AS cancels,
           jsonb_agg(CASE WHEN r.cancel_requested THEN cancelled_ending(w.run_id) ELSE w.ending END) AS endings
    INTO written
    FROM record_writes(workspace, _writes) r
    JOIN jsonb_to_recordset(_writes) w (tag bigint, run_id uuid, ending jsonb) USING (tag);
    PERFORM end_runs(written.endings);
    RETURN QUERY SELECT * FROM unnest(written.tags, written.cancels);
END $$;
