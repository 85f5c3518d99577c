-- Where admission's chores have work to do.

CREATE FUNCTION expired_approvals(at_most integer) RETURNS TABLE (workspace_id uuid, run_id uuid, id uuid)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT workspace_id, run_id, id FROM run_approvals
    WHERE status = 'pending' AND expires_at <= now() ORDER BY expires_at LIMIT at_most
$$;

CREATE FUNCTION workspaces_with_retention() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT id FROM workspaces WHERE retention_days IS NOT NULL
$$;

-- All that an idle scheduler asks: one index probe.
CREATE FUNCTION workspaces_with_due_schedules() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH due AS MATERIALIZED (SELECT workspace_id FROM schedules WHERE wake_at <= now() ORDER BY wake_at)
    SELECT DISTINCT workspace_id FROM due
$$;

CREATE FUNCTION workspaces_with_running_evals() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT DISTINCT workspace_id FROM evals WHERE finished_at IS NULL
$$;
