-- What is needed to charge no more than a call can have cost, to share a provider's limits, and to notice a dead worker.

ALTER TABLE agent_runs
    -- The most that a model call which began after the latest write can cost. NULL before the first write.
    ADD at_risk_usd numeric,
    -- The part of the cost that is not settled yet, and that no provider confirmed.
    ADD estimated_usd numeric NOT NULL DEFAULT 0,
    -- The cost budget that it would have, if the monthly cap had not lowered that.
    ADD wanted_usd numeric,
    -- The worker whose open connections vouch for its lease. NULL if none does. It means nothing without a lease.
    ADD lease_holder integer;
GRANT SELECT (at_risk_usd, bill_in_doubt, lease_holder), UPDATE (lease_holder) ON agent_runs TO ports_system;

-- The part of spent_usd that no provider confirmed.
ALTER TABLE spend ADD estimated_usd numeric NOT NULL DEFAULT 0;

ALTER TABLE agent_runs NO FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps NO FORCE ROW LEVEL SECURITY;
ALTER TABLE spend NO FORCE ROW LEVEL SECURITY;

WITH estimates AS MATERIALIZED (
    SELECT r.workspace_id, r.id, r.finished_at, sum(s.cost_usd) AS usd
    FROM agent_runs r JOIN run_steps s ON (s.workspace_id, s.run_id) = (r.workspace_id, r.id)
    WHERE r.cost_estimated AND s.cost_estimated GROUP BY 1, 2, 3
), unsettled AS (
    UPDATE agent_runs r SET estimated_usd = least(e.usd, r.cost_usd - r.settled_usd)
    FROM estimates e WHERE (r.workspace_id, r.id) = (e.workspace_id, e.id) AND e.finished_at IS NULL
)
UPDATE spend SET estimated_usd = least(settled.usd, spent_usd)
FROM (
    SELECT workspace_id, date_trunc('month', finished_at AT TIME ZONE 'UTC')::date AS month, sum(usd) AS usd
    FROM estimates GROUP BY 1, 2
) settled
WHERE (spend.workspace_id, spend.month) = (settled.workspace_id, settled.month);

ALTER TABLE agent_runs FORCE ROW LEVEL SECURITY;
ALTER TABLE run_steps FORCE ROW LEVEL SECURITY;
ALTER TABLE spend FORCE ROW LEVEL SECURITY;

-- For each model slot that states limits: the times by which its calls so far will have been paid off at those rates.
CREATE TABLE model_rates (
    slot text PRIMARY KEY,
    requests_until timestamptz NOT NULL,
    tokens_until timestamptz NOT NULL
);
CALL open_to_system('model_rates', 'SELECT, INSERT, UPDATE');
