-- What runs did to the world: the record in run_effects, and whether a call would repeat something in it.

-- Null outside a thread.
CREATE FUNCTION thread_key(_agent text, _subject text, _thread text) RETURNS bytea LANGUAGE sql STABLE
RETURN CASE WHEN _thread IS NOT NULL THEN sha256(convert_to(jsonb_build_array(_agent, _subject, _thread)::text, 'UTF8')) END;

-- A state as callers see it.
CREATE FUNCTION effect_status(_state text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _state IN ('asked', 'waiting') THEN 'not_run' WHEN _state IN ('started', 'in_doubt') THEN 'unknown'
            ELSE _state END;

-- Every change to the record passes through here. Once a call is in doubt, only a success says what became of it.
CREATE FUNCTION set_effect(_run uuid, _call_id text, _tool_name text, _input jsonb, _state text, _step_index integer)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO run_effects AS old (run_id, call_id, root_run_id, family_id, thread_key, tool_name, input, state, step_index)
    SELECT _run, _call_id, ancestor_ids[1], coalesce(family_id, id),
           CASE WHEN parent_run_id IS NULL THEN thread_key(agent, subject, thread_id)
                ELSE (SELECT thread_key(agent, subject, thread_id) FROM agent_runs WHERE id = r.ancestor_ids[1]) END,
           _tool_name, _input, _state, coalesce(_step_index, next_index)
    FROM agent_runs r WHERE id = _run
    ON CONFLICT (run_id, call_id, workspace_id) DO UPDATE
    SET state = CASE WHEN old.state <> 'in_doubt' OR _state = 'done' THEN _state
                     WHEN _state IN ('failed', 'not_run', 'unknown') THEN 'unknown' ELSE 'in_doubt' END,
        edited_input = CASE WHEN _input IS NULL THEN old.edited_input ELSE nullif(_input, old.input) END,
        step_index = excluded.step_index, changed_at = clock_timestamp();
END $$;

CREATE FUNCTION record_effects() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.kind = 'model_call' THEN
        PERFORM set_effect(NEW.run_id, c."callId", c.name, c.input, NEW.effects ->> c."callId", NEW.index)
        FROM jsonb_to_recordset(NEW.output::jsonb -> 'toolCalls') c ("callId" text, name text, input jsonb)
        WHERE NEW.effects ? c."callId";
    ELSE
        PERFORM set_effect(NEW.run_id, NEW.call_id, NEW.name, NEW.input::jsonb, NEW.effects ->> NEW.call_id, NEW.index);
    END IF;
    RETURN NULL;
END $$;

-- What a fork inherits, it did not do.
CREATE TRIGGER step_has_effects AFTER INSERT ON run_steps
FOR EACH ROW WHEN (NEW.effects IS NOT NULL AND NOT NEW.inherited) EXECUTE FUNCTION record_effects();

-- A run's effects in call order. While the run is in hand, the calls that it has yet to finish are left out, and so is
-- one that a caller's tool has time left to answer.
CREATE FUNCTION effects_of(_run uuid, _in_hand boolean) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_object('callId', call_id, 'toolName', tool_name, 'status', effect_status(state))
                        ORDER BY string_to_array(call_id, '-')::integer[])
        FROM run_effects e WHERE run_id = _run AND NOT CASE
            WHEN _in_hand THEN state IN ('asked', 'waiting', 'started')
            WHEN state = 'started' THEN EXISTS (
                SELECT FROM run_waits w, LATERAL (SELECT finished_at FROM agent_runs WHERE id = _run LIMIT 1) r
                WHERE w.run_id = _run AND (w.call_id = e.call_id AND w.kind = 'tool_result' AND r.finished_at IS NULL
                                           AND w.status IN ('pending', 'answered')) IS TRUE)
            ELSE false END);
END $$;

