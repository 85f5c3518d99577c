-- The ledger, the audit log, caps and credentials for each subject, canaries, and pausing a workspace.

ALTER TABLE workspaces
    ADD monthly_spend_usd_per_subject numeric CHECK (monthly_spend_usd_per_subject >= 0),
    ADD paused boolean NOT NULL DEFAULT false;
GRANT SELECT (paused) ON workspaces TO ports_system;
GRANT SELECT (name) ON api_keys TO ports_system;

ALTER TABLE agents
    ADD canary_version integer,
    ADD canary_percent float8 CHECK (canary_percent BETWEEN 0 AND 100),
    ADD CONSTRAINT canary_is_whole CHECK ((canary_version IS NULL) = (canary_percent IS NULL));

ALTER TABLE agent_runs
    ADD created_by text,
    -- The schedule that started it. It is only a name, so that it outlives the schedule.
    ADD schedule text,
    -- With settled_usd, what the ledger has of it. NULL until the ledger has counted the run.
    ADD settled_tokens_in bigint,
    ADD settled_tokens_out bigint;

-- What a hold is for, which the ledger needs if it lapses.
ALTER TABLE spend_holds ADD purpose text NOT NULL DEFAULT 'query', ADD agent text, ADD model text;

-- What each day cost. It has no foreign key, so that no deletion changes a bill. '' is no subject, agent or model.
CREATE TABLE ledger (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    -- Each amount is here three times, so that a report reads few rows: by `all` the keys, by all but the subject
    -- (`day`), and by the `subject` alone, under the first day of the month.
    grain text COLLATE "C" NOT NULL,
    -- The workspace's external id.
    workspace text COLLATE "C" NOT NULL,
    subject text COLLATE "C" NOT NULL,
    day date NOT NULL,
    agent text COLLATE "C" NOT NULL,
    model text COLLATE "C" NOT NULL,
    purpose text COLLATE "C" NOT NULL,
    runs bigint NOT NULL,
    tokens_in bigint NOT NULL,
    tokens_out bigint NOT NULL,
    cost_usd numeric NOT NULL,
    estimated_usd numeric NOT NULL,
    PRIMARY KEY (grain, workspace, subject, day, agent, model, purpose, workspace_id)
) WITH (fillfactor = 90);
CALL isolate_by_workspace('ledger');
CALL open_to_system('ledger', 'SELECT');

-- What belongs to no workspace, such as the deletion of one, is under the nil UUID.
CREATE TABLE audit_log (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    actor_id text NOT NULL,
    -- The actor's name at that time.
    actor text NOT NULL,
    action text NOT NULL,
    target text,
    -- The only column that may name an end user.
    subject text,
    details jsonb NOT NULL,
    PRIMARY KEY (workspace_id, at, id)
);
CREATE INDEX audit_log_by_subject ON audit_log (subject, workspace_id) WHERE subject IS NOT NULL;
CALL isolate_by_workspace('audit_log', 'SELECT, INSERT');
CALL open_to_system('audit_log', 'SELECT (workspace_id, subject), UPDATE (subject), DELETE');

ALTER TABLE mcp_servers ADD requires_credentials boolean NOT NULL DEFAULT false;

CREATE TABLE subject_credentials (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    subject text NOT NULL,
    server text NOT NULL,
    header_names text[] NOT NULL,
    sealed_headers bytea NOT NULL,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject, server, workspace_id),
    FOREIGN KEY (workspace_id, server) REFERENCES mcp_servers (workspace_id, name) ON DELETE CASCADE
);
CREATE INDEX subject_credentials_by_server ON subject_credentials (workspace_id, server);
CALL isolate_by_workspace('subject_credentials');

-- Under FORCE, the owner's statements would see no rows.
ALTER TABLE workspaces NO FORCE ROW LEVEL SECURITY;
ALTER TABLE agent_runs NO FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps NO FORCE ROW LEVEL SECURITY;
ALTER TABLE memories NO FORCE ROW LEVEL SECURITY;
ALTER TABLE spend NO FORCE ROW LEVEL SECURITY;
ALTER TABLE ledger NO FORCE ROW LEVEL SECURITY;
ALTER TABLE schedule_ticks NO FORCE ROW LEVEL SECURITY;

UPDATE agent_runs r SET schedule = t.schedule FROM schedule_ticks t WHERE (r.workspace_id, r.id) = (t.workspace_id, t.run_id);

