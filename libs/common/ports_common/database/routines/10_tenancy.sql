-- What keeps workspaces apart. A SECURITY DEFINER function belongs to ports_system, and works across workspaces.

-- After a transaction the setting reads '', not NULL.
CREATE FUNCTION current_workspace() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN require_schema_floor() THEN nullif(current_setting('ports.workspace_id', true), '')::uuid END;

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
REVOKE EXECUTE ON PROCEDURE isolate_by_workspace FROM ports_service, ports_system;

-- Lets ports_system see every workspace's rows in a table, as far as the given column privileges go.
CREATE PROCEDURE open_to_system(shared_table regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', shared_table);
    EXECUTE format('CREATE POLICY across_workspaces ON %s TO ports_system USING (true)', shared_table);
    EXECUTE format(
        'CREATE POLICY schema_floor ON %s AS RESTRICTIVE TO ports_system USING ((SELECT require_schema_floor()))',
        shared_table);
    EXECUTE format('GRANT %s ON %s TO ports_system', privileges, shared_table);
END $$;
REVOKE EXECUTE ON PROCEDURE open_to_system FROM ports_service, ports_system;
