-- Claims and prunes background tasks, across workspaces.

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
