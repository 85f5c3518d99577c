-- Agents and their versions. The service role can neither update nor delete a version or a config.

CREATE TABLE agents (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    slug text NOT NULL,
    name text NOT NULL,
    description text NOT NULL DEFAULT '',
    -- NULL is no lock; an empty array allows no tool.
    capability_lock text[],
    -- NULL while every version is staged.
    current_version integer,
    max_active_runs integer CHECK (max_active_runs >= 0),
    max_active_runs_per_subject integer CHECK (max_active_runs_per_subject >= 0),
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    archived_at timestamptz,
    PRIMARY KEY (workspace_id, slug)
);
CALL isolate_by_workspace('agents', 'SELECT, INSERT, UPDATE');

CREATE TABLE agent_configs (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    hash text NOT NULL,
    -- Text, because jsonb would reorder an output schema's keys.
    config text NOT NULL,
    -- Copied out, so that admission need not parse the config.
    max_steps integer NOT NULL,
    max_tokens bigint NOT NULL,
    max_cost_usd numeric NOT NULL,
    max_wall_clock_ms bigint NOT NULL,
    PRIMARY KEY (workspace_id, hash)
);
CALL isolate_by_workspace('agent_configs', 'SELECT, INSERT');

CREATE TABLE agent_versions (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    agent text NOT NULL,
    version integer NOT NULL CHECK (version >= 1),
    config_hash text NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, agent, version),
    FOREIGN KEY (workspace_id, agent) REFERENCES agents ON DELETE CASCADE,
    FOREIGN KEY (workspace_id, config_hash) REFERENCES agent_configs ON DELETE CASCADE
);
CALL isolate_by_workspace('agent_versions', 'SELECT, INSERT');
