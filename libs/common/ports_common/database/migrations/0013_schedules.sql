-- Schedules. A schedule's row is a cursor over its due times: the run, the entry in the history and the move to the
-- next time are one commit. Lock order: workspace, schedule.

CREATE TABLE schedules (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    name text NOT NULL,
    agent text NOT NULL,
    input text NOT NULL,
    cron text NOT NULL,
    timezone text NOT NULL,
    subject text,
    metadata jsonb NOT NULL,
    jitter_seconds integer NOT NULL CHECK (jitter_seconds >= 0),
    -- The first due time that has not been dealt with. NULL while the schedule is paused.
    due_at timestamptz,
    -- When to try it: later than due_at by the jitter, or after a refusal.
    wake_at timestamptz,
    -- The refusals of that due time so far, and what its entry in the history will need.
    refusals integer NOT NULL DEFAULT 0,
    first_refused_at timestamptz,
    missed_since timestamptz,
    error_code text,
    error_message text,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, name),
    FOREIGN KEY (workspace_id, agent) REFERENCES agents ON DELETE CASCADE,
    CONSTRAINT only_paused_schedules_never_wake CHECK ((due_at IS NULL) = (wake_at IS NULL)),
    CONSTRAINT refusals_have_a_cause CHECK (num_nulls(nullif(refusals, 0), first_refused_at, error_code) IN (0, 3))
);
CREATE INDEX schedules_by_wake_time ON schedules (wake_at, workspace_id) WHERE wake_at IS NOT NULL;
ALTER TABLE schedules ALTER workspace_id SET STATISTICS 0;
CALL isolate_by_workspace('schedules');
CALL open_to_system('schedules', 'SELECT (workspace_id, wake_at)');

-- What became of each due time.
CREATE TABLE schedule_ticks (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    schedule text NOT NULL,
    scheduled_for timestamptz NOT NULL,
    -- Of a catch-up: the first of the due times that it stands for.
    missed_since timestamptz,
    attempts integer NOT NULL,
    run_id uuid,
    error_code text,
    error_message text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (schedule, workspace_id, scheduled_for),
    FOREIGN KEY (workspace_id, schedule) REFERENCES schedules ON DELETE CASCADE,
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE,
    CONSTRAINT started_or_refused CHECK ((run_id IS NULL) <> (error_code IS NULL))
);
CREATE INDEX ticks_by_run ON schedule_ticks (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX refused_ticks ON schedule_ticks (workspace_id, created_at) WHERE run_id IS NULL;
CALL isolate_by_workspace('schedule_ticks', 'SELECT, INSERT, DELETE');

SET LOCAL ROLE ports_system;

-- All that an idle scheduler asks: one index probe.
CREATE FUNCTION workspaces_with_due_schedules() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH due AS MATERIALIZED (SELECT workspace_id FROM schedules WHERE wake_at <= now() ORDER BY wake_at)
    SELECT DISTINCT workspace_id FROM due
$$;

RESET ROLE;
