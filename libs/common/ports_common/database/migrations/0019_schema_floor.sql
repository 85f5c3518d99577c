-- The first schema floor, and the policy that holds the functions which work across workspaces to it.

CREATE FUNCTION schema_floor() RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE RETURN 19;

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