-- The call of the same tool that this one would repeat, if there is one, and whether its model cannot know of that:
--
--   in another tree of its family   any call                                  it cannot know
--   in its thread                   any call since its history was fixed      it cannot know
--   in its tree or its thread       an unknown outcome                        it cannot know
--   in its tree or its thread       the same arguments                        it knows, if that call is in its history
--
-- An earlier turn's unknown outcome counts until a person has let a later call through, with the same arguments if it
-- had the same.
CREATE FUNCTION find_repeated(_run uuid, _call_id text) RETURNS TABLE (repeats jsonb, unknown_to_model boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    this run_effects;
    root uuid;
    seen record;
BEGIN
    SELECT * INTO this FROM run_effects WHERE run_id = _run AND call_id = _call_id;
    root := coalesce(this.root_run_id, _run);
    -- A child is shown none of its root's history.
    SELECT CASE WHEN id = _run THEN pinned_turns END AS pinned_turns, coalesce(pinned_at, created_at) AS until
    INTO seen FROM agent_runs WHERE id = root;
    RETURN QUERY
    WITH others AS (
        SELECT e.run_id, e.state, e.step_index, e.changed_at,
               e.family_id = this.family_id AND coalesce(e.root_run_id, e.run_id) <> root AS in_family,
               coalesce(e.root_run_id, e.run_id) <> root AND e.state IN ('started', 'done')
                   AND e.changed_at > seen.until AS since_history,
               ARRAY[e.input, e.edited_input] && ARRAY[this.input, this.edited_input] AS same
        FROM (
            SELECT * FROM run_effects WHERE family_id = this.family_id AND tool_name = this.tool_name
            UNION ALL
            (SELECT * FROM run_effects
             WHERE thread_key = this.thread_key AND tool_name = this.tool_name AND family_id <> this.family_id
             ORDER BY changed_at DESC LIMIT 1000)
        ) e
        WHERE (e.run_id, e.call_id) <> (_run, _call_id) AND e.state NOT IN ('asked', 'not_run')
          -- Of two calls that both still wait for a person, only the later repeats the other.
          AND NOT (e.state = 'waiting' AND this.state <> 'asked' AND e.changed_at > this.changed_at
                   AND EXISTS (SELECT FROM run_waits WHERE run_id = e.run_id AND status = 'pending'))
    ), compared AS (
        SELECT *, max(changed_at) FILTER (WHERE same AND state IN ('started', 'done')) OVER () AS last_same_at,
               state IN ('in_doubt', 'unknown') AND (run_id = _run OR (changed_at < CASE
                   WHEN same THEN max(changed_at) FILTER (WHERE same AND state = 'done') OVER ()
                   ELSE max(changed_at) FILTER (WHERE state = 'done') OVER () END) IS NOT TRUE) AS unsettled
        FROM others
    )
    SELECT jsonb_build_object('runId', c.run_id, 'status', effect_status(c.state)),
           bool_or(c.in_family OR c.since_history OR c.unsettled
                   OR c.run_id <> _run AND c.same AND c.changed_at = c.last_same_at AND NOT EXISTS (
                       SELECT FROM jsonb_to_recordset(seen.pinned_turns) turn ("runId" uuid, steps integer)
                       WHERE turn."runId" = c.run_id AND turn.steps > c.step_index)
           ) OVER () IS TRUE
    FROM compared c WHERE c.in_family OR c.since_history OR c.unsettled OR c.same
    ORDER BY c.state IN ('waiting', 'failed'), NOT c.same, NOT c.unsettled, c.changed_at DESC LIMIT 1;
END $$;

-- Whether an earlier turn was under way at a restore, and no call of this tool has been done in the thread since.
CREATE FUNCTION follows_restored_turn(_run uuid, _tool_name text) RETURNS boolean LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM agent_runs r, jsonb_to_recordset(r.pinned_turns) turn ("restoredAt" timestamptz)
        WHERE r.id = (SELECT coalesce(ancestor_ids[1], id) FROM agent_runs WHERE id = _run)
          AND turn."restoredAt" IS NOT NULL AND NOT EXISTS (
            SELECT FROM run_effects
            WHERE thread_key = thread_key(r.agent, r.subject, r.thread_id) AND changed_at > turn."restoredAt"
              AND tool_name = _tool_name AND state = 'done'));
