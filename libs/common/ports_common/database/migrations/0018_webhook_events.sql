-- An event is stored once, however many webhooks want it. A connector keeps two more options of its URL.

CREATE TABLE webhook_events (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Erasing either one deletes the event.
    run_id uuid,
    subject text,
    -- What is posted, or else the rows that it is rendered from, as they stood.
    body text,
    snapshot text CHECK ((snapshot IS NULL) <> (body IS NULL)),
    created_at timestamptz NOT NULL,
    PRIMARY KEY (id, workspace_id),
    FOREIGN KEY (workspace_id, run_id) REFERENCES agent_runs (workspace_id, id) ON DELETE CASCADE
);
ALTER TABLE webhook_events ALTER workspace_id SET STATISTICS 0;

-- Under FORCE, the owner's statements below would see no rows. It is back before the commit.
ALTER TABLE webhook_deliveries NO FORCE ROW LEVEL SECURITY, ADD event_id uuid;
ALTER TABLE tasks NO FORCE ROW LEVEL SECURITY;

UPDATE webhook_deliveries d SET event_id = alike.first_id
FROM (
    SELECT workspace_id, id, first_value(id) OVER (
        PARTITION BY workspace_id, run_id, created_at, sha256(convert_to(body, 'UTF8')) ORDER BY id) AS first_id
    FROM webhook_deliveries
) alike
WHERE (d.workspace_id, d.id) = (alike.workspace_id, alike.id);

INSERT INTO webhook_events (workspace_id, id, run_id, subject, body, created_at)
SELECT workspace_id, id, d.run_id, t.subject, d.body, d.created_at
FROM webhook_deliveries d JOIN tasks t USING (workspace_id, id) WHERE d.event_id = id;

-- Dropping a column leaves its values on disk, where erasing the event would not reach them.
UPDATE webhook_deliveries SET body = '';
ALTER TABLE webhook_deliveries
    DROP body,
    ALTER event_id SET NOT NULL,
    ADD FOREIGN KEY (workspace_id, event_id) REFERENCES webhook_events (workspace_id, id) ON DELETE CASCADE;

ALTER TABLE webhook_deliveries FORCE ROW LEVEL SECURITY;
ALTER TABLE tasks FORCE ROW LEVEL SECURITY;

CREATE INDEX deliveries_by_event ON webhook_deliveries (event_id);
CREATE INDEX events_by_run ON webhook_events (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX events_by_subject ON webhook_events (workspace_id, subject) WHERE subject IS NOT NULL;
CREATE INDEX events_by_age ON webhook_events (created_at);
CALL isolate_by_workspace('webhook_events', 'SELECT, INSERT, DELETE');
-- For pruning. Locking a row takes the right to update it.
CALL open_to_system('webhook_events', 'SELECT (workspace_id, id, created_at), UPDATE (created_at), DELETE');
CALL open_to_system('webhook_deliveries', 'SELECT (workspace_id, event_id)');

ALTER TABLE connectors
    ADD channel_binding boolean NOT NULL DEFAULT false,
    -- The URL's `options`, which go to the server as they are.
    ADD server_options text;
