-- Triggers write each webhook event in the transaction that causes it, whichever path that took.

CREATE FUNCTION rfc3339(moment timestamptz) RETURNS text LANGUAGE sql STABLE
RETURN replace(to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), '.000000', '');

-- Stores the event once, and queues one delivery for each webhook that wants this type of event.
CREATE FUNCTION announce(_type text, _run uuid, _subject text, _data json) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    happened_at timestamptz := clock_timestamp();
BEGIN
    WITH queued AS (
        INSERT INTO tasks (queue, lane, payload, subject, due_at)
        SELECT 'webhooks', id, '{}', _subject, now() FROM webhooks WHERE _type = ANY (events)
        RETURNING id, lane
    ), event AS (
        INSERT INTO webhook_events (run_id, subject, body, created_at)
        SELECT _run, _subject, json_build_object('type', _type, 'timestamp', rfc3339(happened_at), 'data', _data),
               happened_at
        WHERE EXISTS (SELECT FROM queued)
        RETURNING id
    )
    INSERT INTO webhook_deliveries (id, event_id, webhook_id, type, run_id, created_at)
    SELECT queued.id, event.id, lane::uuid, _type, _run, happened_at FROM queued, event;
END $$;

-- Deletes events whose deliveries have all gone. A week is the least that a delivery is kept, and none is added later.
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

-- As the REST API shows a run, without its steps and without what depends on who asks.
CREATE FUNCTION run_as_json(r run_summaries) RETURNS json LANGUAGE sql STABLE AS $$
    SELECT json_build_object(
        'id', r.id, 'agent', r.agent, 'agentVersion', r.agent_version, 'configHash', r.config_hash, 'model', r.model,
        'status', r.status, 'stalled', r.stalled, 'trigger', r.trigger, 'input', r.input, 'metadata', r.metadata,
        'clientMetadata', r.client_metadata, 'subject', r.subject, 'visibleToSubject', r.visible_to_subject,
        'threadId', r.thread_id, 'forkedFrom', r.forked_from, 'effects', coalesce(r.effects, '[]'), 'answer', r.answer,
        'output', r.output::json, 'citations', coalesce(r.citations, '[]')::json,
        'error', CASE WHEN r.error_code IS NOT NULL THEN
            json_build_object('code', r.error_code, 'message', r.error_message) END,
        'budgets', json_build_object(
            'maxSteps', r.max_steps, 'maxTokens', r.max_tokens, 'maxCostUsd', trim_scale(r.max_cost_usd),
            'maxWallClockMs', r.max_wall_clock_ms),
        'budgetExceeded', r.budget_exceeded,
        'pendingApproval', CASE WHEN r.approval_id IS NOT NULL THEN json_build_object(
            'id', r.approval_id, 'callId', r.approval_call_id, 'toolName', r.approval_tool_name, 'input', r.approval_input::json,
            'reason', r.approval_reason, 'repeats', r.approval_repeats, 'expiresAt', rfc3339(r.approval_expires_at)) END,
        'stepCount', r.next_index, 'tokensIn', r.tokens_in, 'tokensOut', r.tokens_out,
        'costUsd', trim_scale(r.cost_usd), 'costEstimated', r.cost_estimated, 'createdAt', rfc3339(r.created_at),
        'startedAt', rfc3339(r.started_at), 'finishedAt', rfc3339(r.finished_at),
        'restoredAt', rfc3339(r.restored_at))
$$;

-- The trigger's argument is the type of event. It takes no lock that its transaction does not hold already, beyond
-- the key share on the workspace that any insert takes. The system role only claims and requeues, which fires nothing.
CREATE FUNCTION announce_run_event() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    run run_summaries;
    approval approval_summaries;
    data json;
BEGIN
    -- All that a workspace without such a webhook pays.
    PERFORM FROM webhooks WHERE TG_ARGV[0] = ANY (events) LIMIT 1;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    IF TG_TABLE_NAME = 'agent_runs' THEN
        SELECT * INTO run FROM run_summaries WHERE id = NEW.id;
    ELSE
        SELECT * INTO run FROM run_summaries WHERE id = NEW.run_id;
    END IF;
    -- A receiver may act on an answer, and an eval has no effects.
    IF NOT FOUND OR run.trigger = 'eval' THEN
        RETURN NULL;
    END IF;
    IF TG_ARGV[0] = 'approval.decided' THEN
        SELECT * INTO approval FROM approval_summaries WHERE id = NEW.id;
        data := json_build_object('workspaceId', NEW.workspace_id, 'run', run_as_json(run), 'approval', json_build_object(
            'id', NEW.id, 'runId', run.id, 'agent', run.agent, 'subject', run.subject, 'callId', NEW.call_id,
            'toolName', NEW.tool_name, 'input', NEW.input::json, 'reason', NEW.reason, 'status', NEW.status,
            'decidedInput', approval.decided_input::json, 'repeats', approval.repeats,
            'decidedBy', NEW.decided_by, 'actor', NEW.actor, 'note', NEW.note, 'createdAt', rfc3339(NEW.created_at),
            'expiresAt', rfc3339(NEW.expires_at), 'decidedAt', rfc3339(NEW.decided_at)));
    ELSE
        data := json_build_object('workspaceId', NEW.workspace_id, 'run', run_as_json(run));
    END IF;
    PERFORM announce(TG_ARGV[0], run.id, run.subject, data);
    RETURN NULL;
END $$;

CREATE TRIGGER run_ended AFTER UPDATE OF finished_at ON agent_runs
FOR EACH ROW WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL)
EXECUTE FUNCTION announce_run_event('run.ended');

-- An approval and its run change in two statements. These wait for the commit, and so see both.
CREATE CONSTRAINT TRIGGER run_suspended AFTER INSERT ON run_approvals INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION announce_run_event('run.suspended');

CREATE CONSTRAINT TRIGGER approval_decided AFTER UPDATE OF status ON run_approvals INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.status = 'pending' AND NEW.status IN ('allowed', 'denied', 'resolved', 'expired'))
EXECUTE FUNCTION announce_run_event('approval.decided');
