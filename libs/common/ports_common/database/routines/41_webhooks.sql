-- Triggers write each webhook event in the transaction that causes it, whichever path that took.

-- Stores the event once, as its body or as a snapshot, and queues one delivery for each webhook that wants its type.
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

-- The trigger's argument is the type of event. It takes no lock that its transaction does not hold already, beyond
-- the key share on the workspace that any insert takes. The system role only claims and requeues, which fires nothing.
CREATE FUNCTION announce_run_event() RETURNS trigger LANGUAGE plpgsql AS $$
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

-- A child's answer is for its parent. It waits for the commit, by when any run that continues this one has been made.
CREATE CONSTRAINT TRIGGER run_ended AFTER UPDATE OF finished_at ON agent_runs INITIALLY DEFERRED
FOR EACH ROW WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL AND NEW.parent_run_id IS NULL)
EXECUTE FUNCTION announce_run_event('run.ended');

-- A wait and its run change in two statements. These wait for the commit, and so see both.
CREATE CONSTRAINT TRIGGER run_suspended AFTER INSERT ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind = 'approval') EXECUTE FUNCTION announce_run_event('run.suspended');

CREATE CONSTRAINT TRIGGER run_waiting AFTER INSERT ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind IN ('question', 'tool_result', 'event')) EXECUTE FUNCTION announce_run_event('run.waiting');

CREATE CONSTRAINT TRIGGER approval_decided AFTER UPDATE OF status ON run_waits INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.kind = 'approval' AND OLD.status = 'pending' AND NEW.status <> 'pending')
EXECUTE FUNCTION announce_run_event('approval.decided');
