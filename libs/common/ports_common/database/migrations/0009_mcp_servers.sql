-- A workspace's own MCP servers, whose tools its agents may call.

CREATE TABLE mcp_servers (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text NOT NULL,
    url text NOT NULL,
    header_names text[] NOT NULL,
    -- A JSON object of names and values, encrypted.
    sealed_headers bytea,
    read_only_tools text[] NOT NULL,
    idempotent_tools text[] NOT NULL,
    timeout_seconds double precision NOT NULL CHECK (timeout_seconds > 0),
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, name),
    CHECK ((sealed_headers IS NULL) = (header_names = '{}'))
);
CALL isolate_by_workspace('mcp_servers');
