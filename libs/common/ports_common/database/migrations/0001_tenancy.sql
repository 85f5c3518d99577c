-- Workspaces, the people and keys that reach them, and the machinery that keeps workspaces apart.
--
-- ports_service is what every service connects as. It sees one workspace per transaction.
-- ports_system cannot log in. It owns the few SECURITY DEFINER functions that work across workspaces.

GRANT USAGE ON SCHEMA public TO ports_service;
GRANT USAGE, CREATE ON SCHEMA public TO ports_system;
GRANT SELECT ON schema_migrations TO ports_service;

ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO ports_service, ports_system;
SET LOCAL ROLE ports_system;
ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO ports_service;
RESET ROLE;

-- After a transaction the setting reads '', not NULL.
CREATE FUNCTION current_workspace() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN nullif(current_setting('ports.workspace_id', true), '')::uuid;

-- Scopes the rest of the transaction. A function that calls this first needs only one round trip.
CREATE FUNCTION enter_workspace(workspace uuid) RETURNS text LANGUAGE sql
RETURN set_config('ports.workspace_id', workspace::text, true);

-- Splits a batch of requests from several workspaces, for a function that enters one and serves all of its requests.
CREATE FUNCTION by_workspace(batch jsonb) RETURNS TABLE (workspace_id uuid, requests jsonb) LANGUAGE sql IMMUTABLE AS $$
    SELECT (request ->> 'workspace_id')::uuid, jsonb_agg(request) FROM jsonb_array_elements(batch) request
    GROUP BY 1 ORDER BY 1
$$;

