-- Where admission's chores have work to do.

-- The earliest of each workspace, so that one with many holds up no other.
CREATE FUNCTION expired_waits(per_workspace integer) RETURNS TABLE (workspace_id uuid, run_id uuid, id uuid)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH due AS MATERIALIZED (
        SELECT workspace_id, run_id, id, expires_at FROM run_waits
        WHERE status = 'pending' AND expires_at <= now() ORDER BY expires_at
    )
    SELECT workspace_id, run_id, id
    FROM (SELECT *, row_number() OVER (PARTITION BY workspace_id ORDER BY expires_at) AS place FROM due) ranked
    WHERE place <= per_workspace
$$;

CREATE FUNCTION workspaces_with_expired_files() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT DISTINCT workspace_id FROM files WHERE expires_at <= now()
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
