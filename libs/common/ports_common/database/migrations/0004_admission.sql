-- Caps, holds, and the transitions that admission and workers share.
--
-- Lock order: workspace, run, approval. Whatever admits or ends a run holds the workspace's lock, so counts and
-- holds, which are derived from the active rows, cannot change between being read and being relied on.

-- By the clock, because a transaction that began last month may get the lock after one that settled into this one.
CREATE FUNCTION spend_month() RETURNS date LANGUAGE sql
RETURN date_trunc('month', clock_timestamp() AT TIME ZONE 'UTC')::date;

-- NO KEY UPDATE, so that inserts which only refer to the workspace do not wait.
CREATE FUNCTION lock_workspace() RETURNS workspaces LANGUAGE plpgsql AS $$
DECLARE
    locked workspaces;
BEGIN
    SELECT * INTO locked FROM workspaces FOR NO KEY UPDATE;
    RETURN locked;
END $$;

CREATE FUNCTION add_spend(_usd numeric) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _usd > 0 THEN
        INSERT INTO spend (month, spent_usd) VALUES (spend_month(), _usd)
        ON CONFLICT (workspace_id, month) DO UPDATE SET spent_usd = spend.spent_usd + excluded.spent_usd;
    END IF;
END $$;

CREATE VIEW workspace_usage WITH (security_invoker) AS
SELECT runs.active_runs, this_month AS month,
       runs.held_usd + (SELECT coalesce(sum(usd), 0) FROM spend_holds) AS held_usd,
       coalesce((SELECT spent_usd FROM spend WHERE month = this_month), 0) AS spent_usd
FROM spend_month() this_month, (
    SELECT count(*) AS active_runs, coalesce(sum(greatest(max_cost_usd, cost_usd) - settled_usd), 0) AS held_usd
    FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') AND finished_at IS NULL
) runs;
GRANT SELECT ON workspace_usage TO ports_service;

-- How much of `_wanted` the workspace can set aside. The caller holds its lock.
CREATE FUNCTION grant_spend(_workspace workspaces, _usage workspace_usage, _wanted numeric)
RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    lapsed numeric;
    held numeric;
    remaining numeric;
BEGIN
    -- Nobody will report the bill of a hold that is past its deadline, so it is charged in full.
    WITH gone AS (DELETE FROM spend_holds WHERE expires_at < now() RETURNING usd)
    SELECT coalesce(sum(usd), 0) INTO lapsed FROM gone;
    IF lapsed > 0 THEN
        PERFORM add_spend(lapsed);
    END IF;
    held := _usage.held_usd - lapsed;
    remaining := _workspace.monthly_spend_usd - _usage.spent_usd - lapsed;
    IF remaining <= 0 THEN
        PERFORM refuse('spend_cap_exceeded', format(
            'This workspace has spent its monthly cap of $%s. An operator can raise monthlySpendUsd.',
            trim_scale(_workspace.monthly_spend_usd)));
    ELSIF _wanted + held > remaining AND held > 0 THEN
        PERFORM refuse('spend_cap_held', format(
            'Of the $%s left this month, active runs hold $%s, and this needs $%s. Try again when one has ended.',
            trim_scale(remaining), trim_scale(held), trim_scale(_wanted)));
    END IF;
    RETURN least(_wanted, remaining);
END $$;

CREATE FUNCTION take_hold(_workspace uuid, _usd numeric, _seconds float8) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    workspace workspaces;
    usage workspace_usage;
    hold uuid;
BEGIN
    PERFORM enter_workspace(_workspace);
    workspace := lock_workspace();
    SELECT * INTO usage FROM workspace_usage;
    IF grant_spend(workspace, usage, _usd) < _usd THEN
        PERFORM refuse('spend_cap_exceeded', format(
            'This call may cost $%s, which is more than is left of the monthly cap.', trim_scale(_usd)));
    END IF;
    INSERT INTO spend_holds (usd, expires_at) VALUES (_usd, now() + make_interval(secs => _seconds))
    RETURNING id INTO hold;
    RETURN hold;
END $$;

CREATE FUNCTION settle_hold(_workspace uuid, _hold uuid, _cost_usd numeric) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_workspace();
    DELETE FROM spend_holds WHERE id = _hold;
    IF FOUND THEN
        PERFORM add_spend(_cost_usd);
    END IF;
END $$;

-- The checks that a new, forked or resumed run must pass before it becomes active. Returns the money it may hold.
CREATE FUNCTION check_caps(_workspace workspaces, _agent agents, _subject text, _thread text, _wanted_usd numeric)
RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    usage workspace_usage;
    active record;
    crossed text;
