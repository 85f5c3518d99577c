-- Cases of several turns, repeats, results that outlast their runs, one rating for each person, and staged versions.

-- The number that erasure has taken out since the last import.
ALTER TABLE golden_sets ADD erased_cases integer NOT NULL DEFAULT 0;

-- `history` and `context` are JSON text, as a run's are.
ALTER TABLE golden_cases ADD history text, ADD context text, ADD source_feedback_id uuid;
ALTER TABLE eval_cases ADD history text, ADD context text;
-- Erasure empties a case and leaves its row, so that the eval's figures stay.
GRANT UPDATE ON eval_cases TO ports_service;

ALTER TABLE evals ADD repeats integer NOT NULL DEFAULT 1 CHECK (repeats > 0);
ALTER TABLE eval_results
    ADD repeat integer NOT NULL DEFAULT 1,
    DROP CONSTRAINT eval_results_pkey,
    ADD PRIMARY KEY (eval_id, place, version, repeat, workspace_id),
    DROP CONSTRAINT started_results_have_a_run,
    ADD CONSTRAINT results_in_hand_have_a_run CHECK (status NOT IN ('running', 'grading') OR run_id IS NOT NULL);

-- With `given_by`, these tell one rater from another. An older row may be anybody's, so nothing replaces it.
ALTER TABLE feedback ADD actor text, ADD by_end_user boolean;
GRANT DELETE ON feedback TO ports_service;

-- The highest version that had been current before the last save. One above it and above the current one is staged.
ALTER TABLE agents ADD highest_released_version integer;
-- Nothing says whether an older version was staged or rolled back from, and the second must not be built on by mistake.
ALTER TABLE agents NO FORCE ROW LEVEL SECURITY;
ALTER TABLE agent_versions NO FORCE ROW LEVEL SECURITY;
UPDATE agents a
SET highest_released_version = (SELECT max(version) FROM agent_versions WHERE workspace_id = a.workspace_id AND agent = a.slug)
WHERE current_version IS NOT NULL;
SET CONSTRAINTS ALL IMMEDIATE;
ALTER TABLE agents FORCE ROW LEVEL SECURITY;
ALTER TABLE agent_versions FORCE ROW LEVEL SECURITY;