END $$;

-- The calls anywhere in the workspace that have a value of an `oncePer` rule in common with this one, and that have taken
-- effect or still may, the most telling first. Of two that both wait for a person, only the later repeats the other.
CREATE FUNCTION find_same_once_keys(_run uuid, _call_id text) RETURNS TABLE (key text, repeats jsonb)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT key_hash, jsonb_build_object('runId', other.run_id, 'status', effect_status(known.state))
    FROM once_keys own JOIN run_effects this USING (run_id, call_id) JOIN once_keys other USING (key_hash)
    LEFT JOIN run_effects e ON (e.run_id, e.call_id) = (other.run_id, other.call_id),
    LATERAL (SELECT coalesce(other.last_state, e.state) AS state) known
    WHERE own.run_id = _run AND own.call_id = _call_id AND (other.run_id, other.call_id) <> (_run, _call_id)
      AND known.state NOT IN ('asked', 'failed', 'not_run')
      AND NOT (known.state = 'waiting' AND this.state <> 'asked' AND e.changed_at > this.changed_at)
    ORDER BY known.state = 'waiting', e.changed_at;
END $$;

CREATE FUNCTION repeats_of(_run uuid, _call_id text) RETURNS jsonb LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce((SELECT repeats FROM find_same_once_keys(_run, _call_id) LIMIT 1),
                    (SELECT repeats FROM find_repeated(_run, _call_id)));
END $$;

-- Puts a call on record before it is asked about or started. `_call` has its call_id, tool_name, input and once_keys.
CREATE FUNCTION note_call(_run uuid, _call jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    -- The tool may have been read-only when the model asked.
    PERFORM set_effect(_run, _call ->> 'call_id', _call ->> 'tool_name', (_call ->> 'input')::jsonb, 'asked', NULL)
    WHERE NOT EXISTS (SELECT FROM run_effects WHERE run_id = _run AND call_id = _call ->> 'call_id');
    -- Runs that could repeat each other take turns, so the second sees what the first did. These two locks come last.
    PERFORM pg_advisory_xact_lock(hashtextextended(
        current_workspace() || coalesce(encode(thread_key, 'hex'), family_id::text), 0))
    FROM run_effects WHERE run_id = _run AND call_id = _call ->> 'call_id';
    IF _call -> 'once_keys' <> '[]' THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(current_workspace() || 'oncePer', 0));
        -- A reviewer may have changed the arguments.
        DELETE FROM once_keys WHERE run_id = _run AND call_id = _call ->> 'call_id' AND NOT _call -> 'once_keys' ? key_hash;
        INSERT INTO once_keys (run_id, call_id, key_hash)
        SELECT _run, _call ->> 'call_id', jsonb_array_elements_text(_call -> 'once_keys') ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Records that a call which changes something is starting, or returns the reason for which a person must look first.
