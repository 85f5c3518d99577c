-- Golden sets, and evals of agent versions against them.
-- Whatever starts or stops an eval's runs locks the workspace first.

CREATE TABLE golden_sets (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text NOT NULL,
    description text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, name)
);
CALL isolate_by_workspace('golden_sets');

CREATE TABLE golden_cases (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    golden_set text NOT NULL,
    name text NOT NULL,
    place integer NOT NULL,
    input text NOT NULL,
    subject text,
    metadata jsonb NOT NULL,
    expect text NOT NULL,
    -- Of a case made from a correction. Erasing that run or subject erases the case. Retention does not, so there is
    -- no foreign key.
    source_run_id uuid,
    source_subject text,
    PRIMARY KEY (workspace_id, golden_set, name),
    FOREIGN KEY (workspace_id, golden_set) REFERENCES golden_sets ON DELETE CASCADE
);
CREATE INDEX golden_cases_by_source ON golden_cases (source_run_id) WHERE source_run_id IS NOT NULL;
CALL isolate_by_workspace('golden_cases');

CREATE TABLE evals (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    golden_set text NOT NULL,
    agent text NOT NULL,
    -- The first is the baseline.
    versions integer[] NOT NULL CHECK (cardinality(versions) > 0),
    judge_slot text NOT NULL,
    concurrency integer NOT NULL CHECK (concurrency > 0),
    idempotency_key text,
    request_hash bytea,
    -- Why its next run was refused, while that may pass.
    waiting_for text,
    -- Why it starts no more runs.
    error_code text,
    error_message text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    FOREIGN KEY (workspace_id, agent) REFERENCES agents ON DELETE CASCADE
);
-- In this order for the reason given at agent_runs.
CREATE INDEX evals_by_time ON evals (workspace_id, created_at, id);
ALTER TABLE evals ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;
CREATE UNIQUE INDEX evals_by_idempotency_key ON evals (workspace_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX running_evals ON evals (workspace_id) WHERE finished_at IS NULL;
CALL isolate_by_workspace('evals');
CALL open_to_system('evals', 'SELECT (workspace_id, finished_at)');

-- A copy of the set as it was, so that changing the set changes no eval.
CREATE TABLE eval_cases (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    eval_id uuid NOT NULL,
    place integer NOT NULL,
    name text NOT NULL,
    input text NOT NULL,
    subject text,
    metadata jsonb NOT NULL,
    expect text NOT NULL,
    source_run_id uuid,
    source_subject text,
    PRIMARY KEY (eval_id, place, workspace_id),
    FOREIGN KEY (eval_id, workspace_id) REFERENCES evals ON DELETE CASCADE
);
CREATE INDEX eval_cases_by_source ON eval_cases (source_run_id) WHERE source_run_id IS NOT NULL;
CREATE INDEX eval_cases_by_subject ON eval_cases (subject) WHERE subject IS NOT NULL;
CREATE INDEX eval_cases_by_source_subject ON eval_cases (source_subject) WHERE source_subject IS NOT NULL;
CALL isolate_by_workspace('eval_cases', 'SELECT, INSERT, DELETE');

-- One case on one version: pending, running, grading, and then passed, failed, error or skipped.
CREATE TABLE eval_results (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    eval_id uuid NOT NULL,
    place integer NOT NULL,
    version integer NOT NULL,
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'running', 'grading', 'passed', 'failed', 'error', 'skipped')),
    -- The checks quote the run, so the result goes with it.
    run_id uuid,
    -- The task that grades it.
    task_id uuid,
    checks text,
    model_judged boolean NOT NULL DEFAULT false,
    -- Why it has no verdict.
    error text,
    cost_usd numeric NOT NULL DEFAULT 0,
    judge_cost_usd numeric NOT NULL DEFAULT 0,
    latency_ms bigint,
    PRIMARY KEY (eval_id, place, version, workspace_id),
    FOREIGN KEY (eval_id, place, workspace_id) REFERENCES eval_cases ON DELETE CASCADE,
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE,
    CONSTRAINT started_results_have_a_run CHECK (status IN ('pending', 'skipped') OR run_id IS NOT NULL)
);
CREATE INDEX results_by_run ON eval_results (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX open_results ON eval_results (eval_id, status, place, version)
    WHERE status IN ('pending', 'running', 'grading');
CALL isolate_by_workspace('eval_results');

-- Each result beside the baseline's on the same case.
CREATE VIEW compared_results WITH (security_invoker) AS
SELECT r.*, CASE WHEN (baseline.status, r.status) = ('passed', 'failed') THEN 'regressed'
                 WHEN (baseline.status, r.status) = ('failed', 'passed') THEN 'improved' END AS change
FROM eval_results r
LEFT JOIN LATERAL (
    SELECT b.status FROM eval_results b
    WHERE b.eval_id = r.eval_id AND b.place = r.place
      AND b.version = (SELECT versions[1] FROM evals WHERE id = r.eval_id)
    LIMIT 1
) baseline ON true;
GRANT SELECT ON compared_results TO ports_service;

SET LOCAL ROLE ports_system;

CREATE FUNCTION workspaces_with_running_evals() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT DISTINCT workspace_id FROM evals WHERE finished_at IS NULL
$$;

RESET ROLE;
