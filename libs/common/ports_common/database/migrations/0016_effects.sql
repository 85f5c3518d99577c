-- The record of what runs did to the world, what end users may reach, and what must outlast a deleted run.

-- Under FORCE, the owner's statements below would see no rows. It is back before the commit.
ALTER TABLE agent_runs NO FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps NO FORCE ROW LEVEL SECURITY;
ALTER TABLE run_approvals NO FORCE ROW LEVEL SECURITY;
ALTER TABLE prompts NO FORCE ROW LEVEL SECURITY;
ALTER TABLE mcp_servers NO FORCE ROW LEVEL SECURITY;
ALTER TABLE workspaces NO FORCE ROW LEVEL SECURITY;

ALTER TABLE end_user_tokens ADD allow text[] NOT NULL DEFAULT '{}';

-- That of the run which saved the note. Runs that are visible to their subject find only such notes.
ALTER TABLE memories ADD visible_to_subject boolean NOT NULL DEFAULT true;

ALTER TABLE schedules
    ADD visible_to_subject boolean NOT NULL DEFAULT false,
    -- The run of a due time before this may already have been made, in the part of history that a restore lost.
    ADD restored_at timestamptz;

ALTER TABLE agent_runs
    -- What an end user's own request gave. `metadata` holds only what a key gave or minted.
    ADD client_metadata jsonb NOT NULL DEFAULT '{}',
    ADD visible_to_subject boolean NOT NULL DEFAULT true,
    ADD started_by_token boolean NOT NULL DEFAULT false,
    -- What the run may do to the world.
    ADD policy text NOT NULL DEFAULT 'live' CHECK (policy = ANY ('{live, eval}')),
    -- Of a fork: the run that it goes back to, through any number of forks. That run may have been deleted.
    ADD family_id uuid,
    -- The run may have gone further than its steps say, in the part of history that this restore lost.
    ADD restored_at timestamptz,
    -- The thread's earlier runs, oldest first, each as it stood when this one was admitted.
    ADD pinned_turns jsonb,
    -- Of a fork, which takes its source's history: when that was fixed.
    ADD pinned_at timestamptz;
ALTER TABLE agent_runs ALTER visible_to_subject SET DEFAULT false;
CREATE INDEX forks_by_family ON agent_runs (family_id) WHERE family_id IS NOT NULL;

WITH RECURSIVE ancestry AS (
    SELECT workspace_id, id, forked_from AS ancestor, 1 AS distance FROM agent_runs WHERE forked_from IS NOT NULL
    UNION ALL
    SELECT a.workspace_id, a.id, parent.forked_from, a.distance + 1
    FROM ancestry a JOIN agent_runs parent ON (parent.workspace_id, parent.id) = (a.workspace_id, a.ancestor)
    WHERE parent.forked_from IS NOT NULL
)
UPDATE agent_runs r
SET family_id = first.ancestor, pinned_at = (SELECT created_at FROM agent_runs WHERE id = first.ancestor)
FROM (SELECT DISTINCT ON (id) * FROM ancestry ORDER BY id, distance DESC) first
WHERE (r.workspace_id, r.id) = (first.workspace_id, first.id);

UPDATE agent_runs SET visible_to_subject = false, policy = CASE trigger WHEN 'eval' THEN 'eval' ELSE policy END
WHERE trigger IN ('schedule', 'eval');
UPDATE agent_runs fork SET visible_to_subject = false
FROM agent_runs source WHERE source.id = fork.family_id AND source.trigger = 'schedule';

-- With no steps of its earlier turns, a run goes on seeing just their tasks and answers, as its signed thinking needs.
UPDATE agent_runs SET pinned_turns = (
    SELECT jsonb_agg(jsonb_build_object('runId', earlier, 'steps', 0, 'status', 'succeeded') ORDER BY place)
    FROM unnest(thread_runs) WITH ORDINALITY AS turn (earlier, place)
) WHERE thread_runs IS NOT NULL;
ALTER TABLE agent_runs DROP thread_runs;

-- The states that the step gives to calls in run_effects, by call id.
ALTER TABLE run_steps ADD effects jsonb;

