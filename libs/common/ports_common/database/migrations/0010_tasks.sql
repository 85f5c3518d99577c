-- Background tasks: enqueued in the transaction that causes them, and run at least once by any worker.

CREATE TABLE tasks (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    queue text NOT NULL,
    -- Divides a workspace's part of a queue, so that tasks which wait on one server leave room for the others.
    lane text NOT NULL DEFAULT '',
    -- While a task with this key is stored, enqueueing another on the same queue adds nothing.
    key text,
    -- Text, because jsonb would reorder what a task may have to sign.
    payload text,
    -- The end user on whose behalf it was enqueued. Erasing that subject deletes the task.
    subject text,
    status text NOT NULL DEFAULT 'queued' CHECK (status IN ('queued', 'running', 'succeeded', 'failed')),
    -- When it may next be claimed. For a running task that is the end of its lease, so rescue is only another claim.
    due_at timestamptz NOT NULL,
    -- Raised by each claim. A worker's writes match it, so one that was replaced records nothing.
    epoch integer NOT NULL DEFAULT 0,
    attempts integer NOT NULL DEFAULT 0,
    error text,
    created_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    CHECK ((finished_at IS NOT NULL) = (status IN ('succeeded', 'failed'))),
    -- A payload may be personal, so it is kept only while it could still be needed.
    CHECK ((payload IS NULL) = (status = 'succeeded'))
);
-- In this order, and partial, for the reason given at agent_runs.
CREATE INDEX tasks_by_age ON tasks (workspace_id, created_at, id) WHERE created_at IS NOT NULL;
ALTER TABLE tasks ADD PRIMARY KEY (id, workspace_id), ALTER workspace_id SET STATISTICS 0;
CREATE UNIQUE INDEX tasks_by_key ON tasks (workspace_id, queue, key) WHERE key IS NOT NULL;
CREATE INDEX tasks_by_subject ON tasks (workspace_id, subject) WHERE subject IS NOT NULL;
-- These two hold the same rows. Each states that in its own way, so that no statement can use the wrong one.
CREATE INDEX tasks_due ON tasks (queue, due_at) WHERE finished_at IS NULL;
CREATE INDEX tasks_due_by_lane ON tasks (queue, workspace_id, lane, due_at) WHERE status IN ('queued', 'running');
CREATE INDEX tasks_finished ON tasks (finished_at) WHERE finished_at IS NOT NULL;
CALL isolate_by_workspace('tasks');
CALL open_to_system('tasks', $$
    SELECT (workspace_id, id, queue, lane, status, due_at, epoch, attempts, finished_at),
    UPDATE (status, due_at, epoch, attempts), DELETE
$$);

SET LOCAL ROLE ports_system;

-- All that an idle worker asks: one index probe for each queue.
CREATE FUNCTION due_task_queues(queues text[]) RETURNS SETOF text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    SELECT name FROM unnest(queues) AS name
    WHERE (SELECT min(due_at) FROM tasks WHERE queue = name AND finished_at IS NULL) <= now()
$$;

-- `busy` and `busy_lanes` hold the workspace and lane of each task that the caller is running from this queue. No
-- workspace gets more than `share` of its slots, and no lane more than `lane_share`. Those with the fewest go first.
-- Ties between workspaces are drawn by lot: by age, a backlog would always win.
CREATE FUNCTION claim_tasks(
    queue_name text, at_most integer, share integer, lane_share integer, busy uuid[], busy_lanes text[], lease interval
) RETURNS TABLE (workspace_id uuid, id uuid, epoch integer, attempts integer, lane text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
#variable_conflict use_column
DECLARE
    chosen record;
BEGIN
    FOR chosen IN
        -- Hops from one lane to the next in the index, so the length of a backlog costs nothing.
        WITH RECURSIVE waiting AS (
            (SELECT workspace_id, lane FROM tasks WHERE queue = queue_name AND status IN ('queued', 'running')
             ORDER BY 1, 2 LIMIT 1)
            UNION ALL
            SELECT following.* FROM waiting, LATERAL (
                SELECT workspace_id, lane FROM tasks
                WHERE queue = queue_name AND status IN ('queued', 'running')
                  AND (workspace_id, lane) > (waiting.workspace_id, waiting.lane)
                ORDER BY 1, 2 LIMIT 1
            ) following
        ), candidates AS (
            SELECT waiting.workspace_id, due.id, due.due_at, running.in_workspace, running.in_lane
                   + row_number() OVER (PARTITION BY waiting.workspace_id, waiting.lane ORDER BY due.due_at) AS in_lane
            FROM waiting, LATERAL (
                SELECT count(*) AS in_workspace, count(*) FILTER (WHERE busy_lanes[slot] = waiting.lane) AS in_lane
                FROM unnest(array_positions(busy, waiting.workspace_id)) AS slot
            ) running, LATERAL (
                SELECT id, due_at FROM tasks
                WHERE queue = queue_name AND status IN ('queued', 'running') AND workspace_id = waiting.workspace_id
                  AND lane = waiting.lane AND due_at <= now()
                ORDER BY due_at LIMIT greatest(least(share - running.in_workspace, lane_share - running.in_lane), 0)
            ) due
        )
        SELECT workspace_id, id FROM (
            SELECT *, in_workspace + row_number() OVER (PARTITION BY workspace_id ORDER BY in_lane, due_at) AS place
            FROM candidates
        ) ranked
        WHERE place <= share ORDER BY place, random() LIMIT at_most
    LOOP
        -- One at a time and by key: a join, planned while the table was small, would go on reading all of it.
        PERFORM FROM tasks
        WHERE id = chosen.id AND workspace_id = chosen.workspace_id AND (finished_at IS NULL AND due_at <= now()) IS TRUE
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        RETURN QUERY
        UPDATE tasks SET status = 'running', due_at = now() + lease, epoch = epoch + 1, attempts = attempts + 1
        WHERE id = chosen.id AND workspace_id = chosen.workspace_id
        RETURNING workspace_id, id, epoch, attempts, lane;
    END LOOP;
END $$;

CREATE FUNCTION prune_tasks(at_most integer) RETURNS bigint
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, public, pg_temp AS $$
    WITH pruned AS (
        DELETE FROM tasks WHERE (workspace_id, id) IN (
            SELECT workspace_id, id FROM tasks WHERE finished_at < now() - interval '7 days'
            LIMIT at_most FOR UPDATE SKIP LOCKED
        ) RETURNING id
    )
    SELECT count(*) FROM pruned
$$;

RESET ROLE;
