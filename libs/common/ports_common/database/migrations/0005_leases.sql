-- What workers do to runs: claim, renew and rescue across workspaces, and fenced writes within one.

SET LOCAL ROLE ports_system;

-- Claims the oldest queued runs of the workspaces with the fewest running.
CREATE FUNCTION claim_runs(wanted integer, lease_seconds float8) RETURNS TABLE (claimed_workspace uuid, claimed_run uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    candidate record;
    -- Other workers rank the queue the same way at the same moment, so look further down it than is wanted.
    depth integer := wanted + 16;
BEGIN
    FOR candidate IN
        -- One index probe for each workspace with a queued run, however long its queue is.
        WITH RECURSIVE waiting AS (
            (SELECT workspace_id FROM agent_runs WHERE status = 'queued' ORDER BY workspace_id LIMIT 1)
            UNION ALL
            SELECT (SELECT r.workspace_id FROM agent_runs r
                    WHERE r.status = 'queued' AND r.workspace_id > waiting.workspace_id ORDER BY r.workspace_id LIMIT 1)
            FROM waiting WHERE waiting.workspace_id IS NOT NULL
        )
        SELECT w.workspace_id, queued.id
        FROM waiting w,
             LATERAL (SELECT count(*) FROM agent_runs r
                      WHERE r.status = 'running' AND r.workspace_id = w.workspace_id) running,
             LATERAL (SELECT r.id, r.created_at, row_number() OVER (ORDER BY r.created_at) AS place FROM agent_runs r
                      WHERE r.status = 'queued' AND r.workspace_id = w.workspace_id
                      ORDER BY r.created_at LIMIT depth) queued
        ORDER BY running.count + queued.place, queued.created_at
        LIMIT depth
    LOOP
        PERFORM FROM agent_runs
        WHERE workspace_id = candidate.workspace_id AND id = candidate.id AND (status = 'queued') IS TRUE
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        UPDATE agent_runs
        SET status = 'running', epoch = epoch + 1, started_at = coalesce(started_at, clock_timestamp()),
            lease_expires_at = clock_timestamp() + make_interval(secs => lease_seconds)
        WHERE workspace_id = candidate.workspace_id AND id = candidate.id
        RETURNING workspace_id, id INTO claimed_workspace, claimed_run;
        RETURN NEXT;
        wanted := wanted - 1;
        EXIT WHEN wanted = 0;
    END LOOP;
END $$;

-- One row for each lease that is still held. A run that is locked just now is held but not renewed.
CREATE FUNCTION renew_leases(workspaces uuid[], runs uuid[], epochs integer[], lease_seconds float8)
RETURNS TABLE (run_id uuid, epoch integer, renewed boolean, cancel_requested boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp
-- A join planned while the table was small would go on reading all of it.
SET plan_cache_mode = force_custom_plan AS $$
    WITH mine AS (
        SELECT * FROM unnest(workspaces, runs, epochs) AS lease (workspace_id, id, epoch)
    ), unlocked AS (
        SELECT r.workspace_id, r.id FROM agent_runs r JOIN mine USING (workspace_id, id, epoch)
        WHERE r.lease_expires_at IS NOT NULL FOR NO KEY UPDATE OF r SKIP LOCKED
    ), extended AS (
        UPDATE agent_runs r SET lease_expires_at = clock_timestamp() + make_interval(secs => lease_seconds)
        FROM unlocked WHERE r.workspace_id = unlocked.workspace_id AND r.id = unlocked.id RETURNING r.id
    )
    SELECT r.id, r.epoch, r.id IN (SELECT id FROM extended), r.cancel_requested
    FROM agent_runs r JOIN mine USING (workspace_id, id, epoch)
$$;

-- Puts runs whose lease has lapsed back in the queue. It executes nothing and ends nothing.
CREATE FUNCTION rescue_runs(as_of timestamptz, at_most integer, lease_seconds float8) RETURNS SETOF uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH lapsed AS (
        SELECT workspace_id, id FROM agent_runs
        WHERE status = 'running' AND lease_expires_at < least(as_of, now())
          -- No worker could renew while Postgres was down. Each gets one lease to come back with its results.
          AND pg_postmaster_start_time() < as_of - make_interval(secs => lease_seconds)
        LIMIT at_most FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE agent_runs r
    SET status = 'queued', epoch = r.epoch + 1, lease_expires_at = NULL, queued_at = clock_timestamp(),
        crashes = r.crashes + 1, bill_in_doubt = true
    FROM lapsed WHERE r.workspace_id = lapsed.workspace_id AND r.id = lapsed.id
    RETURNING r.id
$$;

RESET ROLE;

-- Claims runs, then reads each one under its own workspace's policy.
CREATE FUNCTION take_runs(_wanted integer, _lease_seconds float8) RETURNS TABLE (
    workspace_id uuid, id uuid, epoch integer, agent text, config text, capability_lock text[], trigger text,
    input text, metadata jsonb, subject text, thread_runs uuid[], deltas boolean, trace_context text,
    max_steps integer, max_tokens bigint, max_cost_usd numeric, max_wall_clock_ms bigint, next_index integer,
    running_ms bigint, prompt_hash text, crashes integer, bill_in_doubt boolean, intent_call_id text,
    cancel_requested boolean
) LANGUAGE plpgsql AS $$
DECLARE
    claim record;
BEGIN
    FOR claim IN SELECT * FROM claim_runs(_wanted, _lease_seconds) LOOP
        PERFORM enter_workspace(claim.claimed_workspace);
        RETURN QUERY
        SELECT r.workspace_id, r.id, r.epoch, r.agent,
               (SELECT c.config FROM agent_configs c WHERE c.hash = r.config_hash),
               (SELECT a.capability_lock FROM agents a WHERE a.slug = r.agent),
               r.trigger, r.input, r.metadata, r.subject, r.thread_runs, r.deltas, r.trace_context, r.max_steps,
               r.max_tokens, r.max_cost_usd, r.max_wall_clock_ms, r.next_index, r.running_ms, r.prompt_hash,
               r.crashes, r.bill_in_doubt, r.intent_call_id, r.cancel_requested
        FROM agent_runs r WHERE r.id = claim.claimed_run;
    END LOOP;
END $$;

-- What a worker learns from each write. `held` is false once the run is no longer this worker's to execute.
CREATE TYPE write_result AS (held boolean, cancel_requested boolean, intent_call_id text, capability_lock text[]);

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
        SELECT w.tag, w.run_id, w.lease_seconds, w.running_ms, w.prompt_hash, w.prompt, w.model, r.ctid AS place,
               CASE WHEN r.next_index = w.first_index THEN w.steps ELSE '[]' END AS steps
        FROM jsonb_to_recordset(_writes) w (
            tag bigint, run_id uuid, epoch integer, lease_seconds float8, running_ms bigint, first_index integer,
            steps jsonb, prompt_hash text, prompt text, model text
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
                   bool_or(cost_estimated) IS TRUE AS any_estimated,
                   bool_or(kind IN ('tool_call', 'mcp_call') OR kind = 'model_call' AND status = 'ok') AS any_completed_call,
                   array_agg(call_id) FILTER (WHERE kind IN ('tool_call', 'mcp_call')) AS answered_calls
            FROM jsonb_to_recordset(w.steps) s (
                kind text, status text, call_id text, tokens_in bigint, tokens_out bigint, cost_usd numeric,
                cost_estimated boolean)
        ) added
        -- A join by id may be planned as a scan of the workspace. A row that changed just before it was locked is not
        -- at this place in the statement's snapshot, and so is left out like a locked one.
        WHERE r.ctid = w.place
        RETURNING w.tag, w.run_id, w.steps, w.prompt_hash, w.prompt, r.agent, r.cancel_requested, r.intent_call_id
    ), logged AS (
        INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay,
                               tokens_in, tokens_out, cost_usd, cost_estimated, latency_ms)
        SELECT moved.run_id, index, kind, name, call_id, status, input, output, replay,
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
    SELECT held, cancel_requested, intent_call_id, capability_lock INTO result
    FROM record_writes(workspace, jsonb_build_array(_write));
    result.held := FOUND;
    RETURN result;
END $$;

-- The transitions below take the result of record_progress, so none of them can be reached around the fence.

-- Commits the intent to run a tool with side effects, unless the run has been cancelled.
CREATE FUNCTION open_intent(_result write_result, _run uuid, _call_id text) RETURNS write_result LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        UPDATE agent_runs SET intent_call_id = _call_id WHERE id = _run;
        _result.intent_call_id := _call_id;
    END IF;
    RETURN _result;
END $$;

-- Opens a gate, unless the run has been cancelled. An open intent passes to the gate, which a person now answers for.
CREATE FUNCTION suspend_run(
    _result write_result, _run uuid, _call_id text, _tool_name text, _input text, _input_schema text, _reason text,
    _approver_scope text, _ttl_ms bigint
) RETURNS write_result LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        UPDATE agent_runs
        SET status = 'suspended', lease_expires_at = NULL, intent_call_id = NULL, crashes = 0, bill_in_doubt = false
        WHERE id = _run;
        INSERT INTO run_approvals (run_id, call_id, tool_name, input, input_schema, reason, approver_scope, expires_at)
        VALUES (_run, _call_id, _tool_name, _input, _input_schema, _reason, _approver_scope,
                clock_timestamp() + make_interval(secs => _ttl_ms / 1000.0));
        _result.held := false;
    END IF;
    RETURN _result;
END $$;

-- A draining worker returns a run to the queue. Unlike a rescue, this counts no crash.
-- A cancelled run is kept, to be ended now: there may be no other worker.
CREATE FUNCTION hand_back_run(_result write_result, _run uuid) RETURNS write_result LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        UPDATE agent_runs SET status = 'queued', lease_expires_at = NULL, queued_at = clock_timestamp() WHERE id = _run;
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