ALTER TABLE run_approvals
    -- A reviewer's arguments, which took the place of `input`.
    ADD edited_input text,
    -- The call that this one would repeat, as it stood at the decision.
    ADD repeats jsonb,
    DROP CONSTRAINT run_approvals_reason_check,
    ADD CHECK (reason IN ('review', 'outcome_unknown', 'repeat'));

UPDATE run_approvals a SET edited_input = s.input
FROM run_steps s
WHERE (s.workspace_id, s.run_id, s.call_id) = (a.workspace_id, a.run_id, a.call_id)
  AND a.status = 'allowed' AND s.kind = 'approval' AND s.input <> a.input
  AND strpos(s.output, '"approvalId":"' || a.id) > 0;

-- Each call of a tool that is not read-only. Only a step, an intent or an approval changes a row.
CREATE TABLE run_effects (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    -- No foreign key: while a run has forks, they must know what it called. The row then loses its inputs and thread.
    run_id uuid NOT NULL,
    call_id text NOT NULL,
    -- Shared by a run and all of its forks.
    family_id uuid NOT NULL,
    thread_key bytea,
    tool_name text NOT NULL,
    -- As the model wrote it and, if that differs, as a reviewer changed it.
    input jsonb,
    edited_input jsonb,
    -- A call in one of the first four states has no result among the steps. One that is waiting has been put to a person.
    state text NOT NULL CHECK (state = ANY ('{asked, waiting, started, in_doubt, done, failed, not_run, unknown}')),
    -- Of the latest step that changed it.
    step_index integer NOT NULL,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (run_id, call_id, workspace_id)
);
CREATE INDEX effects_by_family ON run_effects (family_id, tool_name);
CREATE INDEX effects_by_thread ON run_effects (thread_key, changed_at) WHERE thread_key IS NOT NULL;
CREATE INDEX unknown_effects ON run_effects (workspace_id) WHERE state IN ('started', 'in_doubt', 'unknown');
ALTER TABLE run_effects ALTER workspace_id SET STATISTICS 0;

