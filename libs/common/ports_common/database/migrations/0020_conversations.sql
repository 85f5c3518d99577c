-- Waits of every kind, what reaches a run from outside, threads and files.

-- Under FORCE, the owner's statements below would see no rows. It is back before the commit.
ALTER TABLE agent_runs NO FORCE ROW LEVEL SECURITY;

ALTER TABLE end_user_tokens ADD context text;

ALTER TABLE agent_runs
    -- The rest of the request. The context is split like the metadata, and `history` is turns that were held elsewhere.
    ADD context text,
    ADD client_context text,
    ADD history text,
    ADD tools text,
    ADD attachments text,
    -- What the model is told after the task, fixed with the first reply.
    ADD briefing text,
    -- The status that callers see of a suspended run for which nobody has to act.
    ADD shown_as text CHECK (shown_as IS NULL OR status = 'suspended'),
    -- Something has changed that the worker which holds the run has not read.
    ADD has_mail boolean NOT NULL DEFAULT false,
    -- It has had a wait or a message. Other runs are spared every look for them.
    ADD has_waited boolean NOT NULL DEFAULT false,
    ADD message_count integer NOT NULL DEFAULT 0,
    ADD message_characters integer NOT NULL DEFAULT 0,
    -- The run that was started for the messages which this one had no budget left to read.
    ADD continued_in uuid;

UPDATE agent_runs SET has_waited = true WHERE status = 'suspended';

-- Admission reads no suspended run of another subject or thread, however many there are.
DROP INDEX active_runs_by_workspace;
CREATE INDEX runs_in_progress ON agent_runs (workspace_id) WHERE status IN ('queued', 'running') AND finished_at IS NULL;
CREATE INDEX active_runs_by_subject ON agent_runs (subject, workspace_id) WHERE subject IS NOT NULL AND finished_at IS NULL;
CREATE INDEX active_runs_by_thread ON agent_runs (thread_id, workspace_id) WHERE thread_id IS NOT NULL AND finished_at IS NULL;

