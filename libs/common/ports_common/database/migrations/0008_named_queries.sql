-- A workspace's own Postgres databases, and the queries that its agents may run on them.

CREATE TABLE connectors (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    host text NOT NULL,
    port integer NOT NULL,
    database text NOT NULL,
    username text NOT NULL,
    sealed_password bytea NOT NULL,
    ssl_mode text NOT NULL,
    ca_certificate text,
    updated_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, name)
);
CALL isolate_by_workspace('connectors');

CREATE TABLE named_queries (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    connector text COLLATE "C" NOT NULL,
    -- Where the query stands among the documents' paths, for kbScope.
    path text COLLATE "C" NOT NULL,
    -- The whole request that defined it.
    definition json NOT NULL,
    PRIMARY KEY (workspace_id, name),
    -- Deferred, so that deleting a workspace can cascade to the two tables in either order.
    FOREIGN KEY (workspace_id, connector) REFERENCES connectors DEFERRABLE INITIALLY DEFERRED
);
CALL isolate_by_workspace('named_queries');
