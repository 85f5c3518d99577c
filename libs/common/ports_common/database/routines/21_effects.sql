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
    INSERT INTO run_effects AS old (run_id, call_id, family_id, thread_key, tool_name, input, state, step_index)
    SELECT _run, _call_id, coalesce(family_id, id), thread_key(agent, subject, thread_id), _tool_name, _input, _state,
           coalesce(_step_index, next_index)
    FROM agent_runs WHERE id = _run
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

-- A run's effects in call order. While a worker has the run in hand, the calls that it has yet to finish are left out.
CREATE FUNCTION effects_of(_run uuid, _in_hand boolean) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT json_agg(json_build_object('callId', call_id, 'toolName', tool_name, 'status', effect_status(state))
                        ORDER BY string_to_array(call_id, '-')::integer[])
        FROM run_effects WHERE run_id = _run AND NOT (_in_hand AND state IN ('asked', 'waiting', 'started')));
END $$;

-- The call of the same tool that this one would repeat, if there is one, and whether its model cannot know of that:
--
--   in another run of its family    any call                                  it cannot know
--   in its thread                   any call since its history was fixed      it cannot know
--   in its run or its thread        an unknown outcome                        it cannot know
--   in its run or its thread        the same arguments                        it knows, if that call is in its history
--
-- An earlier turn's unknown outcome counts until a person has let a later call through, with the same arguments if it
-- had the same.
CREATE FUNCTION find_repeated(_run uuid, _call_id text) RETURNS TABLE (repeats jsonb, unknown_to_model boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
DECLARE
    this run_effects;
    seen record;
BEGIN
    SELECT * INTO this FROM run_effects WHERE run_id = _run AND call_id = _call_id;
    SELECT history, coalesce(history_at, created_at) AS until INTO seen FROM agent_runs WHERE id = _run;
    RETURN QUERY
    WITH others AS (
        SELECT e.run_id, e.state, e.step_index, e.changed_at,
               e.family_id = this.family_id AND e.run_id <> _run AS in_family,
               e.run_id <> _run AND e.state IN ('started', 'done') AND e.changed_at > seen.until AS since_history,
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
                   AND EXISTS (SELECT FROM run_approvals WHERE run_id = e.run_id AND status = 'pending'))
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
                       SELECT FROM jsonb_to_recordset(seen.history) turn ("runId" uuid, steps integer)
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
        SELECT FROM agent_runs r, jsonb_to_recordset(r.history) turn ("restoredAt" timestamptz)
        WHERE r.id = _run AND turn."restoredAt" IS NOT NULL AND NOT EXISTS (
            SELECT FROM run_effects
            WHERE thread_key = thread_key(r.agent, r.subject, r.thread_id) AND changed_at > turn."restoredAt"
              AND tool_name = _tool_name AND state = 'done'));
END $$;

CREATE FUNCTION repeats_of(_run uuid, _call_id text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT repeats FROM find_repeated(_run, _call_id));
END $$;

-- Gives a step to each call of a locked run that is being cancelled with the call's outcome unknown.
CREATE FUNCTION close_effects(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    added integer;
BEGIN
    UPDATE run_effects SET state = 'asked' WHERE run_id = _run AND state = 'waiting';
    INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, effects,
                           latency_ms, tokens_in, tokens_out, cost_usd, cost_estimated)
    SELECT _run, r.next_index - 1 + row_number() OVER (ORDER BY string_to_array(e.call_id, '-')::integer[]),
           CASE WHEN strpos(e.tool_name, '__') > 0 THEN 'mcp_call' ELSE 'tool_call' END, e.tool_name, e.call_id, 'error',
           coalesce(e.edited_input, e.input)::text,
           '{"error":"The run was cancelled, and whether this call took effect is unknown.","outcomeUnknown":true}',
           jsonb_build_object(e.call_id, 'unknown'), 0, 0, 0, 0, false
    FROM agent_runs r, run_effects e
    WHERE r.id = _run AND r.finished_at IS NULL AND e.run_id = _run AND (e.state IN ('started', 'in_doubt')) IS TRUE;
    GET DIAGNOSTICS added = ROW_COUNT;
    IF added > 0 THEN
        UPDATE agent_runs SET next_index = next_index + added, intent_call_id = NULL WHERE id = _run;
    END IF;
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
    -- Under a new id, so that a decision which is sent again cannot pay again.
    WITH withdrawn AS (
        UPDATE run_approvals a SET status = 'cancelled', decided_at = clock_timestamp()
        WHERE status = 'pending' AND EXISTS (SELECT FROM run_effects WHERE (run_id, call_id) = (a.run_id, a.call_id))
        RETURNING a.*
    )
    INSERT INTO run_approvals (run_id, call_id, tool_name, input, input_schema, reason, approver_scope, expires_at)
    SELECT run_id, call_id, tool_name, input, input_schema, 'outcome_unknown', approver_scope,
           clock_timestamp() + (expires_at - created_at)
    FROM withdrawn;
    -- Their webhook events must be written before the transaction enters another workspace.
    SET CONSTRAINTS ALL IMMEDIATE;
    RETURN active;
END $$;