BEGIN
    SELECT * INTO usage FROM workspace_usage;
    IF usage.active_runs >= _workspace.max_active_runs THEN
        crossed := format('This workspace may have %s active runs.', _workspace.max_active_runs);
    END IF;
    IF num_nonnulls(_thread, _agent.max_active_runs, _agent.max_active_runs_per_subject,
                    _workspace.max_active_runs_per_subject) > 0 THEN
        SELECT count(*) FILTER (WHERE agent = _agent.slug) AS of_agent,
               count(*) FILTER (WHERE subject = _subject) AS of_subject,
               count(*) FILTER (WHERE agent = _agent.slug AND subject = _subject) AS of_both,
               count(*) FILTER (WHERE agent = _agent.slug AND subject IS NOT DISTINCT FROM _subject
                                  AND thread_id = _thread AND status <> 'suspended') AS in_thread
        INTO active FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') AND finished_at IS NULL;
        IF active.in_thread > 0 THEN
            PERFORM refuse('thread_busy', 'A run of this thread is queued or running. Wait for it, or cancel it.');
        END IF;
        crossed := coalesce(crossed, CASE
            WHEN active.of_agent >= _agent.max_active_runs
                THEN format('This agent may have %s active runs.', _agent.max_active_runs)
            WHEN _subject IS NOT NULL AND active.of_both >= _agent.max_active_runs_per_subject
                THEN format('A subject may have %s active runs of this agent.', _agent.max_active_runs_per_subject)
            WHEN _subject IS NOT NULL AND active.of_subject >= _workspace.max_active_runs_per_subject
                THEN format('A subject may have %s active runs.', _workspace.max_active_runs_per_subject)
        END);
    END IF;
    IF crossed IS NOT NULL THEN
        PERFORM refuse('too_many_active_runs', crossed || ' Try again when one has ended.');
    END IF;
    RETURN grant_spend(_workspace, usage, _wanted_usd);
END $$;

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

-- Locks the workspace and then the runs that these objects name, so that the next statement sees them as they stay.
CREATE FUNCTION lock_runs(_naming jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_workspace();
    PERFORM FROM jsonb_to_recordset(_naming) named (run_id uuid),
                 LATERAL (SELECT FROM agent_runs WHERE id = named.run_id FOR NO KEY UPDATE) r;
END $$;

-- Every run ends here, which is what releases its hold and settles its cost. Returns how many had not ended already.
-- The caller has passed the endings to lock_runs.
CREATE FUNCTION end_runs(_endings jsonb) RETURNS integer LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    total record;
    gated uuid;
BEGIN
    WITH ended AS (
        UPDATE agent_runs r
        SET status = e.status, error_code = e.error_code, error_message = e.error_message, answer = e.answer,
            output = e.output, citations = e.citations, budget_exceeded = e.budget, settled_usd = r.cost_usd,
            lease_expires_at = NULL, finished_at = clock_timestamp()
        FROM jsonb_to_recordset(_endings) e (
            run_id uuid, status text, error_code text, error_message text, answer text, output text, citations text,
            budget text
        ), LATERAL (SELECT ctid, status, settled_usd, finished_at FROM agent_runs WHERE id = e.run_id LIMIT 1) was
        -- A join by id may be planned as a scan of the workspace.
        WHERE r.ctid = was.ctid AND was.finished_at IS NULL
        RETURNING r.id, r.citations, r.cost_usd - was.settled_usd AS unsettled_usd, was.status AS had_status
    ), cited AS (
        INSERT INTO run_citations (doc_id, run_id)
        SELECT (citation ->> 'docId')::uuid, id FROM ended, json_array_elements(citations::json) citation
        ON CONFLICT DO NOTHING
    )
    SELECT count(*) AS runs, sum(unsettled_usd) AS usd, array_agg(id) FILTER (WHERE had_status = 'suspended') AS gated
    INTO total FROM ended;
    PERFORM add_spend(total.usd);
    FOREACH gated IN ARRAY coalesce(total.gated, '{}') LOOP
        UPDATE run_approvals SET status = 'cancelled', decided_at = clock_timestamp()
        WHERE run_id = gated AND status = 'pending';
    END LOOP;
    RETURN total.runs;
END $$;

CREATE FUNCTION cancelled_ending(_run uuid) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'run_id', _run, 'status', 'cancelled', 'error_code', 'cancelled', 'error_message', 'The run was cancelled.');

-- False if it had ended already. A caller that has locked the run must have locked the workspace first.
CREATE FUNCTION end_cancelled_run(_run uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    endings jsonb := jsonb_build_array(cancelled_ending(_run));
BEGIN
    PERFORM lock_runs(endings);
    RETURN end_runs(endings) = 1;
END $$;

SET LOCAL ROLE ports_system;

CREATE FUNCTION expired_gates(at_most integer) RETURNS TABLE (workspace_id uuid, run_id uuid, id uuid)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT workspace_id, run_id, id FROM run_approvals
    WHERE status = 'pending' AND expires_at <= now() ORDER BY expires_at LIMIT at_most
$$;

RESET ROLE;
