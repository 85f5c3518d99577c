-- How much each workspace stores of each kind of thing, so that no write needs to count.

-- By kind, the caps that an operator has set in place of the defaults.
ALTER TABLE workspaces ADD max_stored jsonb NOT NULL DEFAULT '{}';

CREATE TABLE stored_amounts (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    kind text NOT NULL,
    -- Empty, unless the cap is on each of many things, as feedback's is on each run.
    within text NOT NULL,
    amount bigint NOT NULL,
    PRIMARY KEY (workspace_id, within, kind)
) WITH (fillfactor = 50);

-- What an open transaction has added or removed. Its commit moves these rows into `stored_amounts`.
CREATE TABLE stored_changes (
    workspace_id uuid NOT NULL,
    transaction_id xid8 NOT NULL DEFAULT pg_current_xact_id(),
    kind text NOT NULL,
    within text NOT NULL,
    amount bigint NOT NULL
);
CREATE INDEX stored_changes_by_transaction ON stored_changes (transaction_id);

-- Under FORCE, the owner's statements would see no rows. It is back before the commit.
DO $$
DECLARE
    counted constant text[] := '{workspaces, agents, agent_versions, agent_configs, api_keys, end_user_tokens, documents,
        document_revisions, entities, relations, mcp_servers, connectors, named_queries, memories, schedules, webhooks,
        golden_sets, feedback}';
    name text;
BEGIN
    FOREACH name IN ARRAY counted LOOP
        EXECUTE format('ALTER TABLE %I NO FORCE ROW LEVEL SECURITY', name);
    END LOOP;

    INSERT INTO stored_amounts (workspace_id, kind, within, amount)
    SELECT workspace_id, kind, within, sum(amount) FROM (
        SELECT workspace_id, 'agents', '', 1 FROM agents WHERE archived_at IS NULL
        UNION ALL SELECT workspace_id, 'agentVersions', '', 1 FROM agent_versions
        UNION ALL SELECT workspace_id, 'agentConfigBytes', '', octet_length(config) FROM agent_configs
        UNION ALL SELECT workspace_id, 'keys', '', 1 FROM api_keys WHERE revoked_at IS NULL
        UNION ALL SELECT workspace_id, 'tokens', '', 1 FROM end_user_tokens
        UNION ALL SELECT workspace_id, 'documents', '', 1 FROM documents
        UNION ALL SELECT workspace_id, 'documentChunks', '', chunk_count FROM document_revisions
        UNION ALL SELECT workspace_id, 'documentCharacters', '', characters FROM document_revisions
        UNION ALL SELECT workspace_id, 'entities', '', 1 FROM entities
        UNION ALL SELECT workspace_id, 'relations', '', 1 FROM relations
        UNION ALL SELECT workspace_id, 'mcpServers', '', 1 FROM mcp_servers
        UNION ALL SELECT workspace_id, 'connectors', '', 1 FROM connectors
        UNION ALL SELECT workspace_id, 'queries', '', 1 FROM named_queries
        UNION ALL SELECT workspace_id, 'memories', '', 1 FROM memories
        UNION ALL SELECT workspace_id, 'schedules', '', 1 FROM schedules
        UNION ALL SELECT workspace_id, 'webhooks', '', 1 FROM webhooks
        UNION ALL SELECT workspace_id, 'goldenSets', '', 1 FROM golden_sets
        UNION ALL SELECT workspace_id, 'feedbackPerRun', run_id::text, 1 FROM feedback
    ) stored (workspace_id, kind, within, amount)
    GROUP BY 1, 2, 3;

    -- Replacing an agent or a document adds to these, so a workspace that is near a default gets room to go on.
    UPDATE workspaces SET max_stored = room.caps
    FROM (
        SELECT workspace_id, jsonb_object_agg(kind, 2 * amount) AS caps
        FROM stored_amounts JOIN (
            VALUES ('agentVersions', 100000), ('agentConfigBytes', 1000000000), ('documentChunks', 5000000),
                   ('documentCharacters', 2000000000)
        ) defaults (kind, cap) USING (kind)
        WHERE 2 * amount > cap GROUP BY 1
    ) room
    WHERE id = room.workspace_id;

    FOREACH name IN ARRAY counted LOOP
        EXECUTE format('ALTER TABLE %I FORCE ROW LEVEL SECURITY', name);
    END LOOP;
END $$;

CALL isolate_by_workspace('stored_amounts');
CALL isolate_by_workspace('stored_changes', 'SELECT, INSERT, DELETE');
