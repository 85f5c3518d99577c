-- Written by `make migration` from ports_common/database/routines, where these can be read and changed.

DROP VIEW compared_results;

DROP ROUTINE expired_gates(integer);

DROP ROUTINE rfc3339(timestamp with time zone);

DROP ROUTINE run_as_json(run_summaries);

DROP ROUTINE read_chunks(uuid,jsonb);

DROP ROUTINE find_phrase(text,text[],integer,integer);

DROP ROUTINE search_chunks(uuid,text[],text[],integer,integer,integer);

DROP ROUTINE passage_of(uuid);

DROP TYPE passage;

DROP ROUTINE documents_under(text[]);

DROP ROUTINE index_document(bigint,uuid[],text[],text[]);

DROP ROUTINE unindex_document(bigint);

DROP VIEW current_documents;

DROP TRIGGER approval_decided ON run_waits;

DROP TRIGGER run_suspended ON run_waits;

DROP TRIGGER run_ended ON agent_runs;

DROP ROUTINE announce(text,uuid,text,json);

DROP ROUTINE finish_runs(jsonb);

DROP ROUTINE suspend_run(write_result,uuid,text,text,text,text,text,text,bigint);

DROP ROUTINE hand_back_run(write_result,uuid);

DROP ROUTINE open_intent(write_result,uuid,text);

DROP ROUTINE record_progress(jsonb);

DROP ROUTINE record_writes(uuid,jsonb);

DROP TYPE write_result;

DROP ROUTINE take_runs(integer,double precision);

DROP ROUTINE claim_runs(integer,double precision);

DROP ROUTINE admit_run(uuid,uuid,text,integer,boolean,text,text,jsonb,text,text,boolean,text,bytea,text,integer,numeric);

DROP ROUTINE count_active_runs();

DROP ROUTINE read_steps(uuid,uuid,integer,integer,integer);

DROP ROUTINE read_run(uuid,uuid);

DROP VIEW run_summaries;

DROP ROUTINE check_caps(workspaces,agents,text,text,numeric);

DROP ROUTINE settle_hold(uuid,uuid,numeric);

DROP ROUTINE take_hold(uuid,numeric,double precision);

DROP ROUTINE grant_spend(workspaces,workspace_usage,numeric);

DROP VIEW workspace_usage;

DROP ROUTINE add_spend(numeric);

CREATE OR REPLACE FUNCTION schema_floor() RETURNS integer LANGUAGE sql STABLE PARALLEL SAFE RETURN 28;

SET LOCAL ROLE ports_system;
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
RESET ROLE;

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

SET LOCAL ROLE ports_system;
CREATE FUNCTION take_subject_out_of_audit_log(_subject text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE audit_log SET subject = NULL WHERE workspace_id = current_workspace() AND subject = _subject
$$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE FUNCTION drop_audit_log() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
BEGIN
    DELETE FROM audit_log WHERE workspace_id = OLD.id;
    RETURN NULL;
END $$;
GRANT EXECUTE ON FUNCTION drop_audit_log TO ports_owner;
RESET ROLE;

CREATE TRIGGER workspace_deleted AFTER DELETE ON workspaces FOR EACH ROW EXECUTE FUNCTION drop_audit_log();

CREATE FUNCTION spend_day() RETURNS date LANGUAGE sql RETURN (clock_timestamp() AT TIME ZONE 'UTC')::date;

CREATE FUNCTION month_of(_day date) RETURNS date LANGUAGE sql IMMUTABLE RETURN date_trunc('month', _day::timestamp)::date;

CREATE OR REPLACE FUNCTION spend_month() RETURNS date LANGUAGE sql RETURN month_of(spend_day());

CREATE TYPE charge AS (
    purpose text, agent text, subject text, model text, runs integer, tokens_in bigint, tokens_out bigint, usd numeric,
    estimated_usd numeric
);

CREATE FUNCTION ledger_workspace() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT external_id FROM workspaces);
END $$;

CREATE FUNCTION spent_by_subject(_subject text, _month date) RETURNS numeric LANGUAGE plpgsql STABLE
SET enable_seqscan = off AS $$
BEGIN
    RETURN (SELECT coalesce(sum(cost_usd), 0) FROM ledger
            WHERE grain = 'subject' AND workspace = ledger_workspace() AND subject = _subject AND day = _month);
END $$;

CREATE FUNCTION announce_thresholds(_charges charge[], _month date, _spent_usd numeric) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM announce('usage.threshold', NULL, subject, json_build_object(
        'type', 'usage.threshold', 'timestamp', to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'),
        'data', json_build_object(
            'workspaceId', w.id, 'workspaceExternalId', w.external_id, 'subject', subject, 'month', to_char(_month, 'YYYY-MM'),
            'percent', percent, 'spentUsd', trim_scale(spent), 'capUsd', trim_scale(cap)))::text, NULL)
    FROM workspaces w, LATERAL (
        SELECT NULL AS subject, w.monthly_spend_usd AS cap, _spent_usd AS spent, sum(usd) AS added FROM unnest(_charges)
        UNION ALL
        SELECT subject, w.monthly_spend_usd_per_subject, spent_by_subject(subject, _month), sum(usd) FROM unnest(_charges)
        WHERE subject IS NOT NULL AND w.monthly_spend_usd_per_subject IS NOT NULL GROUP BY subject
    ) capped, unnest('{50, 80, 95}'::integer[]) percent
    WHERE 100 * (spent - added) < percent * cap AND percent * cap <= 100 * spent;
END $$;

CREATE FUNCTION add_spend(_charges charge[]) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    today date := spend_day();
    total numeric;
BEGIN
    WITH booked AS (
        INSERT INTO ledger AS l (grain, workspace, subject, day, agent, model, purpose, runs, tokens_in, tokens_out,
                                 cost_usd, estimated_usd)
        SELECT grain, (SELECT external_id FROM workspaces), coalesce(k.subject, ''), day, coalesce(k.agent, ''),
               coalesce(k.model, ''), k.purpose, sum(runs), sum(tokens_in), sum(tokens_out), sum(usd), sum(estimated_usd)
        FROM unnest(_charges), LATERAL (
            VALUES ('all', subject, today, agent, model, purpose), ('day', '', today, agent, model, purpose),
                   ('subject', subject, month_of(today), '', '', '')
        ) k (grain, subject, day, agent, model, purpose)
        WHERE runs + tokens_in + tokens_out + usd > 0 GROUP BY 1, 3, 4, 5, 6, 7
        ON CONFLICT (grain, workspace, subject, day, agent, model, purpose, workspace_id) DO UPDATE
        SET runs = l.runs + excluded.runs, tokens_in = l.tokens_in + excluded.tokens_in,
            tokens_out = l.tokens_out + excluded.tokens_out, cost_usd = l.cost_usd + excluded.cost_usd,
            estimated_usd = l.estimated_usd + excluded.estimated_usd
    )
    INSERT INTO spend AS s (month, spent_usd, estimated_usd)
    SELECT month_of(today), sum(usd), sum(estimated_usd) FROM unnest(_charges) HAVING sum(usd) > 0
    ON CONFLICT (workspace_id, month) DO UPDATE
    SET spent_usd = s.spent_usd + excluded.spent_usd, estimated_usd = s.estimated_usd + excluded.estimated_usd
    RETURNING CASE WHEN EXISTS (SELECT FROM webhooks WHERE 'usage.threshold' = ANY (events)) THEN s.spent_usd END INTO total;
    IF total IS NOT NULL THEN
        PERFORM announce_thresholds(_charges, month_of(today), total);
    END IF;
END $$;

CREATE FUNCTION unsettled(_run agent_runs) RETURNS charge LANGUAGE sql IMMUTABLE AS $$
    SELECT ROW(CASE _run.policy WHEN 'eval' THEN 'eval' ELSE 'run' END, _run.agent,
               CASE WHEN _run.policy <> 'eval' THEN _run.subject END, _run.model, (_run.settled_tokens_in IS NULL)::integer,
               _run.tokens_in - coalesce(_run.settled_tokens_in, 0), _run.tokens_out - coalesce(_run.settled_tokens_out, 0),
               _run.cost_usd - _run.settled_usd, _run.estimated_usd)::charge
$$;