-- `_harmless` is for a tool that nobody needs to be asked about, short of a rule.
CREATE FUNCTION start_effect(_run uuid, _call jsonb, _harmless boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    this_call text := _call ->> 'call_id';
    this record;
BEGIN
    PERFORM note_call(_run, _call);
    SELECT e.state, e.tool_name, r.restored_at INTO this
    FROM run_effects e, agent_runs r WHERE e.run_id = _run AND e.call_id = this_call AND r.id = _run;
    IF _harmless AND _call -> 'once_keys' = '[]' THEN
        NULL;
    ELSIF this.restored_at IS NOT NULL AND NOT EXISTS (
        SELECT FROM run_waits
        WHERE run_id = _run AND call_id = this_call AND status = 'allowed' AND created_at > this.restored_at
    ) THEN
        RETURN 'outcome_unknown';
    ELSIF this.state = 'asked' AND (
        (SELECT unknown_to_model FROM find_repeated(_run, this_call)) OR follows_restored_turn(_run, this.tool_name)
    ) THEN
        RETURN 'repeat';
    ELSIF _call -> 'once_keys' <> '[]' AND EXISTS (
        -- An approval covers only the repeats that it showed from the start.
        SELECT key FROM find_same_once_keys(_run, this_call)
        EXCEPT SELECT unnest(repeated_keys) FROM run_waits WHERE run_id = _run AND call_id = this_call AND status = 'allowed'
    ) THEN
        RETURN 'repeat';
    END IF;
    PERFORM set_effect(_run, this_call, this.tool_name, (_call ->> 'input')::jsonb, 'started', NULL);
    RETURN NULL;
END $$;

-- Gives a result to each started call of a locked run that is being cancelled: its answer, or else that none is known.
CREATE FUNCTION close_effects(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    unknown constant text :=
        '{"error":"The run was cancelled, and whether this call took effect is unknown.","outcomeUnknown":true}';
    call record;
BEGIN
    UPDATE run_effects SET state = 'asked' WHERE run_id = _run AND state = 'waiting';
    FOR call IN
        SELECT e.*, answer.status, answer.input AS answer FROM agent_runs r, run_effects e LEFT JOIN LATERAL (
            SELECT status, input FROM run_steps WHERE run_id = _run AND kind = 'wait' AND call_id = e.call_id
            ORDER BY index DESC LIMIT 1
        ) answer ON answer.input IS NOT NULL
        WHERE r.id = _run AND r.finished_at IS NULL AND e.run_id = _run AND (e.state IN ('started', 'in_doubt')) IS TRUE
        ORDER BY string_to_array(e.call_id, '-')::integer[]
    LOOP
        PERFORM append_step(_run, jsonb_build_object(
            'kind', CASE WHEN strpos(call.tool_name, '__') > 0 THEN 'mcp_call' ELSE 'tool_call' END,
            'name', call.tool_name, 'call_id', call.call_id, 'status', coalesce(call.status, 'error'),
            'input', coalesce(call.edited_input, call.input)::text, 'output', coalesce(call.answer, unknown),
            'replay', (SELECT '{"visible":true,"fromUser":true}' FROM wait_summaries
                       WHERE run_id = _run AND call_id = call.call_id AND run_by = 'user' LIMIT 1),
            'effects', jsonb_build_object(call.call_id, CASE
                WHEN call.status = 'ok' THEN 'done'
                WHEN coalesce(call.answer, unknown)::jsonb ? 'outcomeUnknown' THEN 'unknown' ELSE 'failed' END)));
        UPDATE agent_runs SET intent_call_id = NULL WHERE id = _run;
    END LOOP;
END $$;

-- After a restore, whatever could still act may already have. Returns how many active runs that concerns.
CREATE FUNCTION put_in_doubt(_workspace uuid) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    runs uuid[];
    active integer;
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_workspace();
    UPDATE schedules SET restored_at = clock_timestamp();
    WITH marked AS (
        UPDATE agent_runs SET restored_at = clock_timestamp()
        WHERE status IN ('queued', 'running', 'suspended', 'failed', 'interrupted') RETURNING id, finished_at
    )
    SELECT array_agg(id), count(*) FILTER (WHERE finished_at IS NULL) INTO runs, active FROM marked;
    UPDATE run_effects SET state = 'in_doubt' WHERE run_id = ANY (runs) AND state IN ('asked', 'waiting', 'started');
    PERFORM withdraw_waits(run, 'restore') FROM unnest(runs) run;
    -- Under a new id, so that a decision which is sent again cannot pay again.
    WITH withdrawn AS (
        UPDATE run_waits a SET status = 'cancelled', decided_at = clock_timestamp()
        WHERE status = 'pending' AND EXISTS (SELECT FROM run_effects WHERE (run_id, call_id) = (a.run_id, a.call_id))
        RETURNING a.*
    )
    INSERT INTO run_waits (run_id, call_id, tool_name, input, input_schema, reason, answer_scope, visible, expires_at)
    SELECT run_id, call_id, tool_name, input, input_schema, 'outcome_unknown', answer_scope, visible,
           clock_timestamp() + (expires_at - created_at)
    FROM withdrawn;
    -- Their webhook events must be written before the transaction enters another workspace.
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN active;
END $$;
