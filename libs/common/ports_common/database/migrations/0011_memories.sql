-- What an agent has noted about one subject, for its later runs with that subject.

CREATE TABLE memories (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    -- Derived from the idempotency key of the call that saved it.
    id uuid NOT NULL,
    agent text NOT NULL,
    subject text NOT NULL,
    text text NOT NULL,
    -- Not indexed: a search reads only one agent's notes on one subject, and their number is bounded.
    words tsvector NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, id)
);
CREATE INDEX memories_by_subject ON memories (workspace_id, subject, agent);
CREATE INDEX memories_by_age ON memories (workspace_id, created_at, id);
CALL isolate_by_workspace('memories');
