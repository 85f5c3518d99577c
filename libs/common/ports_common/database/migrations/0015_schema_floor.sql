-- The first schema floor. It comes before any change to a table, so that a 0.1.0 process never meets a half-migrated one.

CREATE FUNCTION schema_floor() RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE RETURN 15;

CREATE FUNCTION refuse_below_floor() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = session_user) THEN
        RETURN true;
    END IF;
    RAISE EXCEPTION USING ERRCODE = 'PT001', HINT = 'unavailable', CONSTRAINT = 'schema_floor', MESSAGE = format(
        'This release of Ports is too old for its database, which needs one that has migration %s. Upgrade it.',
        to_char(schema_floor(), 'FM0000'));
END $$;

CREATE FUNCTION require_schema_floor() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN nullif(current_setting('ports.schema_level', true), '')::integer >= schema_floor() THEN true
            ELSE refuse_below_floor() END;

CREATE OR REPLACE FUNCTION current_workspace() RETURNS uuid LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN require_schema_floor() THEN nullif(current_setting('ports.workspace_id', true), '')::uuid END;

CREATE OR REPLACE PROCEDURE open_to_system(shared_table regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', shared_table);
    EXECUTE format('CREATE POLICY across_workspaces ON %s TO ports_system USING (true)', shared_table);
    EXECUTE format(
        'CREATE POLICY schema_floor ON %s AS RESTRICTIVE TO ports_system USING ((SELECT require_schema_floor()))',
        shared_table);
    EXECUTE format('GRANT %s ON %s TO ports_system', privileges, shared_table);
END $$;

DO $$
DECLARE
    shared_table regclass;
BEGIN
    FOR shared_table IN SELECT polrelid FROM pg_policy WHERE polname = 'across_workspaces' LOOP
        EXECUTE format(
            'CREATE POLICY schema_floor ON %s AS RESTRICTIVE TO ports_system USING ((SELECT require_schema_floor()))',
            shared_table);
    END LOOP;
END $$;