-- Rolls the transaction back and reaches the caller as a Refusal with this code.
CREATE FUNCTION refuse(code text, detail text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION USING ERRCODE = 'PT001', MESSAGE = detail, HINT = code;
END $$;

-- Every tenant table passes through here. TRUNCATE ignores policies, so it is never granted.
CREATE PROCEDURE isolate_by_workspace(
    tenant_table regclass, privileges text DEFAULT 'SELECT, INSERT, UPDATE, DELETE', key name DEFAULT 'workspace_id'
) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', tenant_table);
    EXECUTE format('CREATE POLICY own_workspace ON %s USING (%I = current_workspace())', tenant_table, key);
    EXECUTE format('GRANT %s ON %s TO ports_service', privileges, tenant_table);
END $$;

-- Lets ports_system see every workspace's rows in a table, as far as the given column privileges go.
CREATE PROCEDURE open_to_system(shared_table regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', shared_table);
    EXECUTE format('CREATE POLICY across_workspaces ON %s TO ports_system USING (true)', shared_table);
    EXECUTE format('GRANT %s ON %s TO ports_system', privileges, shared_table);
END $$;

REVOKE EXECUTE ON PROCEDURE isolate_by_workspace, open_to_system FROM ports_service, ports_system;

CREATE TABLE workspaces (
    id uuid PRIMARY KEY DEFAULT current_workspace(),
    -- The operator's own name for the workspace, by which provisioning is idempotent.
    external_id text NOT NULL UNIQUE,
    name text NOT NULL,
    max_active_runs integer NOT NULL DEFAULT 100 CHECK (max_active_runs >= 0),
    max_active_runs_per_subject integer CHECK (max_active_runs_per_subject >= 0),
    monthly_spend_usd numeric NOT NULL DEFAULT 500 CHECK (monthly_spend_usd >= 0),
    -- NULL keeps ended runs for ever.
    retention_days integer CHECK (retention_days >= 1),
    created_at timestamptz NOT NULL DEFAULT now()
);
CALL isolate_by_workspace('workspaces', key => 'id');
CALL open_to_system('workspaces', 'SELECT (id, external_id, retention_days)');

CREATE TABLE api_keys (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    name text NOT NULL,
    key_hash bytea NOT NULL,
    -- The first characters of the key, by which a person recognises it.
    hint text NOT NULL,
    scopes text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz,
    PRIMARY KEY (workspace_id, id)
);
CREATE INDEX api_keys_by_hash ON api_keys (key_hash);
CALL isolate_by_workspace('api_keys');
CALL open_to_system('api_keys', 'SELECT (workspace_id, id, key_hash, scopes, revoked_at)');

CREATE TABLE end_user_tokens (
    workspace_id uuid NOT NULL DEFAULT current_workspace(),
    key_hash bytea NOT NULL,
    minted_by uuid NOT NULL,
    subject text NOT NULL,
    agents text[] NOT NULL,
    metadata jsonb NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (key_hash, workspace_id),
    FOREIGN KEY (workspace_id, minted_by) REFERENCES api_keys ON DELETE CASCADE
);
CREATE INDEX end_user_tokens_by_expiry ON end_user_tokens (workspace_id, expires_at);
CALL isolate_by_workspace('end_user_tokens');
CALL open_to_system('end_user_tokens', 'SELECT (workspace_id, key_hash)');

-- Users and operators belong to no workspace, so the service role reaches them only through the functions below.
CREATE TABLE users (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    email text NOT NULL UNIQUE CHECK (email = lower(email)),
    created_at timestamptz NOT NULL DEFAULT now()
);
CALL open_to_system('users', 'SELECT, INSERT');

-- A user's key when `user_id` is set, and otherwise an operator's.
CREATE TABLE global_keys (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    user_id uuid REFERENCES users ON DELETE CASCADE,
    name text NOT NULL,
    key_hash bytea NOT NULL UNIQUE,
    hint text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
CALL open_to_system('global_keys', 'SELECT, INSERT, UPDATE (revoked_at)');

CREATE TABLE memberships (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    user_id uuid NOT NULL REFERENCES users ON DELETE CASCADE,
    scopes text[] NOT NULL,
    PRIMARY KEY (workspace_id, user_id)
);
CREATE INDEX memberships_by_user ON memberships (user_id);
CALL isolate_by_workspace('memberships');
CALL open_to_system('memberships', 'SELECT');

SET LOCAL ROLE ports_system;

CREATE FUNCTION find_workspace_key(hash bytea) RETURNS TABLE (workspace_id uuid, key_id uuid, scopes text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT workspace_id, id, scopes FROM api_keys WHERE key_hash = hash AND revoked_at IS NULL
$$;

CREATE FUNCTION find_token_workspace(hash bytea) RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT workspace_id FROM end_user_tokens WHERE key_hash = hash
$$;

-- One row for each of the user's memberships; for an operator, or a user with none, one row without a workspace.
CREATE FUNCTION find_global_key(hash bytea) RETURNS TABLE (workspace_id uuid, key_id uuid, user_id uuid, scopes text[])
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT m.workspace_id, k.id, k.user_id, m.scopes
    FROM global_keys k LEFT JOIN memberships m USING (user_id)
    WHERE k.key_hash = hash AND k.revoked_at IS NULL
$$;

CREATE FUNCTION find_workspace(external text) RETURNS uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT id FROM workspaces WHERE external_id = external
$$;

CREATE FUNCTION list_workspace_ids(after_external_id text, at_most integer) RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT id FROM workspaces WHERE external_id > after_external_id ORDER BY external_id LIMIT at_most
$$;

CREATE FUNCTION workspaces_with_retention() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT id FROM workspaces WHERE retention_days IS NOT NULL
$$;

CREATE FUNCTION find_user(address text) RETURNS uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT id FROM users WHERE email = lower(address)
$$;

CREATE FUNCTION ensure_user(address text) RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    INSERT INTO users (email) VALUES (lower(address)) ON CONFLICT DO NOTHING;
    SELECT find_user(address);
$$;

CREATE FUNCTION create_global_key(owner uuid, key_name text, hash bytea, key_hint text) RETURNS uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    INSERT INTO global_keys (user_id, name, key_hash, hint) VALUES (owner, key_name, hash, key_hint) RETURNING id
$$;

CREATE FUNCTION list_global_keys() RETURNS TABLE (id uuid, email text, name text, hint text, created_at timestamptz)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT k.id, u.email, k.name, k.hint, k.created_at
    FROM global_keys k LEFT JOIN users u ON u.id = k.user_id
    WHERE k.revoked_at IS NULL ORDER BY k.created_at
$$;

CREATE FUNCTION revoke_global_key(key_id uuid) RETURNS boolean
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE global_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = key_id RETURNING true
$$;

RESET ROLE;