CREATE FUNCTION settle_run(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM add_spend(ARRAY(SELECT unsettled(r) FROM agent_runs r WHERE id = _run));
    UPDATE agent_runs
    SET settled_usd = cost_usd, estimated_usd = 0, settled_tokens_in = tokens_in, settled_tokens_out = tokens_out
    WHERE id = _run;
END $$;

CREATE FUNCTION take_subjects_out_of_ledger(_subject text) RETURNS void LANGUAGE plpgsql
SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    WITH named AS (
        DELETE FROM ledger
        WHERE grain IN ('all', 'subject') AND workspace = ledger_workspace() AND subject > ''
          AND (_subject IS NULL OR subject = _subject)
        RETURNING *
    )
    INSERT INTO ledger AS l
    SELECT workspace_id, grain, workspace, '', day, agent, model, purpose, sum(runs), sum(tokens_in), sum(tokens_out),
           sum(cost_usd), sum(estimated_usd)
    FROM named GROUP BY workspace_id, grain, workspace, day, agent, model, purpose
    ON CONFLICT (grain, workspace, subject, day, agent, model, purpose, workspace_id) DO UPDATE
    SET runs = l.runs + excluded.runs, tokens_in = l.tokens_in + excluded.tokens_in,
        tokens_out = l.tokens_out + excluded.tokens_out, cost_usd = l.cost_usd + excluded.cost_usd,
        estimated_usd = l.estimated_usd + excluded.estimated_usd;
END $$;

CREATE TYPE usage_group AS (
    workspace text, subject text, day date, agent text, model text, purpose text, runs bigint, tokens_in bigint,
    tokens_out bigint, cost_usd numeric, estimated_usd numeric
);

CREATE FUNCTION report_usage(_first date, _last date, _by text[], _only usage_group, _after usage_group, _limit integer)
RETURNS SETOF usage_group LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan SET work_mem = '32MB' AS $$
DECLARE
    in_key_order boolean := 'workspace' = ANY (_by) OR _only.workspace IS NOT NULL;
    coarsest text := CASE
        WHEN _only.subject IS NULL AND 'subject' <> ALL (_by) THEN 'day'
        WHEN _by <@ '{workspace, subject}' AND _only.agent IS NULL AND _first = month_of(_first)
             AND (_last >= spend_day() OR _last + 1 = month_of(_last + 1)) THEN 'subject'
        ELSE 'all' END;
BEGIN
    RETURN QUERY
    SELECT workspace COLLATE "default", subject COLLATE "default", day, agent COLLATE "default", model COLLATE "default",
           purpose COLLATE "default", runs, tokens_in, tokens_out, cost_usd, estimated_usd
    FROM (
        SELECT workspace, subject, day, agent, model, purpose, sum(runs)::bigint AS runs, sum(tokens_in)::bigint AS tokens_in,
               sum(tokens_out)::bigint AS tokens_out, sum(cost_usd) AS cost_usd, sum(estimated_usd) AS estimated_usd
        FROM (
            SELECT CASE WHEN in_key_order THEN workspace ELSE '' END AS workspace,
                   CASE WHEN 'subject' = ANY (_by) THEN subject ELSE '' END AS subject,
                   CASE WHEN 'day' = ANY (_by) THEN day ELSE _first END AS day,
                   CASE WHEN 'agent' = ANY (_by) THEN agent ELSE '' END AS agent,
                   CASE WHEN 'model' = ANY (_by) THEN model ELSE '' END AS model,
                   CASE WHEN 'purpose' = ANY (_by) THEN purpose ELSE '' END AS purpose,
                   runs, tokens_in, tokens_out, cost_usd, estimated_usd
            FROM ledger
            WHERE grain = coarsest AND day BETWEEN _first AND _last
              AND (_only.workspace IS NULL OR workspace = _only.workspace)
              AND (_only.subject IS NULL OR subject = _only.subject) AND (_only.agent IS NULL OR agent = _only.agent)
              -- The part of the comparison below that the index can use.
              AND (_after.day IS NULL OR NOT in_key_order OR CASE
                  WHEN _only.workspace IS NULL THEN (workspace, subject) >= (_after.workspace, _after.subject)
                  ELSE subject >= _after.subject END)
        ) keyed
        WHERE _after.day IS NULL OR (workspace, subject, day, agent, model, purpose)
            > (_after.workspace, _after.subject, _after.day, _after.agent, _after.model, _after.purpose)
        GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 1, 2, 3, 4, 5, 6 LIMIT _limit
    ) page;
END $$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION report_all_usage(_first date, _last date, _by text[], _only usage_group, _after usage_group, _limit integer)
RETURNS SETOF usage_group LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT * FROM report_usage(_first, _last, _by, _only, _after, _limit)
$$;
RESET ROLE;

CREATE FUNCTION hold_of(_budget numeric, _delegated numeric, _cost numeric, _settled numeric) RETURNS numeric
LANGUAGE sql IMMUTABLE RETURN greatest(_budget - _delegated, _cost) - _settled;

CREATE FUNCTION count_suspended() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO suspended_totals
    SELECT NEW.workspace_id, sum(sign) * (NEW.parent_run_id IS NULL)::integer, sum(sign * held) FROM (
        VALUES (1, NEW.status, hold_of(NEW.max_cost_usd, NEW.delegated_usd, NEW.cost_usd, NEW.settled_usd)),
               (-1, OLD.status, hold_of(OLD.max_cost_usd, OLD.delegated_usd, OLD.cost_usd, OLD.settled_usd))
    ) side (sign, status, held) WHERE status = 'suspended';
    RETURN NULL;
END $$;

CREATE TRIGGER run_held_back AFTER INSERT ON agent_runs
FOR EACH ROW WHEN (NEW.status = 'suspended') EXECUTE FUNCTION count_suspended();

CREATE TRIGGER suspension_changed AFTER UPDATE OF status, max_cost_usd, delegated_usd, cost_usd, settled_usd ON agent_runs
FOR EACH ROW WHEN (OLD.status = 'suspended' OR NEW.status = 'suspended') EXECUTE FUNCTION count_suspended();

CREATE VIEW workspace_usage WITH (security_invoker) AS
SELECT runs.active_runs + suspended.runs AS active_runs, this_month AS month,
       runs.held_usd + suspended.held_usd + (SELECT coalesce(sum(usd), 0) FROM spend_holds) AS held_usd,
       coalesce((SELECT spent_usd FROM spend WHERE month = this_month), 0) AS spent_usd, suspended.rows_summed
FROM spend_month() this_month, (
    SELECT count(*) - count(parent_run_id) AS active_runs,
           coalesce(sum(hold_of(max_cost_usd, delegated_usd, cost_usd, settled_usd)), 0) AS held_usd
    FROM agent_runs WHERE status IN ('queued', 'running') AND finished_at IS NULL
) runs, (
    SELECT coalesce(sum(runs), 0) AS runs, coalesce(sum(held_usd), 0) AS held_usd, count(*) AS rows_summed
    FROM suspended_totals
) suspended;
GRANT SELECT ON workspace_usage TO ports_service;

CREATE FUNCTION grant_within(_cap numeric, _spent numeric, _held numeric, _wanted numeric, _whose text, _setting text)
RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    IF _spent >= _cap THEN
        PERFORM refuse('spend_cap_exceeded', format(
            'This %s has spent its monthly cap of $%s. An operator can raise %s.', _whose, trim_scale(_cap), _setting));
    ELSIF _spent + _held + _wanted > _cap AND _held > 0 THEN
        PERFORM refuse('spend_cap_held', format(
            'Of the $%s that this %s has left this month, active runs hold $%s, and this needs $%s. Try again when one has ended.',
            trim_scale(_cap - _spent), _whose, trim_scale(_held), trim_scale(_wanted)));
    END IF;
    RETURN least(_wanted, _cap - _spent);
END $$;

CREATE FUNCTION charge_holds(_deadline timestamptz) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    lapsed record;
BEGIN
    WITH gone AS (DELETE FROM spend_holds WHERE expires_at < _deadline RETURNING *)
    SELECT coalesce(sum(usd), 0) AS usd, array_agg(ROW(purpose, agent, NULL, model, 0, 0, 0, usd, usd)::charge) AS charges
    INTO lapsed FROM gone;
    IF lapsed.usd > 0 THEN
        PERFORM add_spend(lapsed.charges);
    END IF;
    RETURN lapsed.usd;
END $$;

CREATE FUNCTION grant_spend(_workspace workspaces, _usage workspace_usage, _wanted numeric)
RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    lapsed numeric := charge_holds(now());
BEGIN
    RETURN grant_within(_workspace.monthly_spend_usd, _usage.spent_usd + lapsed, _usage.held_usd - lapsed, _wanted,
                        'workspace', 'monthlySpendUsd');
END $$;

CREATE FUNCTION take_hold(_workspace uuid, _usd numeric, _seconds float8, _for jsonb) RETURNS uuid LANGUAGE plpgsql AS $$
DECLARE
    workspace workspaces;
    usage workspace_usage;
    hold uuid;
BEGIN
    PERFORM enter_workspace(_workspace);
    workspace := lock_workspace();
    SELECT * INTO usage FROM workspace_usage;
    IF grant_spend(workspace, usage, _usd) < _usd THEN
        PERFORM refuse('spend_cap_exceeded', format(
            'This call may cost $%s, which is more than is left of the monthly cap.', trim_scale(_usd)));
    END IF;
    INSERT INTO spend_holds (usd, expires_at, purpose, agent, model)
    VALUES (_usd, now() + make_interval(secs => _seconds), _for ->> 'purpose', _for ->> 'agent', _for ->> 'model')
    RETURNING id INTO hold;
    RETURN hold;
END $$;

CREATE FUNCTION settle_hold(
    _workspace uuid, _hold uuid, _tokens_in bigint, _tokens_out bigint, _usd numeric, _estimated boolean
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    hold spend_holds;
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_workspace();
    DELETE FROM spend_holds WHERE id = _hold RETURNING * INTO hold;
    IF FOUND THEN
        PERFORM add_spend(ARRAY[ROW(
            hold.purpose, hold.agent, NULL, hold.model, 0, _tokens_in, _tokens_out, _usd, _usd * _estimated::integer)::charge]);
    END IF;
END $$;

CREATE FUNCTION refuse_if_paused(_workspace workspaces) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _workspace.paused THEN
        PERFORM refuse('workspace_paused', 'This workspace is paused. An operator can set paused to false.');
    END IF;
END $$;

CREATE FUNCTION check_caps(_workspace workspaces, _agent agents, _run agent_runs, _wanted_usd numeric)
RETURNS numeric LANGUAGE plpgsql SET enable_bitmapscan = off SET enable_seqscan = off AS $$
DECLARE
    usage workspace_usage;
    active record;
    crossed text;
    -- Unless somebody has chosen a cap for each subject, no end user can take more than this.
    token_cap integer := CASE
        WHEN _run.started_by_token AND num_nonnulls(_agent.max_active_runs_per_subject,
                                                    _workspace.max_active_runs_per_subject) = 0
        THEN greatest(least(10, _workspace.max_active_runs / 2, _agent.max_active_runs / 2), 1) END;
BEGIN
    IF _run.thread_id IS NOT NULL AND _run.shown_as IS NULL THEN
        PERFORM refuse('thread_busy', 'A run of this thread is queued or running. Wait for it, cancel it, or set onBusy.')
        FROM active_turns(_run) WHERE under_way;
    END IF;
    SELECT * INTO usage FROM workspace_usage;
    IF usage.rows_summed > 16 THEN
        WITH merged AS (DELETE FROM suspended_totals RETURNING *)
        INSERT INTO suspended_totals (runs, held_usd) SELECT sum(runs), sum(held_usd) FROM merged;
    END IF;
    IF usage.active_runs >= _workspace.max_active_runs THEN
        crossed := format('This workspace may have %s active runs.', _workspace.max_active_runs);
    ELSIF _agent.max_active_runs IS NOT NULL THEN
        SELECT format('This agent may have %s active runs.', _agent.max_active_runs) INTO crossed FROM agent_runs
        WHERE status IN ('queued', 'running', 'suspended') AND (agent = _agent.slug AND parent_run_id IS NULL) IS TRUE
        HAVING count(*) >= _agent.max_active_runs;
    END IF;
    IF _run.subject IS NOT NULL
       AND num_nonnulls(token_cap, _agent.max_active_runs_per_subject, _workspace.max_active_runs_per_subject) > 0 THEN
        SELECT count(*) AS of_subject, count(*) FILTER (WHERE started_by_token) AS of_tokens,
               count(*) FILTER (WHERE agent = _agent.slug) AS of_both
        INTO active FROM agent_runs WHERE subject = _run.subject AND finished_at IS NULL AND parent_run_id IS NULL
          -- A turn that is held back starts only after the one that it replaces has ended.
          AND (_run.shown_as IS NOT NULL AND cancel_requested AND (agent, thread_id) = (_run.agent, _run.thread_id)) IS NOT TRUE;
        crossed := coalesce(crossed, CASE
            WHEN active.of_both >= _agent.max_active_runs_per_subject
                THEN format('A subject may have %s active runs of this agent.', _agent.max_active_runs_per_subject)
            WHEN active.of_subject >= _workspace.max_active_runs_per_subject
                THEN format('A subject may have %s active runs.', _workspace.max_active_runs_per_subject)
            WHEN active.of_tokens >= token_cap
                THEN format('An end user may have %s active runs.', token_cap)
        END);
    END IF;
    IF crossed IS NOT NULL THEN
        PERFORM refuse('too_many_active_runs', crossed || ' Try again when one has ended.');
    END IF;
    IF _workspace.monthly_spend_usd_per_subject IS NOT NULL AND _run.subject IS NOT NULL AND _run.policy <> 'eval' THEN
        SELECT grant_within(_workspace.monthly_spend_usd_per_subject, spent_by_subject(_run.subject, usage.month),
                            coalesce(sum(hold_of(max_cost_usd, delegated_usd, cost_usd, settled_usd)), 0), _wanted_usd,
                            'subject', 'monthlySpendUsdPerSubject')
        INTO _wanted_usd FROM agent_runs WHERE subject = _run.subject AND finished_at IS NULL AND policy <> 'eval';
    END IF;
    RETURN grant_spend(_workspace, usage, _wanted_usd);
END $$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION book_model_rate(_slot text, _requests float8, _tokens float8) RETURNS float8
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    INSERT INTO model_rates AS booked
    VALUES (_slot, now() + _requests * interval '65 s', now() + _tokens * interval '65 s')
    ON CONFLICT (slot) DO UPDATE
    SET requests_until = greatest(booked.requests_until, now()) + _requests * interval '65 s',
        tokens_until = greatest(booked.tokens_until, now()) + _tokens * interval '65 s'
    -- A call that is larger than the burst waits only until the ones before it have been paid off.
    RETURNING greatest(
        extract(epoch FROM requests_until - clock_timestamp()) - greatest(_requests * 65, 5),
        extract(epoch FROM tokens_until - clock_timestamp()) - greatest(_tokens * 65, 5), 0)
$$;
RESET ROLE;

CREATE FUNCTION thread_key(_agent text, _subject text, _thread text) RETURNS bytea LANGUAGE sql STABLE
RETURN CASE WHEN _thread IS NOT NULL THEN sha256(convert_to(jsonb_build_array(_agent, _subject, _thread)::text, 'UTF8')) END;

CREATE FUNCTION effect_status(_state text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN _state IN ('asked', 'waiting') THEN 'not_run' WHEN _state IN ('started', 'in_doubt') THEN 'unknown'
            ELSE _state END;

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

CREATE TRIGGER step_has_effects AFTER INSERT ON run_steps
FOR EACH ROW WHEN (NEW.effects IS NOT NULL AND NOT NEW.inherited) EXECUTE FUNCTION record_effects();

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

CREATE VIEW stored_kinds (kind, source, amount, within, default_cap, adjustable, noun, advice) WITH (security_invoker) AS
VALUES
    ('agents', 'agents', '(archived_at IS NULL)::integer', NULL, 10000, true, 'agents', 'Archive one first.'),
    ('agentVersions', 'agent_versions', '1', NULL, 100000, true, 'versions of agents', NULL),
    ('agentConfigBytes', 'agent_configs', 'octet_length(config)', NULL, 1000000000, true,
     'bytes of config in all versions of its agents', NULL),
    ('keys', 'api_keys', '(revoked_at IS NULL)::integer', NULL, 10000, true, 'keys', 'Revoke one first.'),
    ('tokens', 'end_user_tokens', '1', NULL, 1000000, true, 'live end-user tokens', 'Mint them for less time.'),
    ('documents', 'documents', '1', NULL, 1000000, true, 'documents', 'Delete one first.'),
    ('documentChunks', 'document_revisions', 'chunk_count', NULL, 5000000, true,
     'chunks in all revisions of its documents', 'Deleting a document frees all its revisions.'),
    ('documentCharacters', 'document_revisions', 'characters', NULL, 2000000000, true,
     'characters in all revisions of its documents', 'Deleting a document frees all its revisions.'),
    ('entities', 'entities', '1', NULL, 1000000, true, 'entities', 'Delete some first.'),
    ('relations', 'relations', '1', NULL, 5000000, true, 'relations', 'Delete some first.'),
    ('mcpServers', 'mcp_servers', '1', NULL, 1000, true, 'MCP servers', 'Delete one first.'),
    ('credentials', 'subject_credentials', '1', NULL, 1000000, true, 'credentials of end users', 'Delete some first.'),
    ('connectors', 'connectors', '1', NULL, 1000, true, 'connectors', 'Delete one first.'),
    ('queries', 'named_queries', '1', NULL, 10000, true, 'named queries', 'Delete one first.'),
    ('memories', 'memories', '1', NULL, 1000000, true, 'notes in memory', 'Replace or delete one.'),
    ('schedules', 'schedules', '1', NULL, 10000, true, 'schedules', 'Delete one first.'),
    ('webhooks', 'webhooks', '1', NULL, 30, false, 'webhooks', 'Delete one first.'),
    ('goldenSets', 'golden_sets', '1', NULL, 1000, true, 'golden sets', 'Delete one first.'),
    ('fileBytes', 'files', 'size', NULL, 20000000000, true, 'bytes of attached files', 'They go with their runs.'),
    ('fileBytesPerEndUser', 'files', 'size * by_token::integer', 'coalesce(subject, '''')', 500000000, true,
     'bytes of files from one end user', 'They go with their runs.'),
    ('feedbackPerRun', 'feedback', '1', 'run_id::text', 1000, true, 'pieces of feedback on one run', NULL);
GRANT SELECT ON stored_kinds TO ports_service;

CREATE FUNCTION note_stored_changes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    counted record;
BEGIN
    FOR counted IN SELECT * FROM stored_kinds, unnest(TG_ARGV) side WHERE source = TG_TABLE_NAME LOOP
        EXECUTE format(
            'INSERT INTO stored_changes (workspace_id, kind, within, amount)
             SELECT workspace_id, $1, %s, $2 * sum(%s) FROM %I
             WHERE EXISTS (SELECT FROM workspaces w WHERE w.id = workspace_id) GROUP BY 1, 3',
            coalesce(counted.within, $empty$''$empty$), counted.amount, counted.side
        ) USING counted.kind, CASE counted.side WHEN 'added' THEN 1 ELSE -1 END;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION settle_stored_changes() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    change record;
    caps jsonb;
    total bigint;
BEGIN
    -- The first of a transaction's rows settles them all.
    IF NOT EXISTS (SELECT FROM stored_changes WHERE ctid = NEW.ctid) THEN
        RETURN NULL;
    END IF;
    -- Only a workspace that is being deleted is skipped. Waiting for that would deadlock with its cascade.
    SELECT max_stored INTO caps FROM workspaces WHERE id = NEW.workspace_id FOR KEY SHARE SKIP LOCKED;
    FOR change IN
        WITH settled AS (
            DELETE FROM stored_changes WHERE transaction_id = NEW.transaction_id AND workspace_id = NEW.workspace_id
            RETURNING *
        )
        SELECT net.*, coalesce((caps ->> kind)::bigint, k.default_cap) AS cap, k.noun, k.advice, k.adjustable
        FROM (SELECT kind, within, sum(amount) AS amount FROM settled GROUP BY 1, 2) net JOIN stored_kinds k USING (kind)
        WHERE net.amount <> 0 AND caps IS NOT NULL ORDER BY net.kind, net.within
    LOOP
        INSERT INTO stored_amounts AS s (workspace_id, kind, within, amount)
        VALUES (NEW.workspace_id, change.kind, change.within, change.amount)
        ON CONFLICT (workspace_id, within, kind) DO UPDATE SET amount = s.amount + excluded.amount
        RETURNING s.amount INTO total;
        IF change.amount > 0 AND total > change.cap THEN
            PERFORM refuse('invalid_state', concat_ws(
                ' ', format('This workspace may have %s %s.', change.cap, change.noun), change.advice,
                CASE WHEN change.adjustable THEN format('An operator can raise `maxStored.%s`.', change.kind) END));
        ELSIF total = 0 THEN
            DELETE FROM stored_amounts
            WHERE (workspace_id, within, kind) = (NEW.workspace_id, change.within, change.kind);
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER stored_changes_settled AFTER INSERT ON stored_changes INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION settle_stored_changes();

CREATE TRIGGER agents_added AFTER INSERT ON agents REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER agents_changed AFTER UPDATE ON agents REFERENCING NEW TABLE added OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('added', 'removed');

CREATE TRIGGER agent_versions_added AFTER INSERT ON agent_versions REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER agent_configs_added AFTER INSERT ON agent_configs REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER api_keys_added AFTER INSERT ON api_keys REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER api_keys_changed AFTER UPDATE ON api_keys REFERENCING NEW TABLE added OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('added', 'removed');

CREATE TRIGGER api_keys_removed AFTER DELETE ON api_keys REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER end_user_tokens_added AFTER INSERT ON end_user_tokens REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER end_user_tokens_removed AFTER DELETE ON end_user_tokens REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER subject_credentials_added AFTER INSERT ON subject_credentials REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER subject_credentials_removed AFTER DELETE ON subject_credentials REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER documents_added AFTER INSERT ON documents REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER documents_removed AFTER DELETE ON documents REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER document_revisions_added AFTER INSERT ON document_revisions REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER document_revisions_removed AFTER DELETE ON document_revisions REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER entities_added AFTER INSERT ON entities REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER entities_removed AFTER DELETE ON entities REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER relations_added AFTER INSERT ON relations REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER relations_removed AFTER DELETE ON relations REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER mcp_servers_added AFTER INSERT ON mcp_servers REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER mcp_servers_removed AFTER DELETE ON mcp_servers REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER connectors_added AFTER INSERT ON connectors REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER connectors_removed AFTER DELETE ON connectors REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER named_queries_added AFTER INSERT ON named_queries REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER named_queries_removed AFTER DELETE ON named_queries REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER memories_added AFTER INSERT ON memories REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER memories_removed AFTER DELETE ON memories REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER schedules_added AFTER INSERT ON schedules REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER schedules_removed AFTER DELETE ON schedules REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER webhooks_added AFTER INSERT ON webhooks REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER webhooks_removed AFTER DELETE ON webhooks REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER golden_sets_added AFTER INSERT ON golden_sets REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER golden_sets_removed AFTER DELETE ON golden_sets REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER feedback_added AFTER INSERT ON feedback REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER feedback_removed AFTER DELETE ON feedback REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

CREATE TRIGGER files_added AFTER INSERT ON files REFERENCING NEW TABLE added
EXECUTE FUNCTION note_stored_changes('added');

CREATE TRIGGER files_removed AFTER DELETE ON files REFERENCING OLD TABLE removed
EXECUTE FUNCTION note_stored_changes('removed');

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

CREATE FUNCTION effects_with_descendants(_run uuid, _in_hand boolean) RETURNS json LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT json_agg(effect || jsonb_strip_nulls(jsonb_build_object('runId', nullif(run.id, _run))))
        FROM (SELECT _run, _in_hand UNION ALL SELECT id, in_hand FROM descendants_of(_run)) run (id, in_hand),
             jsonb_array_elements(effects_of(run.id, run.in_hand)::jsonb) effect);
END $$;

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

CREATE FUNCTION lock_run(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    above uuid[] := (SELECT ancestor_ids FROM agent_runs WHERE id = _run);
BEGIN
    IF above <> '{}' THEN
        PERFORM lock_workspace();
    END IF;
    PERFORM FROM unnest(above || _run) run, LATERAL (SELECT FROM agent_runs WHERE id = run FOR NO KEY UPDATE) r;
END $$;

CREATE FUNCTION needs_somebody(_wait run_waits) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN _wait.kind NOT IN ('timer', 'child') AND _wait.answer_scope <> 'tools:serve';

CREATE VIEW approval_summaries WITH (security_invoker) AS
SELECT a.id, a.run_id, r.agent, r.subject, r.visible_to_subject, a.call_id, a.tool_name, a.input, a.reason, a.status,
       a.visible, a.answer_scope AS approver_scope, a.decided_by, a.actor, a.note, a.created_at, a.expires_at, a.decided_at,
       CASE WHEN a.status = 'allowed' THEN coalesce(a.edited_input, a.input) END AS decided_input,
       CASE WHEN a.status = 'pending' THEN repeats_of(a.run_id, a.call_id) ELSE a.repeats END AS repeats,
       r.ancestor_ids, coalesce(r.ancestor_agents[1], r.agent) AS root_agent,
       CASE WHEN a.decided_by IS NOT NULL THEN name_of_actor(a.decided_by) END AS decided_by_name
FROM run_waits a, LATERAL (
    SELECT agent, subject, visible_to_subject, ancestor_ids, ancestor_agents FROM agent_runs WHERE id = a.run_id LIMIT 1) r
WHERE a.kind = 'approval';
GRANT SELECT ON approval_summaries TO ports_service;

CREATE FUNCTION pending_approval_of(_runs uuid[]) RETURNS text LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT to_json(first) FROM unnest(_runs) WITH ORDINALITY run (id, place), LATERAL (
            SELECT * FROM approval_summaries WHERE run_id = run.id AND status = 'pending'
            ORDER BY string_to_array(call_id, '-')::integer[] LIMIT 1
        ) first ORDER BY place LIMIT 1);
END $$;

CREATE VIEW wait_summaries WITH (security_invoker) AS
SELECT w.id, w.run_id, r.agent, r.subject, r.visible_to_subject, w.kind, w.call_id, w.tool_name, w.input, w.reason,
       w.status, w.visible, w.answer_scope, w.context, w.created_at, w.expires_at, w.decided_at, w.claimed_at,
       CASE WHEN w.kind = 'tool_result' THEN CASE w.answer_scope WHEN 'tools:serve' THEN 'server' ELSE 'user' END END AS run_by,
       needs_somebody(w), r.ancestor_ids, coalesce(r.ancestor_agents[1], r.agent) AS root_agent
FROM run_waits w, LATERAL (
    SELECT agent, subject, visible_to_subject, ancestor_ids, ancestor_agents FROM agent_runs WHERE id = w.run_id LIMIT 1) r;
GRANT SELECT ON wait_summaries TO ports_service;

CREATE FUNCTION open_waits_of(_runs uuid[]) RETURNS text LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT jsonb_agg(wait) FROM (
            SELECT to_jsonb(w) - 'context' AS wait, sum(octet_length(w.input)) FILTER (WHERE place > 1) OVER (
                ORDER BY place, string_to_array(call_id, '-')::integer[]
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
            FROM unnest(_runs) WITH ORDINALITY run (id, place), LATERAL (
                SELECT * FROM wait_summaries WHERE run_id = run.id AND status = 'pending' OFFSET 0) w
            WHERE place = 1 OR w.needs_somebody
        ) open WHERE coalesce(bytes_before, 0) < 1000000);
END $$;

CREATE VIEW run_summaries WITH (security_invoker) AS
SELECT r.*, r.next_index AS step_count, coalesce(r.lease_expires_at < statement_timestamp(), false) AS stalled,
       CASE WHEN r.descendant_count > 0 THEN effects_with_descendants(r.id, in_hand)
            WHEN r.next_index > 0 THEN effects_of(r.id, in_hand) END AS effects,
       CASE WHEN r.status = 'suspended' AND r.shown_as IS NULL THEN pending_approval_of(with_descendants(r.id)) END
           AS pending_approval,
       CASE WHEN r.has_waited AND r.finished_at IS NULL THEN open_waits_of(with_descendants(r.id)) END AS waits,
       r.cost_usd + CASE WHEN r.finished_at IS NULL AND r.descendant_count > 0 THEN cost_of_descendants(r.id)
                         ELSE r.delegated_usd END AS total_cost_usd,
       coalesce(r.ancestor_ids[1], r.id) AS root_run_id
FROM agent_runs r, LATERAL (SELECT (r.lease_expires_at >= statement_timestamp()) IS TRUE) lease (in_hand);
GRANT SELECT ON run_summaries TO ports_service;

CREATE FUNCTION read_run(_workspace uuid, _run uuid) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;

CREATE FUNCTION read_steps(_workspace uuid, _run uuid, _first integer, _count integer, _max_bytes integer)
RETURNS TABLE (
    index integer, kind text, name text, call_id text, status text, input_json text, output_json text,
    tokens_in bigint, tokens_out bigint, cost_usd numeric, cost_estimated boolean, latency_ms integer, inherited boolean,
    created_at timestamptz, truncated boolean, visible_to_subject boolean
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(_workspace), set_config('transaction_read_only', 'on', true);
    RETURN QUERY
    SELECT s.index, s.kind, s.name, s.call_id, s.status, s.input, s.output, s.tokens_in, s.tokens_out, s.cost_usd,
           s.cost_estimated, s.latency_ms, s.inherited, s.created_at,
           result.replay -> 'shownCharacters' IS NOT NULL, result.replay -> 'visible' IS NOT NULL OR s.kind = 'message'
    FROM (
        SELECT t.*, sum(coalesce(octet_length(t.input), 0) + coalesce(octet_length(t.output), 0))
                        OVER (ORDER BY t.index) AS bytes_so_far
        FROM run_steps t WHERE t.run_id = _run AND t.index >= _first AND t.index < _first::bigint + _count
    ) s, LATERAL (SELECT CASE WHEN s.kind IN ('tool_call', 'mcp_call') THEN s.replay::json END) result (replay)
    WHERE s.index = _first OR s.bytes_so_far <= _max_bytes
    ORDER BY s.index;
END $$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION count_active_runs() RETURNS TABLE (status text, runs bigint, due bigint, oldest_seconds numeric)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT status, count(*), count(*) FILTER (WHERE since <= now()), greatest(extract(epoch FROM now() - min(since)), 0)
    FROM agent_runs, LATERAL (
        SELECT CASE WHEN workspace_id NOT IN (SELECT id FROM workspaces WHERE paused) THEN queued_at END) due (since)
    WHERE status IN ('queued', 'running', 'suspended') GROUP BY status
$$;
RESET ROLE;

CREATE FUNCTION version_for(_agent agents, _run agent_runs) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN _agent.canary_version IS NULL THEN _agent.current_version
                WHEN ('x' || left(encode(sha256(convert_to(
                         _agent.slug || '/' || coalesce(_run.subject, _run.thread_id, _run.id::text), 'UTF8')), 'hex'), 7)
                     )::bit(28)::integer < _agent.canary_percent / 100 * 2 ^ 28 THEN _agent.canary_version
                ELSE _agent.current_version END
$$;

CREATE FUNCTION check_version(_agent agents, _run agent_runs, _any_version boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT _any_version AND _run.agent_version IS DISTINCT FROM _agent.current_version
       AND _run.agent_version IS DISTINCT FROM (
           CASE WHEN _run.subject IS NULL THEN _agent.canary_version ELSE version_for(_agent, _run) END) THEN
        PERFORM refuse('missing_scope', 'Running a version that is not current needs the scope agents:write.');
    END IF;
END $$;

CREATE FUNCTION check_run_tools(_run agent_runs) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    agent_config jsonb := (SELECT config FROM agent_configs WHERE hash = _run.config_hash);
BEGIN
    IF NOT agent_config @> '{"allowRunTools": true}' THEN
        PERFORM refuse('invalid_request', 'tools: this agent takes none from a request. Set allowRunTools in its config.');
    END IF;
    PERFORM refuse('invalid_request', format('tools: the agent already has a tool named %L', name))
    FROM jsonb_to_recordset(_run.tools::jsonb) tool (name text)
    WHERE agent_config -> 'tools' ? name OR agent_config -> 'callerTools' @> jsonb_build_array(to_jsonb(tool))
       OR name = 'delegate' AND agent_config ? 'subAgents';
END $$;

CREATE FUNCTION column_defaults(_table regclass) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    defaults jsonb;
BEGIN
    EXECUTE (
        SELECT format('SELECT jsonb_build_object(%s)', string_agg(format('%L, %s', attname, expression), ', '))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum), pg_get_expr(adbin, adrelid) expression
        WHERE adrelid = _table AND expression NOT LIKE '%()'
    ) INTO defaults;
    RETURN defaults;
END $$;

CREATE FUNCTION admit_run(_request jsonb) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    run agent_runs := jsonb_populate_record(NULL::agent_runs, column_defaults('agent_runs') || _request);
    workspace workspaces;
    chosen agents;
    earlier record;
    steered uuid;
BEGIN
    PERFORM enter_workspace(run.workspace_id);
    workspace := lock_workspace();
    IF run.idempotency_key IS NOT NULL THEN
        SELECT id, request_hash INTO earlier FROM agent_runs WHERE idempotency_key = run.idempotency_key
        UNION ALL SELECT run_id, request_hash FROM message_keys WHERE idempotency_key = run.idempotency_key;
        IF FOUND AND earlier.request_hash = run.request_hash THEN
            RETURN QUERY SELECT * FROM run_summaries WHERE id = earlier.id;
            IF FOUND THEN
                RETURN;
            END IF;
        ELSIF FOUND THEN
            PERFORM refuse('idempotency_key_reused', 'This idempotency key belongs to a different request.');
        END IF;
        PERFORM refuse('idempotency_key_reused', 'This idempotency key has started a run, which has since been deleted.')
        FROM spent_idempotency_keys WHERE key_hash = sha256(convert_to(run.idempotency_key, 'UTF8'));
    END IF;

    PERFORM refuse_if_paused(workspace);
    chosen := find_live_agent(run.agent);
    run.created_at := clock_timestamp();
    run.queued_at := run.created_at;
    IF run.thread_id IS NOT NULL THEN
        PERFORM touch_thread(run);
        PERFORM lock_suspended_turns(run);
        IF _request ->> 'on_busy' = 'steer' THEN
            steered := steer_run(run, _request -> 'steering');
        END IF;
        IF steered IS NOT NULL THEN
            RETURN QUERY SELECT * FROM run_summaries WHERE id = steered;
            RETURN;
        ELSIF _request ->> 'on_busy' <> 'reject' AND EXISTS (SELECT FROM active_turns(run) WHERE under_way) THEN
            run.status := 'suspended';
            run.shown_as := 'queued';
        ELSE
            run.pinned_turns := pin_turns(run);
        END IF;
    END IF;
    run.agent_version := coalesce(run.agent_version, version_for(chosen, run));
    IF run.agent_version IS NULL THEN
        PERFORM refuse('invalid_state', 'Every version of this agent is staged. Promote one first.');
    END IF;
    IF run.agent_version IS DISTINCT FROM chosen.current_version THEN
        PERFORM check_version(chosen, run, (_request -> 'any_version')::boolean);
    END IF;
    SELECT c.hash, c.max_steps, c.max_tokens, c.max_cost_usd, c.max_wall_clock_ms
    INTO run.config_hash, run.max_steps, run.max_tokens, run.max_cost_usd, run.max_wall_clock_ms
    FROM agent_versions v JOIN agent_configs c ON c.hash = v.config_hash
    WHERE v.agent = run.agent AND v.version = run.agent_version;
    IF NOT FOUND THEN
        PERFORM refuse('not_found', format('The agent %L has no version %s.', run.agent, run.agent_version));
    END IF;
    IF run.tools IS NOT NULL THEN
        PERFORM check_run_tools(run);
    END IF;

    run.max_steps := least(run.max_steps, (_request -> 'step_ceiling')::integer);
    run.wanted_usd := least(run.max_cost_usd, (_request ->> 'cost_ceiling_usd')::numeric);
    run.max_cost_usd := check_caps(workspace, chosen, run, run.wanted_usd);
    run.wanted_usd := nullif(run.wanted_usd, run.max_cost_usd);
    INSERT INTO agent_runs VALUES (run.*);
    IF run.attachments IS NOT NULL THEN
        PERFORM attach_files(run.id, run.attachments);
    END IF;
    RETURN QUERY SELECT * FROM run_summaries WHERE id = run.id;
END $$;

CREATE FUNCTION resume_run(_workspace uuid, _run uuid, _step jsonb, _any_version boolean, _by_token boolean)
RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    workspace workspaces;
    run agent_runs;
    chosen agents;
    spent numeric;
BEGIN
    PERFORM enter_workspace(_workspace);
    workspace := lock_workspace();
    SELECT * INTO run FROM agent_runs WHERE id = _run FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN;
    ELSIF run.status NOT IN ('failed', 'interrupted') THEN
        PERFORM refuse('invalid_state', format('This run is %s. Only a failed or interrupted run resumes.', run.status));
    END IF;
    PERFORM refuse_if_paused(workspace);
    chosen := find_live_agent(run.agent);
    PERFORM check_version(chosen, run, _any_version);
    run.started_by_token := _by_token;
    spent := run.cost_usd + run.delegated_usd;
    run.wanted_usd := greatest(coalesce(run.wanted_usd, run.max_cost_usd), spent);
    run.max_cost_usd := spent + check_caps(workspace, chosen, run, run.wanted_usd - spent);
    UPDATE agent_runs
    SET status = 'queued', queued_at = clock_timestamp(), crashes = 0, finished_at = NULL, error_code = NULL,
        error_message = NULL, max_cost_usd = run.max_cost_usd, wanted_usd = nullif(run.wanted_usd, run.max_cost_usd),
        started_by_token = _by_token
    WHERE id = _run;
    PERFORM append_step(_run, _step);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run;
END $$;

CREATE OR REPLACE FUNCTION end_runs(_endings jsonb) RETURNS integer LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    total record;
    ending record;
BEGIN
    FOR ending IN
        SELECT e.* FROM jsonb_to_recordset(_endings) e (run_id uuid, status text)
        WHERE (SELECT has_waited AND finished_at IS NULL FROM agent_runs WHERE id = e.run_id)
    LOOP
        PERFORM withdraw_waits(ending.run_id, 'cancel') WHERE ending.status = 'cancelled';
        PERFORM withdraw_waits(ending.run_id, 'ending');
        PERFORM empty_inbox(ending.run_id);
    END LOOP;
    IF _endings @> '[{"status": "cancelled"}]' THEN
        PERFORM close_effects(run_id) FROM jsonb_to_recordset(_endings) e (run_id uuid, status text)
        WHERE status = 'cancelled';
    END IF;
    WITH ended AS (
        UPDATE agent_runs r
        SET status = e.status, error_code = e.error_code, error_message = e.error_message, answer = e.answer,
            output = e.output, citations = e.citations, budget_exceeded = e.budget, settled_usd = r.cost_usd,
            estimated_usd = 0, settled_tokens_in = r.tokens_in, settled_tokens_out = r.tokens_out,
            lease_expires_at = NULL, shown_as = NULL, finished_at = clock_timestamp()
        FROM jsonb_to_recordset(_endings) e (
            run_id uuid, status text, error_code text, error_message text, answer text, output text, citations text,
            budget text
        ), LATERAL (
            SELECT ctid, unsettled(agent_runs) AS charge, finished_at FROM agent_runs WHERE id = e.run_id LIMIT 1
        ) was
        -- A join by id may be planned as a scan of the workspace.
        WHERE r.ctid = was.ctid AND was.finished_at IS NULL
        RETURNING r.id, r.citations, was.charge, r.thread_id,
                  r.status = 'budget_exceeded' AND r.message_count > 0 AS may_have_unread, r.parent_run_id
    ), cited AS (
        INSERT INTO run_citations (doc_id, run_id)
        SELECT (citation ->> 'docId')::uuid, id FROM ended, json_array_elements(citations::json) citation
        ON CONFLICT DO NOTHING
    )
    SELECT count(*) AS runs, array_agg(charge) AS charges,
           array_agg(thread_id) FILTER (WHERE thread_id IS NOT NULL) AS threads,
           array_agg(id) FILTER (WHERE may_have_unread) AS cut_short,
           array_agg(id) FILTER (WHERE parent_run_id IS NOT NULL) AS children
    INTO total FROM ended;
    PERFORM add_spend(total.charges);
    IF total.children IS NOT NULL THEN
        PERFORM return_to_parent(child) FROM unnest(total.children) child;
    END IF;
    IF total.threads IS NOT NULL THEN
        PERFORM start_next_turns(thread) FROM unnest(total.threads) thread;
        PERFORM carry_over_messages(run) FROM unnest(total.cut_short) run;
    END IF;
    RETURN total.runs;
END $$;

CREATE FUNCTION put_off_ending(_run uuid) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE agent_runs r
    SET status = 'suspended', shown_as = shown_while_waiting(_run), lease_expires_at = NULL, bill_in_doubt = false
    WHERE id = _run AND EXISTS (
        SELECT FROM run_waits WHERE run_id = _run AND status = 'pending' AND (r.cancel_requested OR kind = 'child'));
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM settle_run(_run);
    RETURN true;
END $$;

CREATE FUNCTION cancel_run(_run uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    needs_worker boolean;
BEGIN
    UPDATE agent_runs SET cancel_requested = true WHERE id = _run AND finished_at IS NULL
    RETURNING status = 'running' OR bill_in_doubt INTO needs_worker;
    PERFORM withdraw_waits(_run, 'cancel');
    PERFORM cancel_run(child) FROM unnest(active_children(_run)) child;
    IF needs_worker IS NOT FALSE THEN
        RETURN false;
    ELSIF put_off_ending(_run) THEN
        RETURN false;
    END IF;
    RETURN end_cancelled_run(_run);
END $$;

CREATE FUNCTION abandon_run(_run uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM abandon_run(child) FROM unnest(active_children(_run)) child;
    UPDATE agent_runs
    SET epoch = epoch + 1, (cost_usd, estimated_usd) = (
        SELECT cost_usd + unknown_usd, estimated_usd + unknown_usd
        FROM coalesce(at_risk_usd, greatest(max_cost_usd - delegated_usd - cost_usd, 0)) unknown_usd)
    WHERE id = _run AND finished_at IS NULL;
    PERFORM end_cancelled_run(_run);
END $$;

CREATE FUNCTION request_cancel(_workspace uuid, _run uuid) RETURNS SETOF run_summaries LANGUAGE plpgsql AS $$
DECLARE
    ended boolean;
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_workspace();
    ended := cancel_run(_run);
    RETURN QUERY SELECT * FROM run_summaries WHERE id = _run AND (ended OR finished_at IS NULL) IS TRUE;
END $$;

CREATE FUNCTION delete_run(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    gone record;
    -- These rows go with the run.
    keys text[] := ARRAY(SELECT idempotency_key FROM message_keys WHERE run_id = _run);
    its_files uuid[] := ARRAY(SELECT file_id FROM run_files WHERE run_id = _run);
BEGIN
    PERFORM detach_result(_run);
    DELETE FROM agent_runs WHERE id = _run AND finished_at IS NOT NULL
    RETURNING idempotency_key, coalesce(family_id, id) AS family_id, agent, subject, thread_id, descendant_count INTO gone;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    UPDATE once_keys k SET last_state = effect_status(e.state)
    FROM run_effects e WHERE k.run_id = _run AND e.run_id = _run AND e.call_id = k.call_id;
    IF gone.descendant_count > 0 THEN
        PERFORM delete_run(child) FROM unnest(ARRAY(SELECT id FROM agent_runs WHERE parent_run_id = _run)) child;
    END IF;
    INSERT INTO spent_idempotency_keys (key_hash)
    SELECT sha256(convert_to(key, 'UTF8')) FROM unnest(keys || gone.idempotency_key) key WHERE key IS NOT NULL;
    IF gone.thread_id IS NOT NULL THEN
        PERFORM drop_thread_if_empty(thread_uuid(gone.agent, gone.subject, gone.thread_id), false);
    END IF;
    -- Locked first, so that the next statement sees any run that was being given one of them, or being deleted.
    IF its_files <> '{}' THEN
        PERFORM FROM files WHERE id = ANY (its_files) ORDER BY id FOR UPDATE;
        DELETE FROM files f WHERE id = ANY (its_files) AND NOT EXISTS (SELECT FROM run_files WHERE file_id = f.id);
    END IF;
    IF EXISTS (SELECT FROM agent_runs WHERE id = gone.family_id)
       OR EXISTS (SELECT FROM agent_runs WHERE family_id = gone.family_id) THEN
        UPDATE run_effects
        SET input = NULL, edited_input = NULL, thread_key = NULL, state = CASE state WHEN 'waiting' THEN 'asked' ELSE state END
        WHERE run_id = _run;
    ELSE
        DELETE FROM run_effects WHERE family_id = gone.family_id;
    END IF;
END $$;

CREATE FUNCTION hold_leases_as(holder integer) RETURNS void LANGUAGE sql AS $$
    SELECT set_config('ports.lease_holder', holder::text, false);
    SELECT pg_advisory_lock_shared(hashtext('ports.lease_holder'), holder)
$$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION claim_runs(wanted integer, lease_seconds float8, unreserved integer, little integer, held jsonb)
RETURNS TABLE (claimed_workspace uuid, claimed_run uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
DECLARE
    candidate record;
    in_hand integer;
    -- Other workers rank the queue the same way at the same moment, so look further down it than is wanted.
    depth integer := wanted + 16;
BEGIN
    FOR candidate IN
        -- One index probe for each workspace with a queued run, however long its queue is.
        WITH RECURSIVE waiting AS (
            (SELECT workspace_id FROM agent_runs WHERE status = 'queued' ORDER BY workspace_id LIMIT 1)
            UNION ALL
            SELECT (SELECT r.workspace_id FROM agent_runs r
                    WHERE r.status = 'queued' AND r.workspace_id > waiting.workspace_id ORDER BY r.workspace_id LIMIT 1)
            FROM waiting WHERE waiting.workspace_id IS NOT NULL
        ), counted AS MATERIALIZED (
            -- Left to the planner, this may be counted again for each queued run.
            SELECT workspace_id, (SELECT count(*) FROM agent_runs r
                                  WHERE r.status = 'running' AND r.workspace_id = waiting.workspace_id) AS running,
                   (SELECT paused FROM workspaces WHERE id = waiting.workspace_id)
            FROM waiting
        )
        SELECT w.workspace_id, queued.id
        FROM counted w,
             LATERAL (SELECT r.id, r.created_at, row_number() OVER (ORDER BY r.created_at) AS place FROM agent_runs r
                      WHERE r.status = 'queued' AND r.workspace_id = w.workspace_id AND r.queued_at <= clock_timestamp()
                        AND (NOT w.paused OR r.cancel_requested)
                      ORDER BY r.created_at LIMIT depth) queued
        WHERE unreserved > 0 OR queued.place + coalesce((held -> w.workspace_id::text)::integer, 0) <= little
        ORDER BY w.running + queued.place, queued.created_at
        LIMIT depth
    LOOP
        in_hand := coalesce((held -> candidate.workspace_id::text)::integer, 0);
        CONTINUE WHEN unreserved <= 0 AND in_hand >= little;
        PERFORM FROM agent_runs
        WHERE workspace_id = candidate.workspace_id AND id = candidate.id
          AND (status = 'queued' AND queued_at <= clock_timestamp()) IS TRUE
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        UPDATE agent_runs
        SET status = 'running', epoch = epoch + 1, started_at = coalesce(started_at, clock_timestamp()),
            lease_expires_at = clock_timestamp() + make_interval(secs => lease_seconds),
            lease_holder = current_setting('ports.lease_holder', true)::integer
        WHERE workspace_id = candidate.workspace_id AND id = candidate.id
        RETURNING workspace_id, id INTO claimed_workspace, claimed_run;
        RETURN NEXT;
        held := held || jsonb_build_object(candidate.workspace_id, in_hand + 1);
        unreserved := unreserved - 1;
        wanted := wanted - 1;
        EXIT WHEN wanted = 0;
    END LOOP;
END $$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE OR REPLACE FUNCTION renew_leases(workspaces uuid[], runs uuid[], epochs integer[], lease_seconds float8)
RETURNS TABLE (run_id uuid, epoch integer, renewed boolean, cancel_requested boolean)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp
-- A join planned while the table was small would go on reading all of it.
SET plan_cache_mode = force_custom_plan AS $$
    WITH mine AS (
        SELECT * FROM unnest(workspaces, runs, epochs) AS lease (workspace_id, id, epoch)
    ), unlocked AS (
        SELECT r.workspace_id, r.id FROM agent_runs r JOIN mine USING (workspace_id, id, epoch)
        WHERE r.lease_expires_at IS NOT NULL FOR NO KEY UPDATE OF r SKIP LOCKED
    ), extended AS (
        UPDATE agent_runs r
        SET lease_expires_at = clock_timestamp() + make_interval(secs => lease_seconds),
            lease_holder = current_setting('ports.lease_holder', true)::integer
        FROM unlocked WHERE r.workspace_id = unlocked.workspace_id AND r.id = unlocked.id RETURNING r.id
    )
    SELECT r.id, r.epoch, r.id IN (SELECT id FROM extended), r.cancel_requested
    FROM agent_runs r JOIN mine USING (workspace_id, id, epoch)
$$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE FUNCTION shorten_leases(grace_seconds float8, lease_seconds float8) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH holders AS MATERIALIZED (
        -- A restart of Postgres closes every connection, and says nothing about any worker.
        SELECT DISTINCT lease_holder FROM agent_runs
        WHERE status = 'running' AND pg_postmaster_start_time() < now() - make_interval(secs => lease_seconds)
    ), gone AS MATERIALIZED (
        -- A holder that comes back meanwhile waits for this lock, so its renewal has the last word.
        SELECT lease_holder FROM holders WHERE pg_try_advisory_xact_lock(hashtext('ports.lease_holder'), lease_holder)
    ), unattended AS (
        SELECT workspace_id, id FROM agent_runs
        WHERE status = 'running' AND lease_holder = ANY (ARRAY(SELECT lease_holder FROM gone)) AND EXISTS (SELECT FROM gone)
        FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE agent_runs r
    SET lease_holder = NULL,
        lease_expires_at = least(r.lease_expires_at, clock_timestamp() + make_interval(secs => grace_seconds))
    FROM unattended WHERE r.workspace_id = unattended.workspace_id AND r.id = unattended.id
$$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE OR REPLACE FUNCTION rescue_runs(as_of timestamptz, at_most integer, lease_seconds float8) RETURNS SETOF uuid
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH lapsed AS (
        SELECT workspace_id, id FROM agent_runs
        WHERE status = 'running' AND lease_expires_at < least(as_of, now())
          -- No worker could renew while Postgres was down. Each gets one lease to come back with its results.
          AND pg_postmaster_start_time() < as_of - make_interval(secs => lease_seconds)
        LIMIT at_most FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE agent_runs r
    SET status = 'queued', epoch = r.epoch + 1, lease_expires_at = NULL, queued_at = clock_timestamp(),
        crashes = r.crashes + 1, bill_in_doubt = r.bill_in_doubt OR r.at_risk_usd IS DISTINCT FROM 0
    FROM lapsed WHERE r.workspace_id = lapsed.workspace_id AND r.id = lapsed.id
    RETURNING r.id
$$;
RESET ROLE;

CREATE FUNCTION take_runs(_wanted integer, _lease_seconds float8, _unreserved integer, _little integer, _held jsonb)
RETURNS TABLE (run agent_runs, stored_config text, capability_lock text[], waiting_calls text[]) LANGUAGE plpgsql AS $$
DECLARE
    claim record;
BEGIN
    FOR claim IN SELECT * FROM claim_runs(_wanted, _lease_seconds, _unreserved, _little, _held) LOOP
        PERFORM enter_workspace(claim.claimed_workspace);
        RETURN QUERY
        SELECT r, (SELECT c.config FROM agent_configs c WHERE c.hash = r.config_hash),
               CASE WHEN r.parent_run_id IS NULL THEN (SELECT a.capability_lock FROM agents a WHERE a.slug = r.agent)
                    ELSE meet_of_locks(r.ancestor_agents || r.agent) END,
               CASE WHEN r.has_waited THEN ARRAY(SELECT w.call_id FROM run_waits w WHERE w.run_id = r.id AND w.status = 'pending') END
        FROM agent_runs r WHERE r.id = claim.claimed_run;
    END LOOP;
END $$;

CREATE TYPE write_result AS (
    held boolean, cancel_requested boolean, intent_call_id text, capability_lock text[], has_mail boolean, must_wait text
);

CREATE FUNCTION record_writes(_workspace uuid, _writes jsonb) RETURNS TABLE (
    tag bigint, held boolean, cancel_requested boolean, intent_call_id text, capability_lock text[], has_mail boolean
) LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM enter_workspace(_workspace);
    RETURN QUERY
    WITH fenced AS (
        SELECT w.tag, w.run_id, w.lease_seconds, w.running_ms, w.at_risk_usd, w.prompt_hash, w.prompt, w.model,
               w.briefing, r.ctid AS place,
               CASE WHEN r.next_index = w.first_index THEN w.steps ELSE '[]' END AS steps
        FROM jsonb_to_recordset(_writes) w (
            tag bigint, run_id uuid, epoch integer, lease_seconds float8, running_ms bigint, first_index integer,
            steps jsonb, at_risk_usd numeric, prompt_hash text, prompt text, model text, briefing text
        ), LATERAL (
            SELECT ctid, next_index FROM agent_runs
            WHERE id = w.run_id AND epoch = w.epoch AND lease_expires_at IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED
        ) r
        -- A write that the worker gave up on can still arrive, behind its retry and later ones. It must undo none of them.
        WHERE r.next_index - w.first_index IN (0, jsonb_array_length(w.steps))
    ), moved AS (
        UPDATE agent_runs r
        SET next_index = r.next_index + added.steps,
            tokens_in = r.tokens_in + added.tokens_in,
            tokens_out = r.tokens_out + added.tokens_out,
            cost_usd = r.cost_usd + added.usd,
            estimated_usd = r.estimated_usd + added.estimated_usd,
            -- Each write has a later running_ms than the one before, so one that arrives behind it changes nothing here.
            at_risk_usd = CASE WHEN w.running_ms >= r.running_ms THEN w.at_risk_usd ELSE r.at_risk_usd END,
            cost_estimated = r.cost_estimated OR added.any_estimated,
            crashes = CASE WHEN added.any_completed_call THEN 0 ELSE r.crashes END,
            bill_in_doubt = r.bill_in_doubt AND added.steps = 0,
            intent_call_id = CASE WHEN r.intent_call_id = ANY (added.answered_calls) THEN NULL ELSE r.intent_call_id END,
            prompt_hash = coalesce(r.prompt_hash, w.prompt_hash),
            model = coalesce(w.model, r.model),
            briefing = coalesce(r.briefing, w.briefing),
            running_ms = greatest(r.running_ms, w.running_ms),
            lease_expires_at = clock_timestamp() + make_interval(secs => w.lease_seconds)
        FROM fenced w, LATERAL (
            SELECT count(*) AS steps, coalesce(sum(tokens_in), 0) AS tokens_in,
                   coalesce(sum(tokens_out), 0) AS tokens_out, coalesce(sum(cost_usd), 0) AS usd,
                   coalesce(sum(cost_usd) FILTER (WHERE cost_estimated), 0) AS estimated_usd,
                   bool_or(cost_estimated) IS TRUE AS any_estimated,
                   bool_or(kind IN ('tool_call', 'mcp_call') OR kind = 'model_call' AND status = 'ok') AS any_completed_call,
                   array_agg(call_id) FILTER (WHERE kind IN ('tool_call', 'mcp_call', 'retry')) AS answered_calls
            FROM jsonb_to_recordset(w.steps) s (
                kind text, status text, call_id text, tokens_in bigint, tokens_out bigint, cost_usd numeric,
                cost_estimated boolean)
        ) added
        -- A join by id may be planned as a scan of the workspace. A row that changed just before it was locked is not
        -- at this place in the statement's snapshot, and so is left out like a locked one.
        WHERE r.ctid = w.place
        RETURNING w.tag, w.run_id, w.steps, w.prompt_hash, w.prompt, r.agent, r.cancel_requested, r.intent_call_id,
                  r.has_mail, r.ancestor_agents
    ), logged AS (
        INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay, effects,
                               tokens_in, tokens_out, cost_usd, cost_estimated, latency_ms)
        SELECT moved.run_id, index, kind, name, call_id, status, input, output, replay, effects,
               tokens_in, tokens_out, cost_usd, cost_estimated, latency_ms
        FROM moved, jsonb_populate_recordset(NULL::run_steps, moved.steps)
        RETURNING run_id, index, kind, name, CASE WHEN kind = 'guardrail' THEN output::json ->> 'verdict' END AS verdict
    ), verdicts AS (
        INSERT INTO guardrail_verdicts (run_id, step_index, guardrail, verdict)
        SELECT run_id, index, name, verdict FROM logged WHERE kind = 'guardrail'
    ), frozen AS (
        -- In order, because an insert waits for another worker's uncommitted insert of the same prompt.
        INSERT INTO prompts (hash, prompt)
        SELECT DISTINCT ON (prompt_hash) prompt_hash, prompt FROM moved WHERE prompt IS NOT NULL ORDER BY prompt_hash
        ON CONFLICT DO NOTHING
    )
    SELECT m.tag, true, m.cancel_requested, m.intent_call_id,
           CASE WHEN m.ancestor_agents = '{}' THEN (SELECT a.capability_lock FROM agents a WHERE a.slug = m.agent)
                ELSE meet_of_locks(m.ancestor_agents || m.agent) END,
           -- The worker hands such a run back, and in a paused workspace none claims it again.
           m.has_mail OR (SELECT paused FROM workspaces)
    FROM moved m;
END $$;

CREATE FUNCTION record_progress(_write jsonb) RETURNS write_result LANGUAGE plpgsql AS $$
DECLARE
    workspace uuid := _write ->> 'workspace_id';
    result write_result;
BEGIN
    PERFORM enter_workspace(workspace);
    PERFORM FROM agent_runs WHERE id = (_write ->> 'run_id')::uuid FOR NO KEY UPDATE;
    SELECT held, cancel_requested, intent_call_id, capability_lock, has_mail, NULL INTO result
    FROM record_writes(workspace, jsonb_build_array(_write));
    result.held := FOUND;
    RETURN result;
END $$;

CREATE FUNCTION open_intent(_result write_result, _run uuid, _call jsonb, _harmless boolean) RETURNS write_result
LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested AND NOT _result.has_mail THEN
        _result.must_wait := start_effect(_run, _call, _harmless);
        IF _result.must_wait IS NULL THEN
            _result.intent_call_id := _call ->> 'call_id';
            UPDATE agent_runs SET intent_call_id = _result.intent_call_id WHERE id = _run;
        END IF;
    END IF;
    RETURN _result;
END $$;

CREATE FUNCTION requeue_run(_run uuid, _delay_ms bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE agent_runs
    SET status = 'queued', lease_expires_at = NULL, bill_in_doubt = false,
        queued_at = clock_timestamp() + _delay_ms * interval '1 ms'
    WHERE id = _run;
    PERFORM empty_inbox(_run);
END $$;

CREATE FUNCTION hand_back_run(_result write_result, _run uuid, _delay_ms bigint) RETURNS write_result
LANGUAGE plpgsql AS $$
BEGIN
    IF _result.held AND NOT _result.cancel_requested THEN
        PERFORM requeue_run(_run, _delay_ms);
        _result.held := false;
    END IF;
    RETURN _result;
END $$;

CREATE FUNCTION open_wait(_run agent_runs, _opening jsonb, _approver_scope text, _approval_ttl_ms bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    w run_waits := jsonb_populate_record(NULL::run_waits, _opening);
    is_effect boolean := _opening -> 'changes_something';
    ttl_ms bigint := coalesce((_opening ->> 'ttl_ms')::bigint, _approval_ttl_ms);
BEGIN
    IF w.kind = 'tool_result' AND is_effect THEN
        w.reason := start_effect(_run.id, _opening, false);
    END IF;
    IF w.reason IS NOT NULL THEN
        SELECT 'approval', _approver_scope, _approval_ttl_ms, NULL INTO w.kind, w.answer_scope, ttl_ms, w.context;
        IF is_effect OR w.reason <> 'review' THEN
            w.reason := CASE WHEN _run.restored_at IS NULL THEN w.reason ELSE 'outcome_unknown' END;
            PERFORM note_call(_run.id, _opening);
            PERFORM set_effect(_run.id, w.call_id, w.tool_name, w.input::jsonb,
                               CASE w.reason WHEN 'outcome_unknown' THEN 'in_doubt' ELSE 'waiting' END, NULL);
            w.repeated_keys := ARRAY(SELECT DISTINCT key FROM find_same_once_keys(_run.id, w.call_id));
        END IF;
    END IF;
    w.created_at := clock_timestamp();
    INSERT INTO run_waits (run_id, kind, call_id, tool_name, input, input_schema, reason, answer_scope, visible, context,
                           repeated_keys, created_at, expires_at)
    VALUES (_run.id, w.kind, w.call_id, w.tool_name, w.input, CASE w.kind WHEN 'approval' THEN w.input_schema END, w.reason,
            w.answer_scope, w.visible, w.context, w.repeated_keys, w.created_at,
            CASE WHEN w.kind <> 'child' THEN w.created_at + ttl_ms * interval '1 ms' END);
END $$;

CREATE FUNCTION suspend_run(_write jsonb, _openings jsonb, _approver_scope text, _approval_ttl_ms bigint)
RETURNS write_result LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    this_run uuid := _write ->> 'run_id';
    result write_result;
    run agent_runs;
BEGIN
    PERFORM enter_workspace((_write ->> 'workspace_id')::uuid);
    PERFORM lock_workspace();
    PERFORM lock_run(this_run);
    result := record_progress(_write);
    IF result.has_mail OR result.cancel_requested OR NOT result.held THEN
        RETURN hand_back_run(result, this_run, 0);
    END IF;
    PERFORM settle_run(this_run);
    SELECT * INTO run FROM agent_runs WHERE id = this_run;
    PERFORM open_wait(run, opening, _approver_scope, _approval_ttl_ms) FROM jsonb_array_elements(_openings) opening;
    UPDATE agent_runs
    SET status = 'suspended', lease_expires_at = NULL, intent_call_id = NULL, crashes = 0, bill_in_doubt = false,
        has_waited = true, shown_as = shown_while_waiting(this_run)
    WHERE id = this_run;
    PERFORM start_child(this_run, opening) FROM jsonb_array_elements(_openings) opening WHERE opening ->> 'kind' = 'child';
    PERFORM match_events(this_run);
    PERFORM start_next_turns(run.thread_id) WHERE run.thread_id IS NOT NULL;
    result.held := false;
    RETURN result;
END $$;

CREATE FUNCTION finish_runs(_writes jsonb) RETURNS TABLE (tag bigint, status text)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    workspace uuid := _writes -> 0 ->> 'workspace_id';
    written record;
    ending jsonb;
    endings jsonb := '[]';
BEGIN
    PERFORM enter_workspace(workspace);
    PERFORM lock_runs(_writes);
    FOR written IN
        SELECT * FROM record_writes(workspace, _writes) r
        JOIN jsonb_to_recordset(_writes) w (tag bigint, run_id uuid, ending jsonb, waiting boolean) USING (tag)
    LOOP
        ending := NULL;
        IF written.cancel_requested THEN
            ending := CASE WHEN NOT put_off_ending(written.run_id) THEN cancelled_ending(written.run_id) END;
        ELSIF written.has_mail THEN
            PERFORM requeue_run(written.run_id, 0);
        ELSIF written.waiting THEN
            ending := CASE WHEN NOT put_off_ending(written.run_id) THEN written.ending END;
        ELSE
            ending := written.ending;
        END IF;
        endings := endings || coalesce(ending, '[]');
        tag := written.tag;
        status := ending ->> 'status';
        RETURN NEXT;
    END LOOP;
    PERFORM end_runs(endings);
END $$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION expired_waits(per_workspace integer) RETURNS TABLE (workspace_id uuid, run_id uuid, id uuid)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH due AS MATERIALIZED (
        SELECT workspace_id, run_id, id, expires_at FROM run_waits
        WHERE status = 'pending' AND expires_at <= now() ORDER BY expires_at
    )
    SELECT workspace_id, run_id, id
    FROM (SELECT *, row_number() OVER (PARTITION BY workspace_id ORDER BY expires_at) AS place FROM due) ranked
    WHERE place <= per_workspace
$$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE FUNCTION workspaces_with_expired_files() RETURNS SETOF uuid
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT DISTINCT workspace_id FROM files WHERE expires_at <= now()
$$;
RESET ROLE;

CREATE FUNCTION append_step(_run uuid, _step jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH moved AS (UPDATE agent_runs SET next_index = next_index + 1 WHERE id = _run RETURNING next_index)
    INSERT INTO run_steps (run_id, index, kind, name, call_id, status, input, output, replay, effects,
                           latency_ms, tokens_in, tokens_out, cost_usd, cost_estimated)
    SELECT _run, next_index - 1, kind, name, call_id, status, input, output, replay, effects, 0, 0, 0, 0, false
    FROM moved, jsonb_populate_record(NULL::run_steps, _step);
END $$;

CREATE FUNCTION empty_inbox(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    arrived jsonb;
BEGIN
    UPDATE agent_runs SET has_mail = false WHERE id = _run AND has_mail;
    IF FOUND THEN
        FOR arrived IN
            WITH taken AS (DELETE FROM run_inbox WHERE run_id = _run RETURNING *) SELECT step FROM taken ORDER BY place
        LOOP
            PERFORM append_step(_run, arrived);
        END LOOP;
    END IF;
END $$;

CREATE FUNCTION shown_while_waiting(_run uuid) RETURNS text LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN CASE WHEN NOT EXISTS (SELECT FROM run_waits w WHERE run_id = _run AND status = 'pending' AND needs_somebody(w))
                 AND NOT has_suspended_child(_run) THEN 'running' END;
END $$;

CREATE FUNCTION deliver(_run uuid, _step jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    kept boolean;
BEGIN
    UPDATE agent_runs
    SET has_waited = true, has_mail = has_mail OR status = 'running' OR bill_in_doubt
    WHERE id = _run RETURNING has_mail INTO kept;
    UPDATE agent_runs SET status = 'queued', shown_as = NULL, queued_at = clock_timestamp()
    WHERE id = _run AND (status = 'suspended' AND shown_as IS DISTINCT FROM 'queued') IS TRUE;
    IF _step IS NULL THEN
        RETURN;
    ELSIF kept THEN
        INSERT INTO run_inbox (run_id, place, step) SELECT _run, count(*), _step FROM run_inbox WHERE run_id = _run;
    ELSE
        PERFORM append_step(_run, _step);
    END IF;
END $$;

CREATE FUNCTION is_lost(_wait run_waits) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN _wait.status <> 'answered' AND (_wait.claimed_at IS NOT NULL OR _wait.reason IS NOT DISTINCT FROM 'outcome_unknown');

CREATE FUNCTION closing_step(_wait run_waits, _answer text, _failed boolean) RETURNS jsonb LANGUAGE sql STABLE
RETURN jsonb_build_object(
    'kind', 'wait', 'name', _wait.tool_name, 'call_id', _wait.call_id, 'input', _answer,
    'status', CASE WHEN _wait.status = 'cancelled' THEN 'cancelled' WHEN _failed THEN 'error' ELSE 'ok' END,
    'output', jsonb_build_object('waitId', _wait.id, 'kind', _wait.kind, 'outcome', _wait.status,
                                 'lost', is_lost(_wait), 'answeredBy', _wait.decided_by)::text);

CREATE FUNCTION note_unanswered(_wait run_waits) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE run_effects SET state = CASE WHEN _wait.claimed_at IS NULL THEN 'asked' ELSE 'in_doubt' END
    WHERE run_id = _wait.run_id AND call_id = _wait.call_id
      AND (state = 'waiting' OR state = 'started' AND _wait.answer_scope = 'tools:serve') IS TRUE;
END $$;

CREATE FUNCTION close_wait(_wait uuid, _answer text, _failed boolean, _answer_hash bytea, _by text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    closed run_waits;
BEGIN
    UPDATE run_waits SET status = 'answered', answer_hash = _answer_hash, decided_by = _by, decided_at = clock_timestamp()
    WHERE id = _wait AND (status = 'pending') IS TRUE RETURNING * INTO closed;
    IF FOUND THEN
        PERFORM deliver(closed.run_id, closing_step(closed, _answer, _failed));
    END IF;
END $$;

CREATE FUNCTION answer_wait(
    _workspace uuid, _run uuid, _wait uuid, _answer text, _failed boolean, _answer_hash bytea, _by text
) RETURNS SETOF run_summaries LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_run(_run);
    PERFORM close_wait(_wait, _answer, _failed, _answer_hash, _by)
    FROM run_waits WHERE id = _wait AND (expires_at > clock_timestamp()) IS TRUE;
    RETURN QUERY SELECT * FROM run_summaries
    WHERE id = _run AND EXISTS (SELECT FROM run_waits WHERE id = _wait AND answer_hash = _answer_hash);
END $$;

CREATE FUNCTION decide_approval(_workspace uuid, _decision jsonb, _step jsonb) RETURNS SETOF run_summaries
LANGUAGE plpgsql AS $$
DECLARE
    d run_waits := jsonb_populate_record(NULL::run_waits, _decision);
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_run(d.run_id);
    UPDATE run_waits
    SET status = d.status, decided_by = d.decided_by, actor = d.actor, note = d.note, edited_input = d.edited_input,
        repeats = d.repeats, decided_at = clock_timestamp()
    WHERE id = d.id AND (status = 'pending' AND (expires_at <= clock_timestamp()) = (d.status = 'expired')) IS TRUE
    RETURNING tool_name INTO d.tool_name;
    IF FOUND THEN
        PERFORM audit(coalesce(d.decided_by, 'ports'), 'approval.decided', d.run_id::text, NULL, jsonb_build_object(
            'approvalId', d.id, 'toolName', d.tool_name, 'status', d.status, 'reviewer', d.actor,
            'edited', d.edited_input IS NOT NULL));
        PERFORM deliver(d.run_id, _step);
        RETURN QUERY SELECT * FROM run_summaries WHERE id = d.run_id;
    END IF;
END $$;

CREATE FUNCTION expire_wait(_run uuid, _wait uuid) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    closed run_waits;
BEGIN
    PERFORM lock_run(_run);
    UPDATE run_waits SET status = 'expired', decided_at = clock_timestamp()
    WHERE id = _wait AND (status = 'pending' AND kind <> 'approval' AND expires_at <= clock_timestamp()) IS TRUE
    RETURNING * INTO closed;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    PERFORM note_unanswered(closed), deliver(_run, closing_step(closed, NULL, closed.kind <> 'timer'));
    RETURN true;
END $$;

CREATE FUNCTION withdraw_waits(_run uuid, _for text) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    closed run_waits;
BEGIN
    FOR closed IN
        UPDATE run_waits w
        SET status = 'cancelled', decided_at = clock_timestamp(),
            -- It may have been claimed in the part of history that was lost.
            claimed_at = CASE WHEN _for = 'restore' AND answer_scope = 'tools:serve' THEN clock_timestamp() ELSE claimed_at END
        FROM (SELECT id, EXISTS (SELECT FROM run_effects e WHERE (e.run_id, e.call_id) = (_run, o.call_id)) AS is_effect
              FROM run_waits o WHERE run_id = _run AND status = 'pending' AND kind <> 'child') open
        WHERE w.id = open.id AND CASE _for
            WHEN 'message' THEN NOT is_lost(w) AND (is_effect OR answer_scope IS DISTINCT FROM 'tools:serve')
            WHEN 'cancel' THEN NOT (is_effect AND claimed_at IS NOT NULL)
            WHEN 'restore' THEN is_effect AND kind = 'tool_result'
            ELSE true END
        RETURNING w.*
    LOOP
        PERFORM note_unanswered(closed);
        IF _for <> 'cancel' AND (is_lost(closed) OR closed.kind = 'tool_result' AND closed.answer_scope <> 'tools:serve') THEN
            PERFORM deliver(_run, closing_step(closed, NULL, true));
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION match_events(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    asking record;
    event run_events;
BEGIN
    FOR asking IN
        SELECT id, input::json ->> 'name' AS name FROM run_waits
        WHERE run_id = _run AND status = 'pending' AND kind = 'event' ORDER BY created_at
    LOOP
        SELECT * INTO event FROM run_events WHERE run_id = _run AND name = asking.name AND data IS NOT NULL
        ORDER BY place LIMIT 1;
        CONTINUE WHEN NOT FOUND;
        PERFORM close_wait(asking.id, event.data, false, NULL, event.posted_by);
        UPDATE run_events SET data = NULL WHERE run_id = _run AND place = event.place;
    END LOOP;
END $$;

CREATE FUNCTION post_event(_workspace uuid, _event jsonb, _at_most integer) RETURNS SETOF run_summaries
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    event run_events := jsonb_populate_record(NULL::run_events, _event);
    run record;
    earlier record;
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM lock_run(event.run_id);
    SELECT status, finished_at INTO run FROM agent_runs WHERE id = event.run_id;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    SELECT count(*) AS events, bool_or(request_hash = event.request_hash) FILTER (
               WHERE idempotency_key = event.idempotency_key) AS same
    INTO earlier FROM run_events WHERE run_id = event.run_id;
    IF NOT earlier.same THEN
        PERFORM refuse('idempotency_key_reused', 'This idempotency key belongs to a different event of this run.');
    ELSIF earlier.same THEN
        NULL;
    ELSIF run.finished_at IS NOT NULL THEN
        PERFORM refuse('invalid_state', format('This run is %s, so nothing would read the event.', run.status));
    ELSIF earlier.events >= _at_most THEN
        PERFORM refuse('invalid_state', format('A run may be sent %s events.', _at_most));
    ELSE
        event.workspace_id := _workspace;
        event.place := earlier.events;
        INSERT INTO run_events VALUES (event.*);
        PERFORM match_events(event.run_id);
    END IF;
    RETURN QUERY SELECT * FROM run_summaries WHERE id = event.run_id;
END $$;

CREATE FUNCTION claim_waits(_workspace uuid, _agent text, _tools text[], _at_most integer, _max_bytes integer)
RETURNS SETOF wait_summaries LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    candidate record;
BEGIN
    PERFORM enter_workspace(_workspace);
    PERFORM find_live_agent(_agent);
    FOR candidate IN
        SELECT id, run_id, octet_length(input) + octet_length(context) AS bytes FROM run_waits w
        WHERE status = 'pending' AND answer_scope = 'tools:serve' AND claimed_at IS NULL
          AND (expires_at > clock_timestamp() AND (cardinality(_tools) = 0 OR tool_name = ANY (_tools))) IS TRUE
          AND (SELECT agent FROM agent_runs WHERE id = w.run_id) = _agent
        ORDER BY created_at LIMIT _at_most FOR UPDATE SKIP LOCKED
    LOOP
        UPDATE run_waits SET claimed_at = clock_timestamp(), expires_at = clock_timestamp() + (expires_at - created_at)
        WHERE id = candidate.id;
        RETURN QUERY SELECT * FROM wait_summaries WHERE id = candidate.id AND run_id = candidate.run_id;
        _max_bytes := _max_bytes - candidate.bytes;
        EXIT WHEN _max_bytes <= 0;
    END LOOP;
END $$;

CREATE FUNCTION thread_uuid(_agent text, _subject text, _thread text) RETURNS uuid LANGUAGE sql STABLE
RETURN left(encode(thread_key(_agent, _subject, _thread), 'hex'), 32)::uuid;

CREATE FUNCTION touch_thread(_run agent_runs) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO threads AS t (id, agent, subject, thread_id, updated_at, visible_at)
    VALUES (thread_uuid(_run.agent, _run.subject, _run.thread_id), _run.agent, _run.subject, _run.thread_id,
            _run.created_at, CASE WHEN _run.visible_to_subject THEN _run.created_at END)
    ON CONFLICT (id, workspace_id) DO UPDATE
    SET updated_at = excluded.updated_at, visible_at = coalesce(excluded.visible_at, t.visible_at);
END $$;

CREATE FUNCTION active_turns(_run agent_runs) RETURNS TABLE (id uuid, created_at timestamptz, under_way boolean)
LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT r.id, r.created_at, r.status <> 'suspended' OR r.shown_as IS NOT NULL FROM agent_runs r
    WHERE r.thread_id = _run.thread_id AND r.finished_at IS NULL
      AND (r.agent = _run.agent AND r.subject IS NOT DISTINCT FROM _run.subject
           AND (r.visible_to_subject OR NOT _run.visible_to_subject)) IS TRUE;
END $$;

CREATE FUNCTION lock_suspended_turns(_run agent_runs) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM agent_runs
    WHERE thread_id = _run.thread_id AND finished_at IS NULL
      AND (agent = _run.agent AND subject IS NOT DISTINCT FROM _run.subject AND status = 'suspended' AND shown_as IS NULL) IS TRUE
    FOR NO KEY UPDATE;
END $$;

CREATE FUNCTION live_turns(_run agent_runs) RETURNS SETOF uuid LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT turn.id FROM active_turns(_run) turn WHERE turn.under_way OR turn.id = (
        SELECT id FROM agent_runs
        WHERE thread_id = _run.thread_id
          AND (started_at IS NOT NULL AND agent = _run.agent AND subject IS NOT DISTINCT FROM _run.subject
               AND (visible_to_subject OR NOT _run.visible_to_subject)) IS TRUE
        ORDER BY created_at DESC LIMIT 1)
    ORDER BY turn.created_at DESC;
END $$;

CREATE FUNCTION drop_thread_if_empty(_id uuid, _wait boolean) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    thread threads;
BEGIN
    PERFORM FROM threads WHERE id = _id AND _wait FOR UPDATE;
    SELECT * INTO thread FROM threads WHERE id = _id FOR UPDATE SKIP LOCKED;
    DELETE FROM threads WHERE id = thread.id AND NOT EXISTS (
        SELECT FROM agent_runs
        WHERE thread_id = thread.thread_id AND (agent = thread.agent AND subject IS NOT DISTINCT FROM thread.subject) IS TRUE);
END $$;

CREATE FUNCTION is_too_long(_input text, _config_hash text) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (length(_input) > (SELECT (config::json #>> '{guardrails, input, maxCharacters}')::integer
                              FROM agent_configs WHERE hash = _config_hash)) IS TRUE;
END $$;

CREATE FUNCTION pin_turns(_run agent_runs) RETURNS jsonb LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        WITH latest AS MATERIALIZED (
            SELECT run_id, root_run_id, call_id, state, changed_at FROM run_effects
            WHERE thread_key = thread_key(_run.agent, _run.subject, _run.thread_id) AND state NOT IN ('asked', 'not_run')
            ORDER BY changed_at DESC LIMIT 200
        )
        SELECT jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
            'runId', r.id, 'steps', r.next_index, 'status', r.status, 'errorCode', r.error_code,
            'restoredAt', r.restored_at, 'briefed', CASE WHEN r.briefing IS NOT NULL THEN true END,
            'openCalls', (SELECT jsonb_object_agg(call_id, state) FROM run_effects
                          WHERE run_id = r.id AND state IN ('asked', 'waiting', 'started', 'in_doubt')),
            'delegated', CASE WHEN r.descendant_count > 0 THEN (
                SELECT jsonb_agg(jsonb_build_object('runId', run_id, 'callId', call_id, 'state', state) ORDER BY changed_at)
                FROM latest WHERE root_run_id = r.id) END
        )) ORDER BY r.created_at)
        FROM (
            (SELECT id FROM agent_runs
             WHERE thread_id = _run.thread_id AND agent = _run.agent AND subject IS NOT DISTINCT FROM _run.subject
               AND (visible_to_subject OR NOT _run.visible_to_subject) AND created_at < _run.created_at
             ORDER BY created_at DESC LIMIT 50)
            UNION
            SELECT coalesce(root_run_id, run_id) FROM latest
        ) chosen, LATERAL (SELECT * FROM agent_runs WHERE id = chosen.id LIMIT 1) r
        WHERE r.visible_to_subject OR NOT _run.visible_to_subject);
END $$;

CREATE FUNCTION start_next_turns(_thread text) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    held agent_runs;
BEGIN
    FOR held IN
        SELECT * FROM agent_runs WHERE thread_id = _thread AND finished_at IS NULL AND shown_as = 'queued'
        ORDER BY created_at
    LOOP
        PERFORM lock_suspended_turns(held);
        UPDATE agent_runs
        SET status = 'queued', shown_as = NULL, queued_at = clock_timestamp(), pinned_at = clock_timestamp(),
            pinned_turns = pin_turns(held)
        WHERE id = held.id
          AND NOT EXISTS (SELECT FROM active_turns(held) t WHERE t.under_way AND t.created_at < held.created_at);
    END LOOP;
END $$;

CREATE FUNCTION attach_files(_run uuid, _files text) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    file uuid;
BEGIN
    FOR file IN SELECT id FROM json_to_recordset(_files::json) f (id uuid) ORDER BY id LOOP
        UPDATE files SET expires_at = NULL WHERE id = file;
        IF NOT FOUND THEN
            PERFORM refuse('invalid_request', format('attachments: there is no file %s', file));
        END IF;
        INSERT INTO run_files (run_id, file_id) VALUES (_run, file) ON CONFLICT DO NOTHING;
    END LOOP;
END $$;

CREATE FUNCTION steer_run(_new agent_runs, _steering jsonb) RETURNS uuid LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    turn uuid := (SELECT live_turns(_new) LIMIT 1);
    run agent_runs;
BEGIN
    SELECT * INTO run FROM agent_runs WHERE id = turn AND (finished_at IS NULL AND NOT cancel_requested) IS TRUE
    FOR NO KEY UPDATE;
    IF NOT FOUND
       OR (run.visible_to_subject, run.metadata, run.tools, run.policy, run.agent_version) IS DISTINCT FROM
          (_new.visible_to_subject, _new.metadata, _new.tools, _new.policy, coalesce(_new.agent_version, run.agent_version))
       OR run.message_count >= (_steering -> 'max_messages')::integer
       OR run.message_characters + length(_new.input) > (_steering -> 'max_characters')::integer
       OR is_too_long(_new.input, run.config_hash)
       OR EXISTS (SELECT FROM run_waits WHERE run_id = run.id AND status = 'pending' AND reason = 'outcome_unknown')
       OR has_suspended_child(run.id)
       OR _new.attachments IS NOT NULL AND (
           SELECT count(*) > (_steering -> 'files_left')::integer OR sum(size) > (_steering -> 'bytes_left')::integer
                  OR bool_or(_new.attachments::jsonb @> jsonb_build_array(jsonb_build_object('id', file_id)))
           FROM run_files, LATERAL (SELECT size FROM files WHERE id = file_id LIMIT 1) f WHERE run_id = run.id)
    THEN
        RETURN NULL;
    END IF;
    UPDATE agent_runs SET message_count = message_count + 1, message_characters = message_characters + length(_new.input)
    WHERE id = run.id;
    PERFORM attach_files(run.id, _new.attachments);
    PERFORM withdraw_waits(run.id, 'message');
    PERFORM deliver(run.id, _steering -> 'step');
    INSERT INTO message_keys (idempotency_key, request_hash, run_id)
    SELECT _new.idempotency_key, _new.request_hash, run.id WHERE _new.idempotency_key IS NOT NULL;
    RETURN run.id;
END $$;

CREATE FUNCTION unread_messages(_run uuid) RETURNS SETOF run_steps LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM run_steps WHERE run_id = _run AND kind = 'message' AND NOT inherited AND index > (
        SELECT coalesce(max(index), -1) FROM run_steps
        WHERE run_id = _run AND CASE WHEN kind = 'model_call' AND status = 'ok'
                                     THEN output::json ->> 'purpose' IN ('turn', 'wrap_up') END)
    ORDER BY index;
END $$;

CREATE FUNCTION carry_over_messages(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    unread record;
    started record;
BEGIN
    SELECT string_agg(output::json ->> 'text', E'\n\n' ORDER BY index) AS input, (
        SELECT jsonb_agg(file)::text FROM unread_messages(_run), jsonb_array_elements(output::jsonb -> 'attachments') file
    ) AS attachments
    INTO unread FROM unread_messages(_run);
    IF unread.input IS NULL THEN
        RETURN;
    END IF;
    SELECT next.id, next.config_hash INTO started FROM agent_runs r, admit_run(to_jsonb(unread) || (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(r))
        WHERE key = ANY ('{workspace_id, agent, trigger, metadata, client_metadata, context, client_context,
                           subject, thread_id, visible_to_subject, started_by_token, deltas, tools, policy, restored_at,
                           created_by}')
    ) || jsonb_build_object('id', gen_random_uuid(), 'on_busy', 'enqueue', 'any_version', true,
                            'agent_version', CASE WHEN NOT r.visible_to_subject THEN r.agent_version END,
                            'step_ceiling', coalesce(r.step_ceiling, r.max_steps),
                            'cost_ceiling_usd', coalesce(r.wanted_usd, r.max_cost_usd))) next
    WHERE r.id = _run;
    PERFORM refuse('too_large', 'This takes the run back.') WHERE is_too_long(unread.input, started.config_hash);
    UPDATE agent_runs SET continued_in = started.id WHERE id = _run;
EXCEPTION WHEN SQLSTATE 'PT001' THEN
    NULL;
END $$;

CREATE FUNCTION carried_messages(_run uuid) RETURNS SETOF run_steps LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF (SELECT continued_in IS NOT NULL FROM agent_runs WHERE id = _run) THEN
        RETURN QUERY SELECT * FROM unread_messages(_run);
    END IF;
END $$;

CREATE FUNCTION active_children(_run uuid) RETURNS uuid[] LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(SELECT id FROM agent_runs WHERE parent_run_id = _run AND (finished_at IS NULL) IS TRUE ORDER BY created_at);
END $$;

CREATE FUNCTION has_suspended_child(_run uuid) RETURNS boolean LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM agent_runs WHERE parent_run_id = _run AND (status = 'suspended' AND shown_as IS NULL) IS TRUE);
END $$;

CREATE FUNCTION start_child(_parent uuid, _opening jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    max_depth constant integer := 4;
    max_runs constant integer := 100;
    asked jsonb := (_opening ->> 'input')::jsonb;
    parent agent_runs;
    child agent_runs;
    refusal text;
BEGIN
    SELECT * INTO parent FROM agent_runs WHERE id = _parent;
    child := jsonb_populate_record(NULL::agent_runs, column_defaults('agent_runs') || (_opening -> 'child') || jsonb_build_object(
        'agent', asked -> 'agent', 'input', asked -> 'input') || (
        SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(parent))
        WHERE key = ANY ('{workspace_id, subject, metadata, client_metadata, visible_to_subject, policy, restored_at,
                           step_ceiling, created_by}')));
    SELECT id, 'agent', false, parent.id, parent.ancestor_ids || parent.id, parent.ancestor_agents || parent.agent,
           coalesce(parent.family_id, parent.id), clock_timestamp(), clock_timestamp()
    INTO child.id, child.trigger, child.deltas, child.parent_run_id, child.ancestor_ids, child.ancestor_agents,
         child.family_id, child.created_at, child.queued_at
    FROM run_waits WHERE run_id = _parent AND call_id = _opening ->> 'call_id' AND status = 'pending';
    SELECT v.version, c.hash, least(c.max_steps, parent.step_ceiling), c.max_tokens, c.max_wall_clock_ms,
           least(c.max_cost_usd, child.max_cost_usd, parent.max_cost_usd - parent.delegated_usd - parent.cost_usd)
    INTO child.agent_version, child.config_hash, child.max_steps, child.max_tokens, child.max_wall_clock_ms,
         child.max_cost_usd
    FROM agents a JOIN agent_versions v ON (v.agent, v.version) = (a.slug, version_for(a, child))
    JOIN agent_configs c ON c.hash = v.config_hash WHERE a.slug = child.agent AND a.archived_at IS NULL;
    refusal := CASE
        WHEN NOT FOUND THEN format('the agent %s has been archived, or has no current version', child.agent)
        WHEN cardinality(child.ancestor_ids) > max_depth THEN format(
            'a tree of runs may be %s levels deep below its root, and this would be %s', max_depth,
            array_to_string(child.ancestor_agents || child.agent, ' > '))
        WHEN (SELECT descendant_count + 1 FROM agent_runs WHERE id = child.ancestor_ids[1]) >= max_runs
            THEN format('a tree may have %s runs', max_runs)
        WHEN child.max_cost_usd <= 0 THEN 'too little is left of the budget maxCostUsd'
    END;
    IF refusal IS NOT NULL THEN
        PERFORM close_wait(child.id, jsonb_build_object(
            'error', format('This call was not run: %s. Go on without it.', refusal))::text, true, NULL, NULL);
        RETURN;
    END IF;
    INSERT INTO agent_runs VALUES (child.*);
    UPDATE agent_runs SET delegated_usd = delegated_usd + child.max_cost_usd WHERE id = _parent;
    UPDATE agent_runs r SET descendant_count = r.descendant_count + 1
    FROM unnest(child.ancestor_ids) above, LATERAL (SELECT ctid FROM agent_runs WHERE id = above LIMIT 1) found
    WHERE r.ctid = found.ctid;
END $$;

CREATE FUNCTION return_to_parent(_child uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    child run_summaries;
BEGIN
    SELECT * INTO child FROM run_summaries WHERE id = _child;
    UPDATE agent_runs SET delegated_usd = delegated_usd - child.max_cost_usd + child.total_cost_usd
    WHERE id = child.parent_run_id;
    PERFORM close_wait(_child, json_build_object(
        'runId', _child, 'status', child.status, 'errorCode', child.error_code, 'error', child.error_message,
        'budgetExceeded', child.budget_exceeded, 'answer', child.answer, 'output', child.output::json,
        'citations', coalesce(child.citations, '[]')::json, 'effects', coalesce(child.effects, '[]')
    )::text, child.error_code IS NOT NULL, NULL, NULL);
END $$;

CREATE FUNCTION show_child_status() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    shown text;
    thread text;
BEGIN
    PERFORM FROM agent_runs WHERE id = NEW.parent_run_id FOR NO KEY UPDATE;
    shown := shown_while_waiting(NEW.parent_run_id);
    UPDATE agent_runs SET shown_as = shown
    WHERE id = NEW.parent_run_id AND (status = 'suspended' AND shown_as IS DISTINCT FROM shown) IS TRUE
    RETURNING thread_id INTO thread;
    PERFORM start_next_turns(thread) WHERE thread IS NOT NULL;
    RETURN NULL;
END $$;

CREATE TRIGGER child_status_changed AFTER UPDATE OF status, shown_as ON agent_runs
FOR EACH ROW WHEN (NEW.parent_run_id IS NOT NULL AND (OLD.status = 'suspended' AND OLD.shown_as IS NULL)
                                                  <> (NEW.status = 'suspended' AND NEW.shown_as IS NULL))
EXECUTE FUNCTION show_child_status();

CREATE FUNCTION announce(_type text, _run uuid, _subject text, _body text, _snapshot text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    happened_at timestamptz := clock_timestamp();
BEGIN
    WITH queued AS (
        INSERT INTO tasks (queue, lane, payload, subject, due_at)
        SELECT 'webhooks', id, '{}', _subject, now() FROM webhooks WHERE _type = ANY (events)
        RETURNING id, lane
    ), event AS (
        INSERT INTO webhook_events (run_id, subject, body, snapshot, created_at)
        SELECT _run, _subject, _body, _snapshot, happened_at WHERE EXISTS (SELECT FROM queued)
        RETURNING id
    )
    INSERT INTO webhook_deliveries (id, event_id, webhook_id, type, run_id, created_at)
    SELECT queued.id, event.id, lane::uuid, _type, _run, happened_at FROM queued, event;
END $$;

SET LOCAL ROLE ports_system;
CREATE FUNCTION prune_webhook_events(at_most integer) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH pruned AS (
        DELETE FROM webhook_events WHERE (workspace_id, id) IN (
            SELECT workspace_id, id FROM webhook_events e
            WHERE created_at < now() - interval '7 days'
              AND NOT EXISTS (SELECT FROM webhook_deliveries WHERE event_id = e.id AND workspace_id = e.workspace_id)
            LIMIT at_most FOR UPDATE SKIP LOCKED
        ) RETURNING id
    )
    SELECT count(*) FROM pruned
$$;
RESET ROLE;

CREATE OR REPLACE FUNCTION announce_run_event() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    run run_summaries;
    approval approval_summaries;
BEGIN
    -- All that a workspace without such a webhook pays.
    PERFORM FROM webhooks WHERE TG_ARGV[0] = ANY (events) LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF TG_TABLE_NAME = 'agent_runs' THEN
        SELECT * INTO run FROM run_summaries WHERE id = NEW.id;
    ELSE
        -- A descendant's wait is an event of its root.
        SELECT * INTO run FROM run_summaries
        WHERE id = (SELECT coalesce(ancestor_ids[1], id) FROM agent_runs WHERE id = NEW.run_id);
    END IF;
    -- A receiver may act on an answer, and an eval has no effects.
    IF NOT FOUND OR run.policy = 'eval' THEN
        RETURN NULL;
    END IF;
    IF TG_ARGV[0] = 'approval.decided' THEN
        SELECT * INTO approval FROM approval_summaries WHERE id = NEW.id AND run_id = NEW.run_id;
        -- Only a message, or the end of a descendant, withdraws an approval without another event to tell of it.
        IF approval.status = 'cancelled' AND (
            run.message_count = 0 AND run.id = NEW.run_id OR run.cancel_requested OR run.finished_at IS NOT NULL
        ) THEN
            RETURN NULL;
        END IF;
    ELSIF TG_ARGV[0] = 'run.suspended' THEN
        -- Each of a run's approvals has an event of its own.
        run.pending_approval := (SELECT to_json(a) FROM approval_summaries a WHERE id = NEW.id AND run_id = NEW.run_id);
    ELSIF TG_ARGV[0] = 'run.waiting' THEN
        -- The other waits that open together share one, unless kept events have closed them all.
        IF NEW.id IS DISTINCT FROM (
            SELECT id FROM run_waits w WHERE run_id = NEW.run_id AND status = 'pending' AND kind <> 'approval' AND needs_somebody(w)
            ORDER BY created_at DESC LIMIT 1
        ) THEN
            RETURN NULL;
        END IF;
    END IF;
    run := jsonb_populate_record(run, '{"pinned_turns": null, "history": null, "tools": null, "briefing": null}');
    PERFORM announce(TG_ARGV[0], run.id, run.subject, NULL,
                     json_build_object('run', run, 'approval', CASE WHEN approval.id IS NOT NULL THEN approval END)::text);
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER run_ended AFTER UPDATE OF finished_at ON agent_runs INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL AND NEW.parent_run_id IS NULL)
EXECUTE FUNCTION announce_run_event('run.ended');

CREATE CONSTRAINT TRIGGER run_suspended AFTER INSERT ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind = 'approval') EXECUTE FUNCTION announce_run_event('run.suspended');

CREATE CONSTRAINT TRIGGER run_waiting AFTER INSERT ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind IN ('question', 'tool_result', 'event')) EXECUTE FUNCTION announce_run_event('run.waiting');

CREATE CONSTRAINT TRIGGER approval_decided AFTER UPDATE OF status ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind = 'approval' AND OLD.status = 'pending' AND NEW.status <> 'pending')
EXECUTE FUNCTION announce_run_event('approval.decided');

CREATE FUNCTION case_verdicts(_eval uuid, _first integer, _last integer)
RETURNS TABLE (place integer, version integer, compared boolean, change text)
LANGUAGE sql STABLE AS $$
    SELECT place, version, passed IS NOT NULL AND baseline IS NOT NULL,
           CASE WHEN baseline AND NOT passed THEN 'regressed' WHEN passed AND NOT baseline THEN 'improved' END
    FROM (
        SELECT *, bool_or(passed) FILTER (WHERE version = (SELECT versions[1] FROM evals WHERE id = _eval))
                      OVER (PARTITION BY place) AS baseline
        FROM (
            SELECT place, version, CASE WHEN 2 * count(*) FILTER (WHERE status = 'passed') > count(*) THEN true
                                        WHEN 2 * count(*) FILTER (WHERE status = 'failed') >= count(*) THEN false END AS passed
            FROM eval_results WHERE eval_id = _eval AND place BETWEEN _first AND _last GROUP BY place, version
        ) verdicts
    ) beside_baseline
$$;

CREATE FUNCTION detach_result(_run uuid) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    UPDATE eval_results
    SET run_id = NULL, checks = NULL, status = CASE WHEN status IN ('running', 'grading') THEN 'error' ELSE status END,
        error = CASE WHEN status IN ('running', 'grading', 'error') THEN 'Its run has been deleted.' END
    WHERE run_id = _run AND (SELECT finished_at FROM agent_runs WHERE id = _run) IS NOT NULL;
END $$;

CREATE FUNCTION search_language() RETURNS text LANGUAGE sql STABLE
RETURN coalesce((SELECT language FROM search_indexes), 'english');

CREATE FUNCTION without_accents(word text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(replace(translate(
    normalize(regexp_replace(normalize(word, NFD), '(?<=[a-z\u03b1-\u03c9])[\u0300-\u036f]+', '', 'g'), NFC),
    'øłđıё', 'oldiе'), 'æ', 'ae'), 'œ', 'oe');

CREATE FUNCTION with_accents(language text, word text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN strpos(word, '/') > 0 THEN split_part(word, '/', 2)
    WHEN language = 'spanish' THEN regexp_replace(regexp_replace(word, 'cion$', 'ción'), 'logia(s?)$', 'logía\1')
    WHEN language = 'portuguese' THEN
        regexp_replace(regexp_replace(regexp_replace(word, 'cao$', 'ção'), 'coes$', 'ções'), 'encia(s?)$', 'ência\1')
    WHEN language = 'french' THEN regexp_replace(regexp_replace(word, 'ite(s?)$', 'ité\1'), 'ee(s?)$', 'ée\1')
    WHEN language = 'italian' THEN regexp_replace(word, 'ita$', 'ità')
    ELSE word END;

CREATE FUNCTION terms_of(language text, dictionary regdictionary, word text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(ARRAY[
    stem(dictionary, split_part(word, '/', 1)),
    CASE WHEN with_accents(language, word) <> word THEN
        nullif(without_accents(stem(dictionary, with_accents(language, word))), stem(dictionary, split_part(word, '/', 1)))
    END
], NULL);

CREATE FUNCTION count_terms(language text, dictionary regdictionary, words text)
RETURNS TABLE (term text, occurrences bigint, length bigint) LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT t.term COLLATE "C", sum(w.n)::bigint, sum(w.n * (t.number = 1)::integer)::bigint
    FROM (SELECT word COLLATE "C", count(*) AS n FROM string_to_table(words, ' ') word GROUP BY 1) w,
    unnest(terms_of(language, dictionary, w.word)) WITH ORDINALITY AS t (term, number)
    WHERE t.term <> '' GROUP BY 1
$$;

CREATE FUNCTION query_terms(languages text[], words text[]) RETURNS TABLE (term text, word_number bigint)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT t.term COLLATE "C", min(w.number)
    FROM unnest(languages) language, dictionary_of(language) dictionary, unnest(words) WITH ORDINALITY AS w (word, number),
    unnest(terms_of(language, dictionary, w.word)) AS t (term)
    WHERE t.term <> '' AND stem(dictionary, with_accents(language, w.word)) IS NOT NULL GROUP BY 1
$$;

CREATE FUNCTION note_terms(language text, words text) RETURNS tsvector LANGUAGE sql STABLE PARALLEL SAFE
RETURN array_to_tsvector(ARRAY(
    SELECT term FROM dictionary_of(language) dictionary, count_terms(language, dictionary, words)));

CREATE FUNCTION gist_of(note text) RETURNS bytea LANGUAGE sql STABLE PARALLEL SAFE
RETURN sha256(convert_to(rtrim(lower(note), '.!。'), 'UTF8'));

CREATE FUNCTION owners_for(subject text) RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN array_remove(ARRAY['', nullif(subject, '')], NULL);

CREATE FUNCTION in_reach(path text, owner text, prefixes text[], subject text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN in_scope(path, prefixes) AND owner = ANY (owners_for(subject));

CREATE VIEW current_documents WITH (security_invoker) AS
SELECT d.id, d.key, d.path, d.owner, nullif(d.owner, '') AS subject, d.revision, d.authority, d.lifecycle, d.created_at,
       r.title, r.source, r.format, r.sha256, r.characters, r.chunk_count, r.created_at AS updated_at,
       r.reader, r.warnings
FROM documents d, LATERAL (
    SELECT * FROM document_revisions WHERE doc_id = d.id AND revision = d.revision LIMIT 1
) r;
GRANT SELECT ON current_documents TO ports_service;

CREATE FUNCTION unindex_document(document bigint, its_owner text) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    gone record;
    remaining integer;
BEGIN
    DELETE FROM postings WHERE ctid = ANY (ARRAY(
        SELECT p.ctid FROM indexed_chunks c, unnest(c.terms, c.occurrences) AS t (term, occurrences), LATERAL (
            SELECT ctid FROM postings
            WHERE term = t.term AND occurrences = t.occurrences AND doc_key = document AND place = c.place LIMIT 1
        ) p
        WHERE c.doc_key = document
    ));
    FOR gone IN
        SELECT term, count(*) AS chunks FROM indexed_chunks, unnest(terms) term WHERE doc_key = document GROUP BY term
    LOOP
        UPDATE search_terms SET chunk_count = chunk_count - gone.chunks WHERE term = gone.term
        RETURNING chunk_count INTO remaining;
        IF remaining = 0 THEN
            DELETE FROM search_terms WHERE term = gone.term;
        END IF;
    END LOOP;
    WITH removed AS (DELETE FROM indexed_chunks WHERE doc_key = document RETURNING length)
    UPDATE index_parts SET chunk_count = chunk_count - (SELECT count(*) FROM removed),
                           total_length = total_length - (SELECT coalesce(sum(length), 0) FROM removed)
    WHERE owner = its_owner;
    DELETE FROM index_parts WHERE owner = its_owner AND chunk_count = 0;
END $$;

CREATE FUNCTION index_document(
    document bigint, its_owner text, chunk_ids uuid[], chunk_words text[], chunk_search_words text[]
) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    language text := search_language();
    dictionary regdictionary := dictionary_of(language);
    its_suffix text;
BEGIN
    IF EXISTS (SELECT FROM indexed_chunks WHERE doc_key = document) THEN
        PERFORM unindex_document(document, its_owner);
    END IF;
    -- No key is used twice, so that of an owner's first document serves to tell their terms apart.
    INSERT INTO index_parts (owner, suffix) VALUES (its_owner, CASE its_owner WHEN '' THEN '' ELSE ' ' || document END)
    ON CONFLICT DO NOTHING;
    SELECT suffix INTO its_suffix FROM index_parts WHERE owner = its_owner;
    WITH added AS (
        INSERT INTO indexed_chunks (doc_key, place, chunk_id, words, terms, occurrences, length)
        SELECT document, c.number - 1, c.id, c.words, t.*
        FROM unnest(chunk_ids, chunk_words, chunk_search_words) WITH ORDINALITY AS c (id, words, search_words, number),
        LATERAL (
            SELECT coalesce(array_agg(term || its_suffix), '{}'), coalesce(array_agg(occurrences), '{}'),
                   coalesce(sum(length), 0)
            FROM count_terms(language, dictionary, c.search_words)
        ) t
        RETURNING place, terms, occurrences, length
    ), posted AS (
        INSERT INTO postings (doc_key, place, term, occurrences, length)
        SELECT document, place, t.term, t.occurrences, least(length, 32767)
        FROM added, unnest(terms, added.occurrences) AS t (term, occurrences) ORDER BY t.term
        RETURNING term
    ), counted AS (
        INSERT INTO search_terms AS known (term, chunk_count) SELECT term, count(*) FROM posted GROUP BY term
        ON CONFLICT (workspace_id, term) DO UPDATE SET chunk_count = known.chunk_count + excluded.chunk_count
    )
    UPDATE index_parts SET chunk_count = chunk_count + (SELECT count(*) FROM added),
                           total_length = total_length + (SELECT coalesce(sum(length), 0) FROM added)
    WHERE owner = its_owner;
END $$;

CREATE FUNCTION documents_under(prefixes text[], subject text) RETURNS SETOF bigint LANGUAGE sql STABLE AS $$
    SELECT d.key FROM unnest(owners_for(subject)) each_owner, unnest(prefixes) prefix, LATERAL (
        SELECT key FROM documents WHERE owner = each_owner AND path >= prefix AND path < prefix || chr(1114111) OFFSET 0
    ) d
$$;

CREATE FUNCTION parts_for(subject text) RETURNS SETOF index_parts LANGUAGE sql STABLE AS $$
    SELECT p.* FROM unnest(owners_for(subject)) each_owner,
    LATERAL (SELECT * FROM index_parts WHERE owner = each_owner LIMIT 1) p
$$;

CREATE TYPE passage AS (
    doc_id uuid, chunk_id uuid, path text, title text, heading text, text text, authority text, lifecycle text,
    source text, page integer
);

CREATE FUNCTION passage_of(chunk uuid, prefixes text[], subject text) RETURNS SETOF passage LANGUAGE sql STABLE AS $$
    SELECT c.doc_id, c.id, d.path, r.title, c.heading, c.text, d.authority, d.lifecycle, r.source, c.page
    FROM chunks c,
    LATERAL (SELECT * FROM documents WHERE id = c.doc_id AND in_reach(path, owner, prefixes, subject) LIMIT 1) d,
    LATERAL (SELECT * FROM document_revisions WHERE doc_id = c.doc_id AND revision = c.revision LIMIT 1) r
    WHERE c.id = chunk LIMIT 1
$$;

CREATE FUNCTION weight_of(chunk uuid) RETURNS float8 LANGUAGE plpgsql STABLE SET enable_seqscan = off AS $$
BEGIN
    RETURN (
        SELECT CASE lifecycle WHEN 'deprecated' THEN 0.5 ELSE 1 END FROM documents
        WHERE id = (SELECT doc_id FROM chunks WHERE id = chunk)
    );
END $$;

CREATE FUNCTION search_chunks(
    workspace uuid, query_words text[], prefixes text[], subject text, at_most integer, budget integer,
    shortlist integer
) RETURNS TABLE (hit passage, score float8) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET work_mem = '16MB'
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    chunk_total bigint;
    mean_length float8;
BEGIN
    PERFORM enter_workspace(workspace);
    SELECT sum(chunk_count), sum(total_length)::float8 / sum(chunk_count) INTO chunk_total, mean_length
    FROM parts_for(subject);
    IF coalesce(mean_length, 0) = 0 THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH known AS (
        SELECT t.term, asked.word_number, t.chunk_count,
               sum(t.chunk_count) OVER (ORDER BY t.chunk_count, t.term) <= budget AS whole,
               ln((greatest(chunk_total, sum(t.chunk_count) OVER stem) + 1)
                  / (sum(t.chunk_count) OVER stem + 0.5::float8)) AS rarity
        FROM search_indexes i, query_terms(i.language || i.earlier_languages, query_words) asked, parts_for(subject) part,
        LATERAL (SELECT * FROM search_terms WHERE term = asked.term || part.suffix LIMIT 1) t
        WINDOW stem AS (PARTITION BY asked.term)
    ), wanted AS MATERIALIZED (
        SELECT term, word_number, rarity, CASE WHEN NOT whole THEN greatest(
            shortlist,
            (budget - coalesce(sum(chunk_count) FILTER (WHERE whole) OVER (), 0))
                * rarity / (1 + sum(rarity) FILTER (WHERE NOT whole) OVER ())
        )::integer END AS quota
        FROM known
    ), shortlisted AS (
        SELECT p.doc_key, p.place
        FROM wanted w, LATERAL (
            SELECT doc_key, place, occurrences, length FROM postings
            WHERE term = w.term
              AND (cardinality(prefixes) = 0 OR doc_key IN (SELECT * FROM documents_under(prefixes, subject)))
            ORDER BY occurrences DESC, doc_key DESC, place DESC LIMIT w.quota
        ) p
        GROUP BY p.doc_key, p.place
        ORDER BY sum(bm25(w.rarity, p.occurrences, p.length, mean_length)) DESC, p.doc_key, p.place LIMIT shortlist
    ), best AS (
        SELECT c.chunk_id, s.doc_key, s.place, weight_of(c.chunk_id) * (
            SELECT sum(best_term) FROM (
                SELECT max(bm25(w.rarity, c.occurrences[array_position(c.terms, w.term)], c.length, mean_length))
                FROM wanted w GROUP BY w.word_number
            ) each_word (best_term)
        ) AS exact
        FROM shortlisted s, LATERAL (
            SELECT chunk_id, terms, occurrences, length FROM indexed_chunks
            WHERE doc_key = s.doc_key AND place = s.place LIMIT 1
        ) c
        ORDER BY exact DESC, s.doc_key, s.place LIMIT at_most
    )
    SELECT p::passage, b.exact FROM best b, passage_of(b.chunk_id, prefixes, subject) p
    ORDER BY b.exact DESC, b.doc_key, b.place;
END $$;

CREATE FUNCTION find_phrase(phrase text, prefixes text[], subject text, at_most integer, budget integer)
RETURNS SETOF passage LANGUAGE plpgsql STABLE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH rarest AS (
        SELECT DISTINCT ON (each_language, part.suffix) asked.term
        FROM search_indexes i, unnest(i.language || i.earlier_languages) each_language, parts_for(subject) part,
        LATERAL (
            SELECT stem(dictionary_of(each_language), word) || part.suffix COLLATE "C" AS term
            FROM string_to_table(phrase, ' ') word
        ) asked
        WHERE asked.term IS NOT NULL
        ORDER BY each_language, part.suffix, (SELECT chunk_count FROM search_terms WHERE term = asked.term) NULLS FIRST
    ), mentions AS (
        SELECT c.chunk_id
        FROM (SELECT DISTINCT term FROM rarest) r, LATERAL (
            SELECT doc_key, place FROM postings
            WHERE term = r.term
              AND (cardinality(prefixes) = 0 OR doc_key IN (SELECT * FROM documents_under(prefixes, subject)))
            ORDER BY occurrences DESC, doc_key DESC, place DESC LIMIT budget
        ) p, LATERAL (SELECT chunk_id, words FROM indexed_chunks WHERE doc_key = p.doc_key AND place = p.place LIMIT 1) c
        WHERE strpos(' ' || c.words || ' ', ' ' || phrase || ' ') > 0 LIMIT at_most
    )
    SELECT p.* FROM mentions m, passage_of(m.chunk_id, prefixes, subject) p;
END $$;

CREATE FUNCTION read_chunks(workspace uuid, requests jsonb)
RETURNS TABLE (tag bigint, hit passage, revision integer, place integer, chunk_count integer)
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM enter_workspace(workspace);
    RETURN QUERY
    SELECT q.tag, (d.id, c.id, d.path, r.title, c.heading, c.text, d.authority, d.lifecycle, r.source, c.page)::passage,
           r.revision, c.place, r.chunk_count
    FROM jsonb_to_recordset(requests) q (
        tag bigint, doc_id uuid, prefixes text[], subject text, revision integer, place integer,
        max_chunks integer, max_characters integer
    ),
    LATERAL (SELECT * FROM documents WHERE id = q.doc_id AND in_reach(path, owner, q.prefixes, q.subject) LIMIT 1) d,
    LATERAL (
        SELECT * FROM document_revisions v
        WHERE v.doc_id = d.id AND v.revision = coalesce(q.revision, d.revision) LIMIT 1
    ) r,
    LATERAL (
        SELECT k.*, sum(length(k.text)) OVER (ORDER BY k.place) - length(k.text) AS characters_before FROM chunks k
        WHERE k.doc_id = d.id AND k.revision = r.revision AND k.place >= q.place ORDER BY k.place LIMIT q.max_chunks
    ) c
    WHERE c.characters_before < q.max_characters
    ORDER BY c.place;
END $$;

CREATE FUNCTION note_revision_to_embed() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    INSERT INTO vector_indexes AS i (workspace_id, due_at) VALUES (NEW.workspace_id, now())
    ON CONFLICT (workspace_id) DO UPDATE SET due_at = excluded.due_at WHERE i.due_at IS NULL;
    DELETE FROM embedded_documents WHERE doc_id = NEW.doc_id AND workspace_id = NEW.workspace_id;
    INSERT INTO embedded_documents (workspace_id, doc_id, doc_key, revision, chunk_count)
    SELECT workspace_id, id, key, NEW.revision, NEW.chunk_count FROM documents
    WHERE id = NEW.doc_id AND workspace_id = NEW.workspace_id;
    RETURN NULL;
END $$;

CREATE CONSTRAINT TRIGGER revision_to_embed AFTER INSERT ON document_revisions INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION note_revision_to_embed();

SET LOCAL ROLE ports_system;
CREATE FUNCTION adopt_embedding_model(_model bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE vector_indexes SET model = _model, due_at = now(), epoch = epoch + 1
    WHERE workspace_id IN (SELECT workspace_id FROM vector_indexes WHERE model <> _model FOR NO KEY UPDATE SKIP LOCKED)
$$;
RESET ROLE;

SET LOCAL ROLE ports_system;
CREATE FUNCTION claim_embedding(_model bigint, _lease interval) RETURNS TABLE (workspace_id uuid, epoch integer)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    UPDATE vector_indexes SET model = _model, due_at = now() + _lease, epoch = epoch + 1
    WHERE workspace_id = (
        SELECT workspace_id FROM vector_indexes WHERE due_at <= now() AND coalesce(model, _model) = _model
        ORDER BY due_at LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING workspace_id, epoch
$$;
RESET ROLE;

CREATE FUNCTION documents_to_embed(_model bigint, at_most integer)
RETURNS TABLE (doc_id uuid, doc_key bigint, revision integer, first_place integer, chunk_count integer)
LANGUAGE sql STABLE AS $$
    SELECT doc_id, doc_key, revision, CASE model WHEN _model THEN embedded ELSE 0 END, chunk_count FROM (
        (SELECT * FROM embedded_documents WHERE finished_with < _model ORDER BY finished_with, doc_key LIMIT at_most)
        UNION ALL
        (SELECT * FROM embedded_documents WHERE finished_with > _model ORDER BY finished_with, doc_key LIMIT at_most)
    ) unfinished
$$;

CREATE FUNCTION signatures_in_reach(_model bigint, prefixes text[], subject text)
RETURNS TABLE (doc_key bigint, place integer, signature bit) LANGUAGE sql STABLE AS $$
    SELECT v.* FROM unnest(owners_for(subject)) each_owner, LATERAL (
        SELECT doc_key, place, signature FROM chunk_vectors WHERE owner = each_owner AND model = _model OFFSET 0
    ) v
    WHERE cardinality(prefixes) = 0
    UNION ALL
    SELECT v.doc_key, v.place, v.signature FROM (SELECT DISTINCT * FROM documents_under(prefixes, subject)) d (key),
    LATERAL (SELECT * FROM chunk_vectors WHERE doc_key = d.key OFFSET 0) v
    WHERE v.model = _model
$$;

CREATE FUNCTION pgvector_schema() RETURNS regnamespace LANGUAGE sql STABLE AS $$
    SELECT extnamespace::regnamespace FROM pg_extension
    WHERE extname = 'vector' AND string_to_array(extversion, '.')::integer[] >= '{0,8}'
      AND has_schema_privilege('ports_service', extnamespace, 'USAGE')
$$;

CREATE PROCEDURE index_signatures() LANGUAGE plpgsql SET maintenance_work_mem = '256MB'
SET max_parallel_maintenance_workers = 0 AS $$
BEGIN
    IF pgvector_schema() IS NOT NULL AND to_regclass('chunk_vectors_nearest') IS NULL THEN
        EXECUTE format(
            'CREATE INDEX chunk_vectors_nearest ON chunk_vectors
             USING hnsw (((signature || uuid_hash(chunk_id)::bit(32))::bit(1056)) %s.bit_hamming_ops)',
            pgvector_schema());
    END IF;
END $$;
REVOKE EXECUTE ON PROCEDURE index_signatures FROM ports_service, ports_system;

CREATE FUNCTION nearest_by_index(_model bigint, _signature bit, prefixes text[], subject text, at_most integer)
RETURNS TABLE (doc_key bigint, place integer) LANGUAGE plpgsql SET enable_sort = off SET search_path = public AS $$
BEGIN
    PERFORM set_config('search_path', 'public, ' || pgvector_schema(), true),
            set_config('hnsw.ef_search', at_most::text, true), set_config('hnsw.iterative_scan', 'relaxed_order', true);
    RETURN QUERY
    SELECT v.doc_key, v.place FROM chunk_vectors v
    WHERE v.model = _model AND v.owner = ANY (owners_for(subject))
      AND (cardinality(prefixes) = 0 OR v.doc_key IN (SELECT * FROM documents_under(prefixes, subject)))
    ORDER BY (v.signature || uuid_hash(v.chunk_id)::bit(32))::bit(1056) <~> (_signature || 0::bit(32))::bit(1056)
    LIMIT at_most;
    PERFORM set_config('search_path', 'public', true);
END $$;

CREATE FUNCTION nearest_chunks(
    workspace uuid, _model bigint, _signature bit, prefixes text[], subject text, at_most integer, scan_limit integer,
    also uuid[]
) RETURNS TABLE (hit passage, vector bytea) LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    keys bigint[];
    places integer[];
BEGIN
    PERFORM enter_workspace(workspace);
    IF to_regclass('chunk_vectors_nearest') IS NOT NULL
       AND EXISTS (SELECT FROM (SELECT FROM signatures_in_reach(_model, prefixes, subject) OFFSET scan_limit) more) THEN
        SELECT array_agg(doc_key), array_agg(place) INTO keys, places
        FROM nearest_by_index(_model, _signature, prefixes, subject, at_most);
    END IF;
    IF coalesce(cardinality(keys), 0) < at_most THEN
        SELECT array_agg(doc_key), array_agg(place) INTO keys, places FROM (
            SELECT doc_key, place FROM signatures_in_reach(_model, prefixes, subject)
            ORDER BY bit_count(signature # _signature), doc_key, place LIMIT at_most
        ) nearest;
    END IF;
    RETURN QUERY
    SELECT p::passage, v.vector
    FROM (
        SELECT * FROM unnest(keys, places)
        UNION
        SELECT d.key, c.place FROM unnest(also) wanted, LATERAL (SELECT * FROM chunks WHERE id = wanted LIMIT 1) c,
        LATERAL (SELECT key FROM documents WHERE id = c.doc_id LIMIT 1) d
    ) found (doc_key, place),
    LATERAL (SELECT * FROM chunk_vectors WHERE doc_key = found.doc_key AND place = found.place LIMIT 1) v,
    passage_of(v.chunk_id, prefixes, subject) p
    WHERE v.model = _model ORDER BY found.doc_key, found.place;
END $$;

CREATE FUNCTION embedding_models_of(workspace uuid) RETURNS TABLE (language text, model bigint, slot text)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM enter_workspace(workspace);
    RETURN QUERY SELECT l, m.model, m.slot FROM search_language() l LEFT JOIN embedding_models m ON true ORDER BY 2;
END $$;
