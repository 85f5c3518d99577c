-- How a run ends.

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
