-- Finds keys, users and workspaces before any workspace is known.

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