-- The run that last saved a note, with which the note is deleted.
ALTER TABLE memories ADD run_id uuid;
UPDATE memories m SET run_id = saved.run_id FROM (
    SELECT workspace_id, run_id, substring(output FROM '[0-9a-f-]{36}') AS note FROM run_steps
    WHERE kind = 'tool_call' AND name = 'memory_save' AND status = 'ok' AND NOT inherited
) saved WHERE (m.workspace_id, m.id::text) = (saved.workspace_id, saved.note);
ALTER TABLE memories ADD FOREIGN KEY (run_id, workspace_id) REFERENCES agent_runs (id, workspace_id) ON DELETE CASCADE;
CREATE INDEX memories_by_run ON memories (run_id, workspace_id) WHERE run_id IS NOT NULL;

-- Only these can be settled again.
UPDATE agent_runs SET settled_tokens_in = tokens_in, settled_tokens_out = tokens_out WHERE status IN ('failed', 'interrupted');

-- Earlier months keep their totals. The runs that are still stored explain what they can of each, and the rest goes to
-- its first day as `unknown`. So does all of a month that its runs overstate, as one that was resumed from an earlier month does.
WITH ended AS MATERIALIZED (
    SELECT workspace_id, (finished_at AT TIME ZONE 'UTC')::date AS day, agent, coalesce(model, '') AS model,
           date_trunc('month', finished_at AT TIME ZONE 'UTC')::date AS month,
           CASE policy WHEN 'eval' THEN '' ELSE coalesce(subject, '') END AS subject,
           CASE policy WHEN 'eval' THEN 'eval' ELSE 'run' END AS purpose, tokens_in, tokens_out, settled_usd,
           CASE WHEN cost_estimated THEN least(settled_usd, (
               SELECT coalesce(sum(cost_usd), 0) FROM run_steps s
               WHERE (s.workspace_id, s.run_id) = (r.workspace_id, r.id) AND s.cost_estimated)) ELSE 0 END AS estimated_usd
    FROM agent_runs r WHERE finished_at IS NOT NULL
), months AS (
    SELECT workspace_id, month, coalesce(s.spent_usd, 0) AS usd, coalesce(s.estimated_usd, 0) AS estimated_usd,
           coalesce(s.spent_usd, 0) - coalesce(e.usd, 0) AS rest_usd,
           coalesce(s.estimated_usd, 0) - coalesce(e.estimated_usd, 0) AS rest_estimated_usd
    FROM spend s FULL JOIN (
        SELECT workspace_id, month, sum(settled_usd) AS usd, sum(estimated_usd) AS estimated_usd FROM ended GROUP BY 1, 2
    ) e USING (workspace_id, month)
), judged AS (
    SELECT *, rest_estimated_usd BETWEEN 0 AND rest_usd AS fits FROM months
), charges AS (
    SELECT workspace_id, subject, day, agent, model, purpose, 1 AS runs, tokens_in, tokens_out,
           settled_usd * fits::integer AS usd, e.estimated_usd * fits::integer AS estimated_usd
    FROM ended e JOIN judged USING (workspace_id, month)
    UNION ALL
    SELECT workspace_id, '', month, '', '', 'unknown', 0, 0, 0, CASE WHEN fits THEN rest_usd ELSE usd END,
           CASE WHEN fits THEN rest_estimated_usd ELSE estimated_usd END
    FROM judged WHERE CASE WHEN fits THEN rest_usd ELSE usd END > 0
)
INSERT INTO ledger
SELECT c.workspace_id, k.grain, w.external_id, k.subject, k.day, k.agent, k.model, k.purpose,
       sum(runs), sum(tokens_in), sum(tokens_out), sum(usd), sum(estimated_usd)
FROM charges c JOIN workspaces w ON w.id = c.workspace_id, LATERAL (
    VALUES ('all', subject, day, agent, model, purpose), ('day', '', day, agent, model, purpose),
           ('subject', subject, date_trunc('month', day::timestamp)::date, '', '', '')
) k (grain, subject, day, agent, model, purpose)
GROUP BY 1, 2, 3, 4, 5, 6, 7, 8;

ALTER TABLE workspaces FORCE ROW LEVEL SECURITY;
ALTER TABLE agent_runs FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps FORCE ROW LEVEL SECURITY;
ALTER TABLE memories FORCE ROW LEVEL SECURITY;
ALTER TABLE spend FORCE ROW LEVEL SECURITY;
ALTER TABLE ledger FORCE ROW LEVEL SECURITY;
ALTER TABLE schedule_ticks FORCE ROW LEVEL SECURITY;
