-- Runs. The step log is a run's state; the run's row is only a cursor over it.
-- JSON that is shown or replayed is stored as text, because jsonb reorders keys and rewrites numbers.
-- Every statement that writes a table parses its checks anew, and an array is quicker to parse than a list.

-- The model, system prompt and tool schemas of a run, frozen with its first reply and shared by content.
CREATE TABLE prompts (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    hash text NOT NULL,
    prompt text NOT NULL,
    PRIMARY KEY (workspace_id, hash)
);
CALL isolate_by_workspace('prompts', 'SELECT, INSERT');

CREATE TABLE agent_runs (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    id uuid NOT NULL,
    status text NOT NULL DEFAULT 'queued' CHECK (status = ANY (
        '{queued, running, suspended, succeeded, budget_exceeded, failed, cancelled, interrupted}')),

    -- The request.
    agent text NOT NULL,
    agent_version integer NOT NULL,
    config_hash text NOT NULL,
    trigger text NOT NULL,
    input text NOT NULL,
    metadata jsonb NOT NULL,
    subject text,
    thread_id text,
    -- The thread's earlier runs whose tasks and answers this one is shown, oldest first.
    thread_runs uuid[],
    deltas boolean NOT NULL,
    forked_from uuid,
    idempotency_key text,
    request_hash bytea,
    trace_context text,

    -- The budgets in force. While the run is active it holds max_cost_usd - settled_usd of the workspace's cap.
    max_steps integer NOT NULL,
    max_tokens bigint NOT NULL,
    max_cost_usd numeric NOT NULL,
    max_wall_clock_ms bigint NOT NULL,

    -- Progress. None of these is indexed, so that recording a step is a heap-only update.
    next_index integer NOT NULL DEFAULT 0,
    tokens_in bigint NOT NULL DEFAULT 0,
    tokens_out bigint NOT NULL DEFAULT 0,
    cost_usd numeric NOT NULL DEFAULT 0,
    cost_estimated boolean NOT NULL DEFAULT false,
    settled_usd numeric NOT NULL DEFAULT 0,
    running_ms bigint NOT NULL DEFAULT 0,
    prompt_hash text,
    model text,

    -- The lease. Each claim and each rescue raises the epoch, and every write by a worker must match it.
    epoch integer NOT NULL DEFAULT 0,
    lease_expires_at timestamptz,
    -- Lapsed leases since the last completed model call, tool call or suspension.
    crashes integer NOT NULL DEFAULT 0,
    -- A lease lapsed, and no worker has yet charged the model call that may have been in flight.
    bill_in_doubt boolean NOT NULL DEFAULT false,
    -- The call with side effects that has started and has no recorded result.
    intent_call_id text,
    cancel_requested boolean NOT NULL DEFAULT false,

    -- The ending.
    answer text,
    output text,
    citations text,
    error_code text,
    error_message text,
    budget_exceeded text,

    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    finished_at timestamptz,

    FOREIGN KEY (workspace_id, agent, agent_version) REFERENCES agent_versions ON DELETE CASCADE,
    CONSTRAINT ended_runs_have_a_finish_time
        CHECK ((status = ANY ('{queued, running, suspended}')) = (finished_at IS NULL)),
    -- A running run without a lease could never be rescued.
    CONSTRAINT running_runs_have_a_lease CHECK ((status = 'running') = (lease_expires_at IS NOT NULL)),
    -- An ended run holds nothing, so any unsettled cost would escape the cap.
    CONSTRAINT ended_runs_are_settled CHECK (finished_at IS NULL OR settled_usd = cost_usd)
) WITH (fillfactor = 85, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- The policy puts workspace_id into every statement. Where the planner expects a workspace to hold one row, any index
-- with that column looks as good as the right one, and a cached plan may go on to scan the workspace for each step.
-- So the index that needs only the workspace is made first, because the newest wins a tie; the others are partial, so
-- that only a statement about their column can use them; and no statistics can make a new workspace look empty.
CREATE INDEX runs_by_time ON agent_runs (workspace_id, created_at, id);
CREATE INDEX runs_by_agent ON agent_runs (workspace_id, agent, created_at, id) WHERE agent IS NOT NULL;
ALTER TABLE agent_runs ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;
CREATE INDEX runs_by_subject ON agent_runs (workspace_id, subject, created_at, id) WHERE subject IS NOT NULL;
CREATE INDEX runs_by_thread ON agent_runs (workspace_id, thread_id, created_at, id) WHERE thread_id IS NOT NULL;
CREATE UNIQUE INDEX runs_by_idempotency_key ON agent_runs (workspace_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;
-- For a workspace's counts and holds. Either condition implies the other: stating both keeps other statements off it.
CREATE INDEX active_runs_by_workspace ON agent_runs (workspace_id)
    WHERE status IN ('queued', 'running', 'suspended') AND finished_at IS NULL;
-- The queue.
CREATE INDEX active_runs ON agent_runs (status, workspace_id, created_at)
    WHERE status IN ('queued', 'running', 'suspended');
CALL isolate_by_workspace('agent_runs');
CALL open_to_system('agent_runs', $$
    SELECT (workspace_id, id, status, epoch, lease_expires_at, crashes, cancel_requested,
            created_at, queued_at, started_at),
    UPDATE (status, epoch, lease_expires_at, crashes, bill_in_doubt, queued_at, started_at)
$$);

CREATE TABLE run_steps (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    run_id uuid NOT NULL,
    index integer NOT NULL CHECK (index >= 0),
    latency_ms integer NOT NULL,
    tokens_in bigint NOT NULL,
    tokens_out bigint NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    cost_estimated boolean NOT NULL,
    inherited boolean NOT NULL DEFAULT false,
    cost_usd numeric NOT NULL,
    kind text NOT NULL CHECK (kind = ANY ('{model_call, tool_call, mcp_call, guardrail, approval, retry}')),
    status text NOT NULL CHECK (status = ANY ('{ok, error, denied, cancelled}')),
    name text NOT NULL,
    call_id text,
    input text,
    output text,
    -- What the worker needs to go on from this step and callers never see, such as signed thinking.
    replay text,
    PRIMARY KEY (workspace_id, run_id, index),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
-- Postgres's default method takes several times as long over a tool's result. A build without lz4 keeps it.
DO $$ BEGIN
    ALTER TABLE run_steps ALTER output SET COMPRESSION lz4, ALTER replay SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$;
-- Append-only. Steps go only when their run is deleted.
CALL isolate_by_workspace('run_steps', 'SELECT, INSERT');

CREATE TABLE run_approvals (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    run_id uuid NOT NULL,
    call_id text NOT NULL,
    tool_name text NOT NULL,
    input text NOT NULL,
    -- An edited input must fit this.
    input_schema text NOT NULL,
    reason text NOT NULL CHECK (reason IN ('review', 'outcome_unknown')),
    approver_scope text NOT NULL,
    status text NOT NULL DEFAULT 'pending'
        CHECK (status IN ('pending', 'allowed', 'denied', 'resolved', 'expired', 'cancelled')),
    decided_by text,
    actor text,
    note text,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    expires_at timestamptz NOT NULL,
    decided_at timestamptz,
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE,
    CONSTRAINT closed_gates_have_a_time CHECK ((status = 'pending') = (decided_at IS NULL))
);
-- In this order for the reason given at agent_runs.
CREATE INDEX approvals_by_status ON run_approvals (workspace_id, status, created_at, id);
ALTER TABLE run_approvals ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;
CREATE INDEX approvals_by_run ON run_approvals (run_id, workspace_id) WHERE run_id IS NOT NULL;
CREATE INDEX open_gates_by_expiry ON run_approvals (expires_at) WHERE status = 'pending' AND expires_at IS NOT NULL;
CREATE UNIQUE INDEX one_open_gate_per_run ON run_approvals (run_id, workspace_id) WHERE status = 'pending';
CALL isolate_by_workspace('run_approvals', 'SELECT, INSERT, UPDATE');
CALL open_to_system('run_approvals', 'SELECT (workspace_id, id, run_id, status, expires_at)');

-- For an operator's own queries: one row for each guardrail step, which holds the details.
CREATE TABLE guardrail_verdicts (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    run_id uuid NOT NULL,
    step_index integer NOT NULL,
    guardrail text NOT NULL,
    verdict text NOT NULL CHECK (verdict IN ('pass', 'flag', 'fail')),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, run_id, step_index),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
CALL isolate_by_workspace('guardrail_verdicts', 'SELECT, INSERT');

CREATE TABLE feedback (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    run_id uuid NOT NULL,
    kind text NOT NULL CHECK (kind IN ('thumbs_up', 'thumbs_down', 'correction', 'bad_citation', 'flag')),
    comment text,
    step_index integer,
    given_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (workspace_id, id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
CREATE INDEX feedback_by_run ON feedback (workspace_id, run_id, created_at);
-- Partial, so that only a listing can use it.
CREATE INDEX feedback_by_time ON feedback (workspace_id, created_at, id) WHERE kind IS NOT NULL;
ALTER TABLE feedback ALTER workspace_id SET STATISTICS 0;
CALL isolate_by_workspace('feedback', 'SELECT, INSERT');

CREATE TABLE run_citations (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    doc_id uuid NOT NULL,
    run_id uuid NOT NULL,
    cited_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, doc_id, run_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
CREATE INDEX citations_by_run ON run_citations (workspace_id, run_id);
ALTER TABLE run_citations ALTER workspace_id SET STATISTICS 0;
CALL isolate_by_workspace('run_citations', 'SELECT, INSERT');

-- Settled cost by UTC month. It outlives the runs that caused it.
CREATE TABLE spend (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    month date NOT NULL,
    spent_usd numeric NOT NULL CHECK (spent_usd >= 0),
    PRIMARY KEY (workspace_id, month)
);
CALL isolate_by_workspace('spend', 'SELECT, INSERT, UPDATE');

-- Money set aside for a model call outside any run.
CREATE TABLE spend_holds (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    usd numeric NOT NULL CHECK (usd >= 0),
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (workspace_id, id)
);
CALL isolate_by_workspace('spend_holds');

-- A run as callers see it. With a volatile function in it, a listing's ORDER BY and LIMIT would not reach an index.
CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.id, r.agent, r.agent_version, r.config_hash, r.model, r.status, r.trigger, r.input, r.metadata, r.subject,
       r.thread_id, r.forked_from, r.deltas, r.max_steps, r.max_tokens, r.max_cost_usd, r.max_wall_clock_ms,
       r.next_index, r.tokens_in, r.tokens_out, r.cost_usd, r.cost_estimated, r.answer, r.output, r.citations,
       r.error_code, r.error_message, r.budget_exceeded, r.created_at, r.started_at, r.finished_at,
       coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       gate.id AS gate_id, gate.call_id AS gate_call_id, gate.tool_name AS gate_tool_name, gate.input AS gate_input,
       gate.reason AS gate_reason, gate.approver_scope AS gate_approver_scope, gate.expires_at AS gate_expires_at
FROM agent_runs r
LEFT JOIN LATERAL (
    SELECT * FROM run_approvals a WHERE r.status = 'suspended' AND a.run_id = r.id AND a.status = 'pending' LIMIT 1
) gate ON true;
GRANT SELECT ON run_summaries TO ports_service;

CREATE FUNCTION read_run(_workspace uuid, _run uuid) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;

-- Steps from `_first` on, until `_count` of them or, after the first, `_max_bytes`.
CREATE FUNCTION read_steps(_workspace uuid, _run uuid, _first integer, _count integer, _max_bytes integer)
RETURNS TABLE (
    index integer, kind text, name text, call_id text, status text, input text, output text, tokens_in bigint,
    tokens_out bigint, cost_usd numeric, cost_estimated boolean, latency_ms integer, inherited boolean,
    created_at timestamptz
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY
    SELECT s.index, s.kind, s.name, s.call_id, s.status, s.input, s.output, s.tokens_in, s.tokens_out, s.cost_usd,
           s.cost_estimated, s.latency_ms, s.inherited, s.created_at
    FROM (
        SELECT t.*, sum(coalesce(octet_length(t.input), 0) + coalesce(octet_length(t.output), 0))
                        OVER (ORDER BY t.index) AS bytes_so_far
        FROM run_steps t WHERE t.run_id = _run AND t.index >= _first AND t.index < _first::bigint + _count
    ) s
    WHERE s.index = _first OR s.bytes_so_far <= _max_bytes
    ORDER BY s.index;
END $$;

SET LOCAL ROLE ports_system;

CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), extract(epoch FROM now() - min(queued_at))
    FROM agent_runs WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;

RESET ROLE;
