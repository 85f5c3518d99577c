-- Keeps code that is too old away from every row. The policies ask, through `current_workspace` and `open_to_system`,
-- so no statement can forget to, and none needs a round trip for it. A session that states no level is too old.

-- The number of a migration. Code that lacks it would misread this database.
-- Not IMMUTABLE: a prepared statement would then keep the old number after this has been replaced.
CREATE FUNCTION schema_floor() RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE RETURN 28;

-- Whoever bypasses the policies is a person or a tool such as pg_dump: no release of Ports runs as one.
CREATE FUNCTION refuse_below_floor() RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = session_user) THEN
        RETURN true;
    END IF;
    RAISE EXCEPTION USING ERRCODE = 'PT001', HINT = 'unavailable', CONSTRAINT = 'schema_floor', MESSAGE = format(
        'This release of Ports is too old for its database, which needs one that has migration %s. Upgrade it.',
        to_char(schema_floor(), 'FM0000'));
END $$;

-- True, or an error. The planner inlines it, so code that meets the floor pays for reading one setting.
CREATE FUNCTION require_schema_floor() RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN nullif(current_setting('ports.schema_level', true), '')::integer >= schema_floor() THEN true
            ELSE refuse_below_floor() END;