-- Stored steps do not say which tools were read-only. An MCP tool is judged by its server's present registration, and a
-- plugin's tool is taken to have side effects.
WITH calls AS MATERIALIZED (
    SELECT s.workspace_id, s.run_id, s.index, s.inherited, s.created_at, reply ->> 'purpose' AS purpose,
           asked ->> 'callId' AS call_id, asked ->> 'name' AS name, asked -> 'input' AS input
    FROM run_steps s, LATERAL (SELECT replace(s.output, '\u0000', '\ufffd')::jsonb) parsed (reply),
         jsonb_array_elements(reply -> 'toolCalls') asked
    WHERE s.kind = 'model_call'
), offers AS MATERIALIZED (
    SELECT p.workspace_id, p.hash, offer ->> 'name' AS name, CASE
        WHEN offer ->> 'area' = 'external' THEN (
            SELECT bool_or(NOT idempotent) AND NOT bool_or(idempotent)
            FROM mcp_servers m, LATERAL (
                SELECT unnest(m.read_only_tools), false UNION ALL SELECT unnest(m.idempotent_tools), true
            ) declared (pattern, idempotent), LATERAL (
                SELECT translate(regexp_replace(
                    CASE WHEN pattern ^@ (m.name || '__') THEN pattern ELSE m.name || '__' || pattern END,
                    '[\\%_]', '\\\&', 'g'), '*?', '%_')
            ) written (as_like)
            WHERE m.workspace_id = p.workspace_id AND offer ->> 'configName' ^@ (m.name || '__')
              AND (offer ->> 'configName' LIKE as_like OR idempotent AND strpos(pattern, '[') > 0))
        ELSE offer ->> 'name' IN ('kb_search', 'kb_doc_read', 'kb_list_docs', 'kb_entity_lookup', 'kb_graph_query',
                                  'kb_document_lineage', 'kb_data', 'memory_search')
    END IS TRUE AS read_only
    FROM prompts p, jsonb_array_elements(replace(p.prompt, '\u0000', '\ufffd')::jsonb -> 'tools') offer
), judged AS MATERIALIZED (
    SELECT c.*, coalesce(r.family_id, r.id) AS family_id, r.forked_from, r.agent, r.subject, r.thread_id,
           result.index AS result_index,
           coalesce(result.created_at, c.created_at) AS changed_at, gates.edited_input, CASE
        WHEN c.purpose <> 'turn' THEN 'not_run'
        WHEN result.status = 'ok' THEN 'done'
        WHEN result.index IS NULL THEN CASE
            WHEN gates.in_doubt THEN 'in_doubt'
            WHEN r.intent_call_id = c.call_id THEN 'started'
            WHEN gates.put_to_a_person AND r.finished_at IS NULL THEN 'waiting'
            ELSE 'asked' END
        WHEN gates.in_doubt OR result.output ~ ('"outcomeUnknown":true|may have taken effect|may have received the call'
                                                '|The tool did not answer within|failed\. The operator''s log') THEN 'unknown'
        WHEN result.output ~ '^\{"error":"The MCP server \S+ refused the call' AND result.output !~ 'HTTP 4' THEN 'unknown'
        WHEN result.status = 'denied' OR result.output ~ ('^\{"error":"(Invalid arguments|The arguments are not a valid'
                                                          '|This tool is no longer|Your reply was cut off)') THEN 'not_run'
        ELSE 'failed' END AS state
    FROM calls c
    JOIN agent_runs r ON (r.workspace_id, r.id) = (c.workspace_id, c.run_id)
    JOIN offers o ON (o.workspace_id, o.hash, o.name) = (r.workspace_id, r.prompt_hash, c.name)
    LEFT JOIN run_steps result ON (result.workspace_id, result.run_id, result.call_id) = (c.workspace_id, c.run_id, c.call_id)
                              AND result.kind IN ('tool_call', 'mcp_call')
    CROSS JOIN LATERAL (
        SELECT count(*) > 0 AS put_to_a_person, bool_or(reason = 'outcome_unknown') AS in_doubt,
               (array_agg(edited_input ORDER BY created_at DESC) FILTER (WHERE edited_input IS NOT NULL))[1] AS edited_input
        FROM run_approvals a WHERE (a.run_id, a.workspace_id, a.call_id) = (c.run_id, c.workspace_id, c.call_id)
    ) gates
    WHERE NOT o.read_only OR gates.in_doubt OR r.intent_call_id = c.call_id
), marked AS (
    UPDATE run_steps s SET effects = jsonb_build_object(j.call_id, j.state)
    FROM judged j WHERE (s.workspace_id, s.run_id, s.index) = (j.workspace_id, j.run_id, j.result_index)
)
INSERT INTO run_effects (workspace_id, run_id, call_id, family_id, thread_key, tool_name, input, edited_input, state,
                         step_index, changed_at)
SELECT workspace_id, run_id, call_id, family_id,
       CASE WHEN thread_id IS NOT NULL THEN sha256(convert_to(jsonb_build_array(agent, subject, thread_id)::text, 'UTF8')) END,
       name, input, edited_input::jsonb, state, coalesce(result_index, index), changed_at
FROM judged WHERE NOT inherited
UNION ALL
-- Of a source that has been deleted, only its forks still tell.
(SELECT DISTINCT ON (forked_from, call_id) workspace_id, forked_from, call_id, family_id, NULL, name, NULL, NULL, state,
        coalesce(result_index, index), changed_at
 FROM judged WHERE inherited AND NOT EXISTS (SELECT FROM agent_runs WHERE id = judged.forked_from));
CALL isolate_by_workspace('run_effects');

-- The idempotency keys of deleted runs, so that a late retry is refused and not carried out again.
CREATE TABLE spent_idempotency_keys (
    workspace_id uuid NOT NULL DEFAULT current_workspace() REFERENCES workspaces ON DELETE CASCADE,
    -- A key may name a person who has been erased.
    key_hash bytea NOT NULL,
    deleted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (workspace_id, key_hash)
);
CALL isolate_by_workspace('spent_idempotency_keys', 'SELECT, INSERT, DELETE');

ALTER TABLE agent_runs FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps FORCE ROW LEVEL SECURITY;
ALTER TABLE run_approvals FORCE ROW LEVEL SECURITY;
ALTER TABLE prompts FORCE ROW LEVEL SECURITY;
ALTER TABLE mcp_servers FORCE ROW LEVEL SECURITY;
ALTER TABLE workspaces FORCE ROW LEVEL SECURITY;
