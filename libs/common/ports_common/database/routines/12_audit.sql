-- The audit log. A service can add to it and read it, and nothing else.

-- `_actor` is `key:ID`, `token:KEY_ID`, `user:ID` or `operator:KEY_ID`. Anything else is its own name.
CREATE FUNCTION name_of_actor(_actor text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
    SELECT coalesce(CASE split_part(_actor, ':', 1)
        WHEN 'key' THEN (SELECT name FROM api_keys WHERE workspace_id = current_workspace() AND id = actor_id)
        WHEN 'token' THEN 'an end user'
        WHEN 'user' THEN (SELECT email FROM users WHERE id = actor_id)
        WHEN 'operator' THEN (SELECT name FROM global_keys WHERE id = actor_id)
    END, _actor)
    FROM CAST(substring(_actor FROM ':([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$') AS uuid) actor_id
$$;
-- A restore closes approvals as the owner, and their summaries name whoever decided.
GRANT EXECUTE ON FUNCTION name_of_actor TO ports_owner;

CREATE FUNCTION audit(_actor text, _action text, _target text, _subject text, _details jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    -- In place of a foreign key. Only a deletion locks the row against this, and waiting for one could deadlock.
    IF current_workspace() <> '00000000-0000-0000-0000-000000000000'
       AND NOT EXISTS (SELECT FROM workspaces WHERE id = current_workspace() FOR KEY SHARE SKIP LOCKED) THEN
        PERFORM refuse('not_found', 'This workspace has been deleted.');
    END IF;
    INSERT INTO audit_log (actor_id, actor, action, target, subject, details)
    VALUES (_actor, name_of_actor(_actor), _action, _target, _subject, _details);
END $$;

CREATE FUNCTION take_subject_out_of_audit_log(_subject text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE audit_log SET subject = NULL WHERE workspace_id = current_workspace() AND subject = _subject
$$;

-- It has no foreign key to go by, since the installation's own entries belong to no workspace.
CREATE FUNCTION drop_audit_log() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
BEGIN
    DELETE FROM audit_log WHERE workspace_id = OLD.id;
    RETURN NULL;
END $$;
GRANT EXECUTE ON FUNCTION drop_audit_log TO ports_owner;

CREATE TRIGGER workspace_deleted AFTER DELETE ON workspaces FOR EACH ROW EXECUTE FUNCTION drop_audit_log();
