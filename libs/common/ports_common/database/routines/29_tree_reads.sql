-- What a run has from the runs above it and below it. 38_trees.sql has how a tree changes.

-- Each comes before its own children, and those in the order in which they were started.
CREATE FUNCTION descendants_of(_run uuid) RETURNS TABLE (id uuid, cost_usd numeric, in_hand boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    below integer;
BEGIN
    FOR id, cost_usd, in_hand, below IN
        SELECT r.id, r.cost_usd, (r.lease_expires_at >= statement_timestamp()) IS TRUE, r.descendant_count
        FROM agent_runs r WHERE r.parent_run_id = _run ORDER BY r.created_at
    LOOP
        RETURN NEXT;
        IF below > 0 THEN
            RETURN QUERY SELECT * FROM descendants_of(id);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION with_descendants(_run uuid) RETURNS uuid[] LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN _run || ARRAY(SELECT id FROM descendants_of(_run));
END $$;

CREATE FUNCTION cost_of_descendants(_run uuid) RETURNS numeric LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT coalesce(sum(cost_usd), 0) FROM descendants_of(_run));
END $$;

-- A descendant's effect names its run.
CREATE FUNCTION effects_with_descendants(_run uuid, _in_hand boolean) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT json_agg(effect || jsonb_strip_nulls(jsonb_build_object('runId', nullif(run.id, _run))))
        FROM (SELECT _run, _in_hand UNION ALL SELECT id, in_hand FROM descendants_of(_run)) run (id, in_hand),
             jsonb_array_elements(effects_of(run.id, run.in_hand)::jsonb) effect);
END $$;

-- The areas that the locks of all these agents allow now. NULL if none has a lock.
CREATE FUNCTION meet_of_locks(_agents text[]) RETURNS text[] LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    own text[];
    met text[];
BEGIN
    FOR own IN SELECT capability_lock FROM agents WHERE slug = ANY (_agents) AND capability_lock IS NOT NULL LOOP
        met := ARRAY(SELECT area FROM unnest(own) area WHERE met IS NULL OR area = ANY (met) ORDER BY area);
    END LOOP;
    RETURN met;
END $$;

-- Locks a run in order to open or close its waits. A child's waits show in the status of the runs above it, and an
-- advisory lock may follow, so those are locked now. Whatever locks two runs takes the workspace first.
CREATE FUNCTION lock_run(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    above uuid[] := (SELECT ancestor_ids FROM agent_runs WHERE id = _run);
BEGIN
    IF above <> '{}' THEN
        PERFORM lock_workspace();
    END IF;
    PERFORM FROM unnest(above || _run) run, LATERAL (SELECT FROM agent_runs WHERE id = run FOR NO KEY UPDATE) r;
END $$;
