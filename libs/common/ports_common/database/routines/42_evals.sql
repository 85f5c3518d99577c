-- Compares an eval's results.

-- Each result beside the baseline's on the same case.
CREATE VIEW compared_results WITH (security_invoker) AS
SELECT r.*, CASE WHEN (baseline.status, r.status) = ('passed', 'failed') THEN 'regressed'
                 WHEN (baseline.status, r.status) = ('failed', 'passed') THEN 'improved' END AS change
FROM eval_results r
LEFT JOIN LATERAL (
    SELECT b.status FROM eval_results b
    WHERE b.eval_id = r.eval_id AND b.place = r.place
      AND b.version = (SELECT versions[1] FROM evals WHERE id = r.eval_id)
    LIMIT 1
) baseline ON true;
GRANT SELECT ON compared_results TO ports_service;