-- A workspace's rows add up to its suspended runs and what they hold. A change adds a row, and so takes no lock.
CREATE TABLE suspended_totals (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    runs integer NOT NULL,
    held_usd numeric NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX suspended_totals_by_workspace ON suspended_totals (workspace_id);

ALTER TABLE run_steps
    DROP CONSTRAINT run_steps_kind_check,
    ADD CONSTRAINT run_steps_kind_check
        CHECK (kind = ANY ('{model_call, tool_call, mcp_call, guardrail, approval, retry, wait, message}')) NOT VALID;

ALTER TABLE run_approvals RENAME TO run_waits;
-- What a key needs in order to close it. NULL for a timer.
ALTER TABLE run_waits RENAME approver_scope TO answer_scope;
ALTER TABLE run_waits
    ADD kind text NOT NULL DEFAULT 'approval' CHECK (kind IN ('approval', 'question', 'tool_result', 'event', 'timer', 'child')),
    -- An end user may see its input.
    ADD visible boolean NOT NULL DEFAULT false,
    -- Of a served tool: what its claimer is told of the run, and when it was claimed.
    ADD context text,
    ADD claimed_at timestamptz,
    -- Tells the same answer from another. The answer itself is in the step.
    ADD answer_hash bytea,
    -- Of an approval: the keys in once_keys that another call had when it opened.
    ADD repeated_keys text[],
    ALTER answer_scope DROP NOT NULL,
    ALTER input_schema DROP NOT NULL,
    ALTER reason DROP NOT NULL,
    -- A wait for a child has the child's id, and lasts as long as the child does.
    ALTER expires_at DROP NOT NULL,
    ADD CONSTRAINT only_children_have_no_deadline CHECK ((kind = 'child') = (expires_at IS NULL)),
    ADD CONSTRAINT only_approvals_have_a_reason CHECK ((kind = 'approval') = (reason IS NOT NULL)),
    DROP CONSTRAINT run_approvals_status_check,
    ADD CHECK (status IN ('pending', 'allowed', 'denied', 'resolved', 'answered', 'expired', 'cancelled'));
DROP INDEX one_open_gate_per_run, approvals_by_status;
CREATE UNIQUE INDEX one_open_wait_per_call ON run_waits (run_id, call_id, workspace_id) WHERE status = 'pending';
-- These two are for listings. Each says one thing twice, and only a listing does the same, which keeps lookups off them.
CREATE INDEX approvals_by_status ON run_waits (workspace_id, status, created_at, id)
    WHERE kind = 'approval' AND reason IS NOT NULL;
CREATE INDEX open_waits ON run_waits (workspace_id, created_at, id) WHERE status = 'pending' AND decided_at IS NULL;
ALTER INDEX approvals_by_run RENAME TO waits_by_run;
ALTER INDEX open_gates_by_expiry RENAME TO open_waits_by_expiry;
CREATE INDEX unclaimed_calls ON run_waits (workspace_id, created_at)
    WHERE status = 'pending' AND answer_scope = 'tools:serve' AND claimed_at IS NULL;

-- Steps that came from outside while a worker held the run. They join its log once none does.
CREATE TABLE run_inbox (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    run_id uuid NOT NULL,
    place integer NOT NULL,
    step jsonb NOT NULL,
    PRIMARY KEY (run_id, place, workspace_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);

-- Kept after a wait has taken it, without its data, for the sake of its idempotency key.
CREATE TABLE run_events (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    run_id uuid NOT NULL,
    place integer NOT NULL,
    name text NOT NULL,
    data text,
    posted_by text NOT NULL,
    idempotency_key text,
    request_hash bytea,
    PRIMARY KEY (run_id, place, workspace_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);

-- The idempotency keys of requests that became a message to a run, and not a run.
CREATE TABLE message_keys (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    idempotency_key text NOT NULL,
    request_hash bytea NOT NULL,
    run_id uuid NOT NULL,
    PRIMARY KEY (idempotency_key, workspace_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
CREATE INDEX message_keys_by_run ON message_keys (run_id);

-- The calls that an `oncePer` rule covers, by the hash of their tool and value. A row outlasts its run.
CREATE TABLE once_keys (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    run_id uuid NOT NULL,
    call_id text NOT NULL,
    key_hash text NOT NULL,
    -- What run_effects said of the call when the run was deleted.
    last_state text,
    PRIMARY KEY (run_id, call_id, key_hash, workspace_id)
);
CREATE INDEX once_keys_by_hash ON once_keys (key_hash);

CREATE TABLE threads (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    -- A hash of the next three.
    id uuid NOT NULL,
    agent text NOT NULL,
    subject text,
    thread_id text NOT NULL,
    title text,
    updated_at timestamptz NOT NULL,
    -- The same over the runs that are visible to the subject.
    visible_at timestamptz
);
CREATE INDEX threads_by_time ON threads (workspace_id, updated_at, id);
CREATE INDEX threads_by_subject ON threads (workspace_id, subject, updated_at, id) WHERE subject IS NOT NULL;
ALTER TABLE threads ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;

CREATE TABLE files (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Only this subject's runs may have it.
    subject text,
    by_token boolean NOT NULL,
    name text NOT NULL,
    media_type text NOT NULL,
    size integer NOT NULL,
    pages integer,
    -- What a model reads in its place. NULL for an image, and for a PDF with no text or too much.
    text text,
    data bytea NOT NULL,
    -- Until a run has it.
    expires_at timestamptz DEFAULT now() + interval '1 day',
    PRIMARY KEY (id, workspace_id)
);
ALTER TABLE files ALTER data SET STORAGE EXTERNAL;
CREATE INDEX files_by_subject ON files (workspace_id, subject) WHERE subject IS NOT NULL;
CREATE INDEX files_by_expiry ON files (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE run_files (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    run_id uuid NOT NULL,
    file_id uuid NOT NULL,
    PRIMARY KEY (run_id, file_id, workspace_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE,
    FOREIGN KEY (file_id, workspace_id) REFERENCES files ON DELETE CASCADE
);
CREATE INDEX runs_by_file ON run_files (file_id);

ALTER TABLE workspaces NO FORCE ROW LEVEL SECURITY;

INSERT INTO suspended_totals
SELECT workspace_id, count(*), sum(greatest(max_cost_usd, cost_usd) - settled_usd)
FROM agent_runs WHERE status = 'suspended' GROUP BY 1;

INSERT INTO threads (workspace_id, id, agent, subject, thread_id, updated_at, visible_at)
SELECT workspace_id, left(encode(sha256(convert_to(jsonb_build_array(agent, subject, thread_id)::text, 'UTF8')), 'hex'), 32)::uuid,
       agent, subject, thread_id, max(created_at), max(created_at) FILTER (WHERE visible_to_subject)
FROM agent_runs WHERE thread_id IS NOT NULL GROUP BY workspace_id, agent, subject, thread_id;

ALTER TABLE workspaces FORCE ROW LEVEL SECURITY;
ALTER TABLE agent_runs FORCE ROW LEVEL SECURITY;
CALL isolate_by_workspace('suspended_totals', 'SELECT, INSERT, DELETE');
CALL isolate_by_workspace('run_inbox', 'SELECT, INSERT, DELETE');
CALL isolate_by_workspace('run_events', 'SELECT, INSERT, UPDATE');
CALL isolate_by_workspace('message_keys', 'SELECT, INSERT');
CALL isolate_by_workspace('once_keys');
CALL isolate_by_workspace('threads');
CALL isolate_by_workspace('files');
CALL open_to_system('files', 'SELECT (workspace_id, expires_at)');
CALL isolate_by_workspace('run_files', 'SELECT, INSERT');
