-- Sub-agents: a run may have a parent, which waits for it and pays for it.

ALTER TABLE agent_runs
    -- No foreign key: a tree is only ever deleted whole.
    ADD parent_run_id uuid,
    -- The runs above it and their agents, the root first.
    ADD ancestor_ids uuid[] NOT NULL DEFAULT '{}',
    ADD ancestor_agents text[] NOT NULL DEFAULT '{}',
    -- The kbScope that was in force for its parent. Empty is the whole workspace.
    ADD parent_prefixes text[] NOT NULL DEFAULT '{}',
    ADD descendant_count integer NOT NULL DEFAULT 0,
    -- The part of max_cost_usd that is not its own to spend: its active children's budgets, and what the ended ones cost.
    ADD delegated_usd numeric NOT NULL DEFAULT 0,
    -- The operator's ceiling on steps when its root was admitted.
    ADD step_ceiling integer;
CREATE INDEX runs_by_parent ON agent_runs (parent_run_id, workspace_id, created_at, id) WHERE parent_run_id IS NOT NULL;

-- Of a child's call. Its family and its thread are that root's.
ALTER TABLE run_effects ADD root_run_id uuid;
